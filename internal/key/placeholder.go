package key

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/internal/key/spelling"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// A Placeholder reads one part of a request, with every spelling of a value
// made the same. Caddy's own would join repeated values and keep the spelling.
type Placeholder struct {
	// Name has no braces.
	Name string
	// read returns each value that the request gives. It is nil for the client IP.
	read func(*Reader) ([]string, error)
	// clean finishes what read returns.
	clean func(string) string
	// typed is read for what an operator types: as it was sent, or as a log shows it.
	typed func(string) []string
	// mostValues caps what read may return.
	mostValues int

	neverEmpty, isAddress, readsBody bool
}

func newPlaceholder(name string) (*Placeholder, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	p := &Placeholder{Name: name, clean: strings.TrimSpace, mostValues: field.MaxValues}
	p.typed = func(text string) []string { return []string{text} }
	p.read = func(r *Reader) ([]string, error) { return r.one(r.Placeholder(name)) }

	if name == request.ClientIPPlaceholder {
		p.read, p.neverEmpty, p.isAddress = nil, true, true
	} else if path, ok := strings.CutPrefix(name, BodyFieldPrefix); ok {
		f, err := field.OfBody(path)
		if err != nil {
			return nil, err
		}
		p.read = func(r *Reader) ([]string, error) { return r.bodyField(path, f) }
		p.typed, p.readsBody = field.TypedAccount, true
	} else if header, ok := strings.CutPrefix(name, HeaderPrefix); ok {
		p.readHeader(http.CanonicalHeaderKey(header))
	} else if cookie, ok := strings.CutPrefix(name, CookiePrefix); ok {
		f := field.Named(cookie)
		p.read = func(r *Reader) ([]string, error) { return f.InCookies(r.Header) }
		p.typed = field.TypedCookie
	} else if parameter, ok := strings.CutPrefix(name, QueryPrefix); ok {
		f := field.Named(parameter)
		p.read = func(r *Reader) ([]string, error) { return f.InQuery(r.Request.Request) }
		p.typed = field.TypedParameter
	} else if strings.HasPrefix(name, capturePrefix) {
		p.read = func(r *Reader) ([]string, error) { return r.Readings().Captures(name), nil }
		p.mostValues = maxKeys
	} else if part, ok := strings.CutPrefix(name, requestPrefix); ok {
		p.readRequestPart(part)
	}
	return p, nil
}

// ListsProxies reports whether each proxy on the way adds to the header.
func ListsProxies(header string) bool {
	return header == "Forwarded" || header == "Via" || strings.HasSuffix(header, "Forwarded-For")
}

func (p *Placeholder) readHeader(header string) {
	switch {
	case ListsProxies(header) || header == "X-Forwarded-Host" || header == "X-Forwarded-Proto" || strings.HasPrefix(header, "Accept"):
		// The lines of these are one list. Apart, a proxy's own would be everybody's key.
		p.read = func(r *Reader) ([]string, error) { return r.one(strings.Join(r.Header[header], ", ")) }
	case strings.HasSuffix(header, "Authorization"):
		p.read = func(r *Reader) ([]string, error) { return field.Credentials(r.Header[header]) }
		p.typed = func(text string) []string {
			values, _ := field.Credentials([]string{text})
			return values
		}
	default:
		p.read = func(r *Reader) ([]string, error) { return r.Header[header], nil }
	}
}

func (p *Placeholder) readRequestPart(part string) {
	switch {
	case part == "method" || part == "orig_method":
		p.clean, p.neverEmpty = strings.ToUpper, true
	case part == "host" || part == "hostport":
		p.clean, p.neverEmpty = spelling.Host, true
	case strings.HasPrefix(part, "host.labels."):
		index, _ := strconv.Atoi(strings.TrimPrefix(part, "host.labels."))
		p.read = func(r *Reader) ([]string, error) { return r.one(spelling.HostLabel(r.Host, index)) }
		p.clean = strings.ToLower
	case part == "remote" || strings.HasPrefix(part, "remote.host"):
		name := p.Name
		if part == "remote" {
			name += ".host" // the port would make each connection a client
		}
		p.read = func(r *Reader) ([]string, error) { return r.one(r.Placeholder(name)) }
		p.neverEmpty, p.isAddress = true, !strings.Contains(part, "/")
	case part == "body" || part == "body_base64":
		p.read, p.readsBody = (*Reader).wholeBody, true
	default:
		p.readURL(part)
	}
}

func (p *Placeholder) readURL(part string) {
	part, original := strings.CutPrefix(part, "orig_")
	view := spelling.URLPart(part)
	if view == nil {
		return
	}
	p.neverEmpty = part == "uri" || part == "uri.path"
	if part == "uri.path" {
		p.clean = spelling.Path
	} else if strings.HasPrefix(part, "uri.path") {
		p.clean = strings.ToLower
	}
	// A backend may route by any reading of the path, so each gives a value.
	views := func(u *url.URL, values []string) []string {
		values = append(values, view(u))
		for _, path := range reading.OtherPaths(u) {
			values = append(values, view(&url.URL{Path: path, RawQuery: u.RawQuery}))
		}
		return values
	}
	p.mostValues = maxKeys
	p.read = func(r *Reader) ([]string, error) {
		u := r.URL
		if original {
			u = r.Context().Value(caddyhttp.OriginalRequestCtxKey).(http.Request).URL
		}
		return views(u, r.texts[:0]), nil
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
