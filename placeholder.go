package sluice

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/bodyfield"
	"github.com/caddysluice/caddy-sluice/internal/spelling"
)

const (
	clientIPPlaceholder = "http.vars." + caddyhttp.ClientIPVarKey
	requestPrefix       = "http.request."
	headerPrefix        = requestPrefix + "header."
	cookiePrefix        = requestPrefix + "cookie."
	queryPrefix         = requestPrefix + "uri.query."
	bodyFieldPrefix     = "http.rate_limit.body."
	authUserPrefix      = "http.auth.user."

	// noAddress stands for a peer on a unix socket.
	noAddress = "local"
)

// A placeholder reads one part of a request, with every spelling of a value
// made the same. Caddy's own would join repeated values and keep the spelling.
type placeholder struct {
	name string
	// read returns each value that the request gives. It is nil for the client IP.
	read func(q *request) ([]string, error)
	// clean also serves for what an operator types.
	clean func(string) string

	neverEmpty, isAddress, readsBody bool
}

func newPlaceholder(name string) (*placeholder, error) {
	if err := checkPlaceholder(name); err != nil {
		return nil, err
	}
	p := &placeholder{name: name, clean: strings.TrimSpace}
	p.read = func(q *request) ([]string, error) { return q.one(q.lookUp(name)) }

	if name == clientIPPlaceholder {
		p.read, p.neverEmpty, p.isAddress = nil, true, true
	} else if field, ok := strings.CutPrefix(name, bodyFieldPrefix); ok {
		p.read = func(q *request) ([]string, error) { return q.bodyField(field) }
		p.clean, p.readsBody = bodyfield.Normalize, true
		return p, bodyfield.CheckField(field)
	} else if header, ok := strings.CutPrefix(name, headerPrefix); ok {
		header = http.CanonicalHeaderKey(header)
		p.read = func(q *request) ([]string, error) { return q.Header[header], nil }
		if strings.HasSuffix(header, "Authorization") {
			p.clean = spelling.Credentials
		}
	} else if cookie, ok := strings.CutPrefix(name, cookiePrefix); ok {
		p.read, p.clean = func(q *request) ([]string, error) { return spelling.Cookies(q.Header, cookie), nil }, spelling.Cookie
	} else if parameter, ok := strings.CutPrefix(name, queryPrefix); ok {
		p.read = func(q *request) ([]string, error) { return bodyfield.QueryValues(q.URL.RawQuery, parameter), nil }
	} else if part, ok := strings.CutPrefix(name, requestPrefix); ok {
		p.readRequestPart(part)
	}
	return p, nil
}

func (p *placeholder) readRequestPart(part string) {
	switch {
	case part == "method" || part == "orig_method":
		p.clean, p.neverEmpty = strings.ToUpper, true
	case part == "host" || part == "hostport":
		p.clean, p.neverEmpty = spelling.Host, true
	case strings.HasPrefix(part, "host.labels."):
		index, _ := strconv.Atoi(strings.TrimPrefix(part, "host.labels."))
		p.read = func(q *request) ([]string, error) { return q.one(spelling.HostLabel(q.Host, index)) }
		p.clean = strings.ToLower
	case part == "remote" || strings.HasPrefix(part, "remote.host"):
		name := p.name
		if part == "remote" {
			name += ".host" // the port would make each connection a client
		}
		p.read = func(q *request) ([]string, error) { return []string{q.lookUp(name)}, q.checkHandshake() }
		p.neverEmpty, p.isAddress = true, !strings.Contains(part, "/")
	case part == "body" || part == "body_base64":
		p.read, p.readsBody = (*request).wholeBody, true
	default:
		p.readURL(part)
	}
}

func (p *placeholder) readURL(part string) {
	part, original := strings.CutPrefix(part, "orig_")
	view := spelling.URLPart(part)
	if view == nil {
		return
	}
	p.neverEmpty = part == "uri" || part == "uri.path"
	if p.clean = strings.ToLower; part == "uri.path" {
		p.clean = spelling.Path
	} else if !strings.HasPrefix(part, "uri.path") {
		p.clean = strings.TrimSpace
	}
	p.read = func(q *request) ([]string, error) {
		u := q.URL
		if original {
			u = q.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
		}
		return q.one(view(u))
	}
}

// collect adds the request's values to id.
func (p *placeholder) collect(q *request, z *Zone, id *identity) error {
	first := len(id.values)
	if p.read == nil {
		v := value{text: noAddress}
		if address := q.clientIP(); address.IsValid() {
			v = z.mask(address)
		}
		id.values = append(id.values, v)
		return q.checkHandshake()
	}

	texts, err := p.read(q)
	for i := 0; i < len(texts) && err == nil; i++ {
		err = id.add(first, z.valueOf(p.clean(texts[i])))
	}
	return err
}
