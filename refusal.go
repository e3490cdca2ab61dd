package sluice

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// A refusal is the check that turned a request away.
type refusal struct {
	check int
	wait  algorithms.Micros // 0 if no wait would help
}

// A rejection is an answer of our own. Its fields are the JSON body.
type rejection struct {
	status     int
	Code       string `json:"error"`
	RetryAfter int64  `json:"retryAfter,omitempty"`
	Message    string `json:"message,omitempty"`
}

func (r *rejection) Error() string {
	if r.Message == "" {
		return "rate limit exceeded"
	}
	return r.Message
}

// refuse answers a request that was not admitted.
func (p *passage) refuse() error {
	fired := p.decision.Fired()
	switch {
	case p.decision.Abandoned:
		return caddyhttp.Error(statusHungUp, p.Context().Err())
	case fired < 0:
		p.refusal = &refusal{check: p.decision.Failed(), wait: p.jittered(algorithms.Second)}
		p.nameInAccessLog(zoneField, p.claims[p.refusal.check].zone)
		return p.reject(&rejection{
			status: http.StatusServiceUnavailable, Code: "rate_limit_unavailable",
			RetryAfter: p.refusal.wait.Seconds(), Message: "the rate limit cannot be checked now",
		})
	}

	p.refusal = &refusal{check: fired}
	answer := &rejection{status: http.StatusTooManyRequests, Code: "rate_limited"}
	if check, result := &p.checks[fired], &p.decision.Results[fired]; result.Verdict == algorithms.TooCostly {
		answer.Code = "cost_exceeds_limit"
		answer.Message = fmt.Sprintf("this request costs %d, more than the whole limit, so waiting will not help", check.Cost)
	} else {
		wait := max(result.Wait, 1)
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
	answer, ours := errors.AsType[*rejection](err)
	if !ours {
		return err
	}
	header := p.Header()
	if answer.RetryAfter > 0 {
		header["Retry-After"] = []string{strconv.FormatInt(answer.RetryAfter, 10)}
	}

	var body string
	switch {
	case p.handler.JSONBody:
		text, _ := json.Marshal(answer) // strings and a number cannot fail
		body, header["Content-Type"] = string(text), []string{"application/json"}
	case p.server.hasErrorRoutes && (answer.Message == "" || p.server.shapes(p.Request, answer)):
		return caddyhttp.Error(answer.status, answer)
	case answer.Message != "":
		// With no error route for it, Caddy would drop the message.
		body, header["Content-Type"] = answer.Message+"\n", []string{"text/plain; charset=utf-8"}
	}
	p.WriteHeader(answer.status)
	if body != "" {
		_, _ = io.WriteString(p, body) // a client that has left needs no answer
	}
	return nil
}
