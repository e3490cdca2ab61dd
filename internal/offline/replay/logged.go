package replay

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/offline/accesslog"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
)

// redacted is what Caddy logs for a credential.
const redacted = "REDACTED"

var someTLS = &tls.ConnectionState{HandshakeComplete: true}

// A logged is a request as its line tells of it. It is the half of a sandbox.Trial that answers.
type logged struct {
	*replay
	line accesslog.Line
	accesslog.Texts
	site *sandbox.Site

	url url.URL
	// remote has a port. It is made up if the log has the client's name.
	remote   string
	isByName bool
	// status is that of the backend, and refusedBy the zone that the log names, if the config has it.
	status    int
	refusedBy *tally
}

// copy keeps the memory of its own lists.
func (l *logged) copy(other *logged) {
	l.Headers = append(l.Headers[:0], other.Headers...)
	l.ResponseHeaders = append(l.ResponseHeaders[:0], other.ResponseHeaders...)
	l.Fields = append(l.Fields[:0], other.Fields...)
	own := l.Texts
	*l = *other
	l.Headers, l.ResponseHeaders, l.Fields = own.Headers, own.ResponseHeaders, own.Fields
}

func (l *logged) has(parts accesslog.Parts) bool { return l.line.Has&parts != 0 }

// hasTLS takes it for granted where the log does not say.
func (l *logged) hasTLS() bool { return l.has(accesslog.TLS) || !l.has(accesslog.Connection) }

// took is the backend's part of the duration.
func (l *logged) took() time.Duration { return max(0, l.line.Duration-l.line.Wait) }

// fill makes the request afresh, since handlers change it. It appends the headers' values to a list, so that one array does for all requests.
func (l *logged) fill(r *http.Request, values []string) []string {
	r.Method, r.Host, r.RequestURI = l.Method, l.Host, l.Target
	r.RemoteAddr, r.Body, r.TLS = l.remote, http.NoBody, nil
	if r.URL == nil {
		r.URL = new(url.URL)
	}
	*r.URL = l.url
	if proto := cmp.Or(l.Proto, "HTTP/1.1"); proto != r.Proto {
		r.Proto = proto
		r.ProtoMajor, r.ProtoMinor, _ = http.ParseHTTPVersion(proto)
	}
	if l.hasTLS() {
		r.TLS = someTLS
	}
	clear(r.Header)
	for _, header := range l.Headers {
		values = append(values, header.Value)
		if earlier := r.Header[header.Name]; earlier != nil {
			r.Header[header.Name] = append(earlier, header.Value)
		} else {
			r.Header[header.Name] = slices.Clip(values[len(values)-1:])
		}
	}
	return values
}

func valueIn(pairs []accesslog.Pair, names ...string) (value string, found bool) {
	for _, pair := range pairs {
		if slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, pair.Name) }) {
			return pair.Value, true
		}
	}
	return "", false
}

// Lacks implements sandbox.Trial.
func (l *logged) Lacks(in sandbox.Input) sandbox.Cause {
	var parts accesslog.Parts
	switch in.Kind {
	case sandbox.Header:
		value, _ := valueIn(l.Headers, in.Name)
		if why := l.logs.whyAltered(in, value); why != sandbox.Known {
			return why
		}
		parts = accesslog.Headers
		if in.Name == "Referer" || in.Name == "User-Agent" {
			parts |= accesslog.RefererAndAgent
		}
	case sandbox.Query:
		if len(l.logs.replacements) == 0 && !strings.Contains(l.url.RawQuery, redacted) {
			return sandbox.Known
		}
		return l.logs.whyAltered(in, l.url.Query().Get(in.Name))
	case sandbox.ResponseHeader:
		parts = accesslog.ResponseHeaders
	case sandbox.Duration:
		parts = accesslog.Duration
	case sandbox.Size:
		parts = accesslog.Size
	}
	if l.has(parts) {
		return sandbox.Known
	}
	return sandbox.NotRecorded
}

// Answer implements sandbox.Trial.
func (l *logged) Answer(backend sandbox.Backend) sandbox.Answer {
	answer := sandbox.Answer{Status: l.status}
	// A request that was refused in an error route had failed before that.
	hadFailed := l.refusedBy != nil && l.refusedBy.InErrorRoute
	if hadFailed && l.status == http.StatusOK {
		answer.Status = [...]int{sandbox.Static: http.StatusOK, sandbox.Proxy: http.StatusBadGateway, sandbox.Files: http.StatusNotFound}[backend]
	}
	if l.spendsTime {
		answer.Took = l.took()
	}
	if l.spendsBytes {
		answer.Size = l.line.Size
	}
	if len(l.ResponseHeaders) > 0 {
		answer.Header = http.Header{}
	}
	for _, header := range l.ResponseHeaders {
		answer.Header.Add(header.Name, header.Value)
	}
	return answer
}
