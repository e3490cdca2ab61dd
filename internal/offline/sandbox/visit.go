package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// A Trial is whoever tries a request. It answers for all that is not run, and is told what the limits do.
type Trial interface {
	// Lacks is not asked of a Placeholder or a Matcher.
	Lacks(Input) Cause
	// Value is what authentication or a plugin has given a placeholder.
	Value(placeholder string) (value string, known bool)
	// TurnedAway returns the status with which a gate turns the request away, or 0 if it passes.
	TurnedAway(*Gate) (status int)
	Answer(Backend) Answer

	// RoutedWithout says that a route's matchers have had to do without an input.
	RoutedWithout(Lack)
	NotJudged(*Zone, Lack)
	Spared(*Zone, policy.Reason)
	// Asks reports whether the claim is to be decided. If not, the request goes on without it.
	Asks(Claim) bool
	Unreadable(*Zone, *rejection.Error)
	Decided(*Zone, decide.Answer, decide.Effect)
}

// A Gate is a handler that says who a request is from, or turns it away.
type Gate struct {
	// IsForwardAuth is false for basic_auth and a plugin's provider.
	IsForwardAuth bool
	// Placeholders are those that it sets.
	Placeholders []string
}

// A Visit takes a request through the sandbox, and then another. It is that request's context.
type Visit struct {
	context.Context
	// Request is to be filled in before each Serve, which may change it.
	Request *http.Request
	Result

	trial    Trial
	recorder recorder
	prepared *prepared
}

// A Result is what became of a request.
type Result struct {
	// Status is 0 if the connection was cut.
	Status int
	// IsStopped is set if a limit has refused the request, or could not read it.
	IsStopped bool
	RefusedBy *Zone
	Held      time.Duration
	// Entered has the routes with matchers that it has taken, unless the sandbox is for logged requests.
	Entered []*Route

	copied             []copiedHeader
	hasUser, metPlugin bool
}

// A copiedHeader is one that forward_auth has set.
type copiedHeader struct {
	name  string
	known bool
}

type visitKey struct{}

// NewVisit returns one whose request has an empty header.
func NewVisit(trial Trial) *Visit {
	v := &Visit{Context: context.Background(), trial: trial, recorder: recorder{header: http.Header{}}}
	v.Request = (&http.Request{Header: http.Header{}}).WithContext(v)
	return v
}

// Value implements context.Context.
func (v *Visit) Value(key any) any {
	switch key {
	case visitKey{}:
		return v
	case http.LocalAddrContextKey:
		return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}
	}
	return nil
}

func visitOf(r *http.Request) *Visit { return r.Context().Value(visitKey{}).(*Visit) }

// Header is the response's.
func (v *Visit) Header() http.Header { return v.recorder.header }

// Serve must run as a job of the sandbox's clock.
func (v *Visit) Serve(site *Site) {
	v.Result = Result{Entered: v.Entered[:0], copied: v.copied[:0]}
	v.recorder.status = 0
	clear(v.recorder.header)
	defer func() {
		// This is how a handler cuts the connection.
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
			panic(cause)
		}
	}()
	if s := site.server; s.needsCaddy(v.Request) {
		s.ServeHTTP(&v.recorder, v.Request)
	} else {
		v.serveRoutes(site)
	}
	v.Status = cmp.Or(v.recorder.status, http.StatusOK)
}

// needsCaddy is false where a server would do no more than run its routes, at several times the cost.
func (s *server) needsCaddy(r *http.Request) bool {
	for name := range r.Header {
		if strings.ContainsAny(name, "_.") {
			return true
		}
	}
	return s.needsServeHTTP || len(s.ExpectedUnderscoreHeaders)+len(s.ExpectedDotHeaders) > 0
}

func (v *Visit) serveRoutes(site *Site) {
	err := site.routes.ServeHTTP(&v.recorder, v.prepare(site.server))
	if err != nil {
		failure, _ := errors.AsType[caddyhttp.HandlerError](err)
		v.recorder.WriteHeader(cmp.Or(failure.StatusCode, http.StatusInternalServerError))
	}
}

// firstLack finds the first of some inputs that the request does not have.
func (v *Visit) firstLack(lists ...reads) (_ Lack, lacks bool) {
	for _, list := range lists {
		for _, in := range list {
			if why := v.whyLacking(in); why != Known {
				return Lack{in, why}, true
			}
		}
	}
	return Lack{}, false
}

func (v *Visit) whyLacking(in Input) Cause {
	switch in.Kind {
	case Matcher:
		return FromPlugin
	case Placeholder:
		switch _, known := v.trial.Value(in.Name); {
		case known:
		case in.Name == UserID && v.hasUser:
			return FromAuthentication
		case v.metPlugin:
			return FromPlugin
		}
		return Known
	case Header:
		for _, header := range v.copied {
			if header.name == in.Name && header.known {
				return Known
			} else if header.name == in.Name {
				return FromForwardAuth
			}
		}
	}
	return v.trial.Lacks(in)
}

// A recorder keeps a response's status and header, and drops its body.
type recorder struct {
	header http.Header
	status int
}

func (r *recorder) Header() http.Header { return r.header }

func (r *recorder) WriteHeader(status int) {
	if r.status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
		r.status = status
	}
}

func (r *recorder) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return len(p), nil
}

func (*recorder) Flush() {}
