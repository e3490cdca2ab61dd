package sluice

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/internal/key/spelling"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

const (
	clientIPPlaceholder = "http.vars." + caddyhttp.ClientIPVarKey
	requestPrefix       = "http.request."
	headerPrefix        = requestPrefix + "header."
	cookiePrefix        = requestPrefix + "cookie."
	queryPrefix         = requestPrefix + "uri.query."
	bodyFieldPrefix     = "http.rate_limit.body."
	capturePrefix       = "http.regexp."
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
	// clean finishes what read returns.
	clean func(string) string
	// typed is read for what an operator types: as it was sent, or as a log shows it.
	typed func(string) []string
	// mostValues caps what read may return.
	mostValues int

	neverEmpty, isAddress, readsBody, folds bool
}

func newPlaceholder(name string) (*placeholder, error) {
	if err := checkPlaceholder(name); err != nil {
		return nil, err
	}
	p := &placeholder{name: name, clean: strings.TrimSpace, mostValues: field.MaxValues}
	p.typed = func(text string) []string { return []string{text} }
	p.read = func(q *request) ([]string, error) { return q.one(q.lookUp(name)) }

	if name == clientIPPlaceholder {
		p.read, p.neverEmpty, p.isAddress = nil, true, true
	} else if path, ok := strings.CutPrefix(name, bodyFieldPrefix); ok {
		f, err := field.OfBody(path)
		if err != nil {
			return nil, err
		}
		p.read = func(q *request) ([]string, error) { return q.bodyField(path, f) }
		p.typed, p.readsBody, p.folds = field.TypedAccount, true, true
	} else if header, ok := strings.CutPrefix(name, headerPrefix); ok {
		p.readHeader(http.CanonicalHeaderKey(header))
	} else if cookie, ok := strings.CutPrefix(name, cookiePrefix); ok {
		f := field.Named(cookie)
		p.read = func(q *request) ([]string, error) { return f.InCookies(q.Header) }
		p.typed, p.folds = field.TypedCookie, true
	} else if parameter, ok := strings.CutPrefix(name, queryPrefix); ok {
		f := field.Named(parameter)
		p.read = func(q *request) ([]string, error) { return f.InQuery(q.Request) }
		p.typed, p.folds = field.TypedParameter, true
	} else if strings.HasPrefix(name, capturePrefix) {
		p.read = func(q *request) ([]string, error) { return q.captures(name), nil }
		p.mostValues = maxKeysPerZone
	} else if part, ok := strings.CutPrefix(name, requestPrefix); ok {
		p.readRequestPart(part)
	}
	return p, nil
}

// listsProxies reports whether each proxy on the way adds to the header.
func listsProxies(header string) bool {
	return header == "Forwarded" || header == "Via" || strings.HasSuffix(header, "Forwarded-For")
}

func (p *placeholder) readHeader(header string) {
	switch {
	case listsProxies(header) || header == "X-Forwarded-Host" || header == "X-Forwarded-Proto" || strings.HasPrefix(header, "Accept"):
		// The lines of these are one list. Apart, a proxy's own would be everybody's key.
		p.read = func(q *request) ([]string, error) { return q.one(strings.Join(q.Header[header], ", ")) }
	case strings.HasSuffix(header, "Authorization"):
		p.read = func(q *request) ([]string, error) { return field.Credentials(q.Header[header]) }
		p.typed = func(text string) []string {
			values, _ := field.Credentials([]string{text})
			return values
		}
		p.folds = true
	default:
		p.read = func(q *request) ([]string, error) { return q.Header[header], nil }
	}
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
		p.read = func(q *request) ([]string, error) { return q.one(q.lookUp(name)) }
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
	// Each reading of the path counts.
	views := func(u *url.URL, values []string) []string {
		values = append(values, view(u))
		for _, path := range reading.OtherPaths(u) {
			values = append(values, view(&url.URL{Path: path, RawQuery: u.RawQuery}))
		}
		return values
	}
	p.mostValues = maxKeysPerZone
	p.read = func(q *request) ([]string, error) {
		u := q.URL
		if original {
			u = q.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
		}
		return views(u, q.single[:0]), nil
	}
	p.typed = func(text string) []string {
		uri := text
		if strings.Contains(part, "query") {
			uri = "/?" + strings.TrimPrefix(text, "?")
		} else if strings.HasPrefix(part, "uri.path.") {
			unescaped, _ := url.PathUnescape(text)
			return []string{text, unescaped}
		}
		if u, err := url.ParseRequestURI(uri); err == nil {
			return append(views(u, nil), text)
		}
		return []string{text}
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
		return nil
	}

	texts, err := p.read(q)
	for i := 0; i < len(texts) && err == nil; i++ {
		err = id.add(first, p.mostValues, z.valueOf(p.clean(texts[i])))
	}
	return err
}
