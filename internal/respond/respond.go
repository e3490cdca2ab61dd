// Package respond turns an outcome into a response: it passes the request on or answers
// in the backend's place, and writes the quota headers.
package respond

import (
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request/cutoff"
	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
)

// A Responder answers for the handlers of one server.
type Responder struct {
	Server *caddyhttp.Server
	// HasErrorRoutes is set if the server has any, also inside a subroute.
	HasErrorRoutes bool
	// DeferredHeaders are those that a header directive sets after our answer, and ErrorHeaders
	// those that one sets in an error route.
	DeferredHeaders, ErrorHeaders []string
	// Metered has the requests whose meters are running.
	Metered *cutoff.List
}

// Respond returns what the handler should.
func (rs *Responder) Respond(o *decide.Outcome, next caddyhttp.Handler) error {
	w := rs.newWriter(o)
	switch {
	case o.Err != nil:
		return w.finish(rs.reject(w, o.Err))
	case o.Refusal != nil:
		return w.finish(rs.reject(w, rejectionFor(o.Refusal)))
	case o.Usage != nil:
		rs.sendUsage(w)
		return w.finish(nil)
	case o.Abandoned:
		return w.finish(caddyhttp.Error(hangup.Status, o.Trail.HangUpCause()))
	}
	if o.Forward(); o.Meters != nil {
		return rs.serveMetered(w, next)
	}
	return w.finish(next.ServeHTTP(w, o.Demand.Request.Request))
}

func (rs *Responder) sendUsage(w *writer) {
	rs.forbidCaching(w.Header())
	w.Header()["Content-Type"] = []string{"application/json"}
	_ = json.NewEncoder(w).Encode(struct { // a client that has left needs no answer
		Zones map[string]decide.Usage `json:"zones"`
	}{w.outcome.Usage})
}

func rejectionFor(refusal *decide.Refusal) *rejection.Error {
	answer := &rejection.Error{
		Status: http.StatusTooManyRequests, Code: "rate_limited",
		RetryAfter: refusal.RetryAfter.Seconds(), Wait: refusal.RetryAfter.Duration(), Jitter: refusal.Jitter.Duration(),
	}
	if !refusal.Zone.Options.HideHeaders {
		answer.Zone = refusal.Zone.Name
	}
	switch result := refusal.Result; {
	case result.Err != nil:
		answer.Status, answer.Code = http.StatusServiceUnavailable, "rate_limit_unavailable"
		answer.Message = "the rate limit cannot be checked now"
	case result.Verdict == algorithms.TooCostly:
		answer.Code = "cost_exceeds_limit"
		answer.Message = fmt.Sprintf("this request costs %d, more than the whole limit, so waiting will not help", result.Cost)
	}
	return answer
}
