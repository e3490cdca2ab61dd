package sluice

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

// A refusal is the check that turned a request away.
type refusal struct {
	check int
	wait  algorithms.Micros // 0 if no wait would help
}

// refuse answers a request that was not admitted.
func (p *passage) refuse() error {
	fired := p.decision.Fired()
	switch {
	case p.decision.Abandoned:
		return caddyhttp.Error(statusHungUp, p.trail.client.Err())
	case fired < 0:
		p.refusal = &refusal{check: p.decision.Failed(), wait: p.jittered(algorithms.Second)}
		p.nameInAccessLog(zoneField, p.claims[p.refusal.check].zone)
		return p.reject(&rejection.Error{
			Status: http.StatusServiceUnavailable, Code: "rate_limit_unavailable",
			RetryAfter: p.refusal.wait.Seconds(), Message: "the rate limit cannot be checked now",
		})
	}

	p.refusal = &refusal{check: fired}
	answer := &rejection.Error{Status: http.StatusTooManyRequests, Code: "rate_limited"}
	if check, result := &p.checks[fired], &p.decision.Results[fired]; result.Verdict == algorithms.TooCostly {
		answer.Code = "cost_exceeds_limit"
		answer.Message = fmt.Sprintf("this request costs %d, more than the whole limit, so waiting will not help", check.Cost)
	} else {
		wait := max(result.RetryAfter(), 1)
		// An earlier handler may have let this request spend the last of its quota.
		for earlier := p.previous; earlier != nil; earlier = earlier.previous {
			wait = max(wait, earlier.decision.NextWait())
		}
		p.refusal.wait = p.jittered(wait)
		answer.RetryAfter = p.refusal.wait.Seconds()
	}
	p.reportRefusal()
	return p.reject(answer)
}

func (p *passage) jittered(wait algorithms.Micros) algorithms.Micros {
	return wait + algorithms.Micros(float64(wait)*p.handler.Jitter*rand.Float64())
}

// reject sends a rejection, and leaves any other error to Caddy.
func (p *passage) reject(err error) error {
	answer, ours := errors.AsType[*rejection.Error](err)
	if !ours {
		return err
	}
	header := p.Header()
	p.forbidCaching(header)
	if answer.RetryAfter > 0 {
		header["Retry-After"] = []string{strconv.FormatInt(answer.RetryAfter, 10)}
	}
	if p.leavesBodyUnread(answer) {
		buffer.LeaveUnread(p.ResponseWriter)
	}

	// If an error route fails, Caddy answers with the status of the first error.
	inErrorRoute := p.Context().Value(caddyhttp.ErrorCtxKey) != nil
	var body string
	switch {
	case p.handler.JSONBody:
		text, _ := json.Marshal(answer) // strings and a number cannot fail
		body, header["Content-Type"] = string(text), []string{"application/json"}
	case p.server.hasErrorRoutes && !inErrorRoute && (answer.Message == "" || p.server.shapes(p.Request, answer)):
		return caddyhttp.Error(answer.Status, answer)
	case answer.Message != "":
		// With no error route for it, Caddy would drop the message.
		body, header["Content-Type"] = answer.Message+"\n", []string{"text/plain; charset=utf-8"}
	}
	p.WriteHeader(answer.Status)
	if body != "" {
		_, _ = io.WriteString(p, body) // a client that has left needs no answer
	}
	return nil
}

func controlsCaching(name string) bool {
	return strings.HasSuffix(name, "Cache-Control") || name == "Surrogate-Control"
}

// forbidCaching undoes what a header directive meant for the real response.
func (p *passage) forbidCaching(header http.Header) {
	maps.DeleteFunc(header, func(name string, _ []string) bool { return controlsCaching(name) || name == "Expires" })
	header["Cache-Control"] = []string{"no-store"}
	// A deferred header directive runs after us, and replaces only the usual
	// spelling. Beside any other line, no-store still wins.
	for _, name := range p.server.deferredCaching {
		delete(header, name)
		header[strings.ToUpper(name)] = []string{"no-store"}
	}
}

// leavesBodyUnread is true where an HTTP/1 server that kept the connection would
// wait for a large or stalled body before it sent the answer.
func (p *passage) leavesBodyUnread(answer *rejection.Error) bool {
	if p.ProtoMajor != 1 || p.ContentLength == 0 || p.body.buffer != nil && p.body.buffer.Ended() {
		return false
	}
	return p.ContentLength < 0 || p.ContentLength > buffer.FreeSize || answer.Status == http.StatusRequestTimeout
}
