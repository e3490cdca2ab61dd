package sandbox

import (
	"cmp"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/meter"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// A standIn is a handler that knows the request's visit.
type standIn func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error

func (s standIn) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	return s(visitOf(r), w, r, next)
}

// A Backend is a kind of handler that answers.
type Backend uint8

// Static is any other than these two, or none.
const (
	Static Backend = iota
	Proxy
	Files
)

// An Answer is what a backend is taken to have said.
type Answer struct {
	Status int
	Header http.Header
	Took   time.Duration
	Size   int64
}

// isError reports whether Caddy would leave a status to its error routes.
func (b Backend) isError(status int) bool {
	if b == Proxy {
		return status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
	}
	return b == Files && status >= http.StatusBadRequest
}

var zeros [meter.PieceSize]byte

// A responder is a stand-in after which no handler runs.
type responder struct{ standIn }

func (b *builder) backend(kind Backend) responder {
	clock := b.Clock
	if b.place.InErrorRoute {
		return responder{errorPage}
	}
	return responder{func(v *Visit, w http.ResponseWriter, _ *http.Request, _ caddyhttp.Handler) error {
		answer := v.trial.Answer(kind)
		if answer.Took > 0 {
			clock.Suspend(clock.Now().Add(answer.Took))
		}
		if kind.isError(answer.Status) {
			return caddyhttp.HandlerError{StatusCode: answer.Status}
		}
		maps.Copy(w.Header(), answer.Header)
		w.WriteHeader(answer.Status)
		for left := answer.Size; left > 0; left -= int64(len(zeros)) {
			_, _ = w.Write(zeros[:min(left, int64(len(zeros)))]) // a recorder takes all
		}
		return nil
	}}
}

// afterBackendTime lets a fixed response take as long as a backend, which it often stands for in a config that is being tried.
func (b *builder) afterBackendTime(handler caddyhttp.MiddlewareHandler) standIn {
	clock := b.Clock
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		clock.Suspend(clock.Now().Add(v.trial.Answer(Static).Took))
		return handler.ServeHTTP(w, r, next)
	}
}

// errorPage adds nothing to the answer that the request has had.
func errorPage(_ *Visit, w http.ResponseWriter, r *http.Request, _ caddyhttp.Handler) error {
	failure, _ := r.Context().Value(caddyhttp.ErrorCtxKey).(caddyhttp.HandlerError)
	w.WriteHeader(cmp.Or(failure.StatusCode, http.StatusInternalServerError))
	return nil
}

// unanswered ends the routes, since a config that is only to be tried may have nothing but limits.
func (b *builder) unanswered() responder { return b.backend(Static) }

func forwardAuth(copied []string) standIn {
	gate := &Gate{IsForwardAuth: true}
	for _, name := range copied {
		gate.Placeholders = append(gate.Placeholders, key.HeaderPrefix+name)
	}
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		if status := v.trial.TurnedAway(gate); status != 0 {
			w.WriteHeader(status)
			return nil
		}
		for i, name := range copied {
			value, known := v.trial.Value(gate.Placeholders[i])
			delete(r.Header, name)
			if value != "" {
				r.Header[name] = []string{value}
			}
			v.copied = append(v.copied, copiedHeader{name, known})
		}
		return next.ServeHTTP(w, r)
	}
}

func authentication(byPlugin bool) standIn {
	gate := &Gate{Placeholders: []string{UserID}}
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		if status := v.trial.TurnedAway(gate); status != 0 {
			return caddyhttp.HandlerError{StatusCode: status}
		}
		v.hasUser, v.metPlugin = true, v.metPlugin || byPlugin
		return next.ServeHTTP(w, r)
	}
}

func plugin() standIn {
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		v.metPlugin = true
		return next.ServeHTTP(w, r)
	}
}

// supply sets, as a request begins, the placeholders that a stand-in's original would have.
func supply(placeholders []Input) standIn {
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		for _, in := range placeholders {
			value, known := v.trial.Value(in.Name)
			if !known {
				continue
			}
			if variable, isVariable := strings.CutPrefix(in.Name, key.VarsPrefix); isVariable {
				caddyhttp.SetVar(r.Context(), variable, value)
			} else {
				reading.ReplacerOf(r).Set(in.Name, value)
			}
		}
		return next.ServeHTTP(w, r)
	}
}

// guard runs before a route whose matchers read what a request may lack.
func (route *Route) guard() standIn {
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		if lack, lacks := v.firstLack(route.reads); lacks {
			v.trial.RoutedWithout(lack)
			for _, zone := range route.zones {
				v.trial.NotJudged(zone, lack)
			}
		}
		return next.ServeHTTP(w, r)
	}
}

func (route *Route) entrance() standIn {
	return func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		v.Entered = append(v.Entered, route)
		return next.ServeHTTP(w, r)
	}
}
