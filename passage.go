package sluice

import (
	"errors"
	"io"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/quota"
	"github.com/caddysluice/caddy-sluice/store"
)

// latestPassage is how one handler finds those before it. No template can name
// this placeholder, for its brace.
const latestPassage = "}rate_limit"

// statusHungUp is Caddy's word for a client that left.
const statusHungUp = 499

// A passage is one request's way through one handler. It is also the response
// writer for the handlers after it, to learn the status before the client does.
type passage struct {
	caddyhttp.ResponseWriterWrapper
	request
	handler *Handler

	identity identity
	pricedBy *Costs
	price    int64
	claims   []claim
	checks   []store.Check
	decision limiter.Decision
	refusal  *refusal

	// previous is an earlier handler's. The outermost passage that is still open
	// writes the quota headers for all.
	previous          *passage
	next              *passage
	outermost         bool
	committed, closed bool

	// Room for the usual request, in the same allocation.
	few struct {
		values [1]value
		counts [1]int
		claims [1]claim
		checks [1]store.Check
	}
}

func (h *Handler) newPassage(w http.ResponseWriter, r *http.Request) *passage {
	p := &passage{request: newRequest(r, h.server), handler: h, price: 1}
	p.ResponseWriter = w
	if found, ok := p.repl.Get(latestPassage); ok {
		p.previous, _ = found.(*passage)
	}
	p.identity.values, p.identity.counts = p.few.values[:0], p.few.counts[:0]
	if p.claims, p.checks = p.few.claims[:0], p.few.checks[:0]; len(h.zones) > 1 {
		p.claims, p.checks = make([]claim, 0, len(h.zones)), make([]store.Check, 0, len(h.zones))
	}
	return p
}

// join makes the decision known to the handlers that follow.
func (p *passage) join() {
	if p.outermost = p.previous == nil || p.previous.closed; p.previous == nil {
		replacerOf(p.Request).Map(p.placeholder)
	} else {
		p.previous.next = p
	}
}

func (p *passage) latest() *passage {
	for p.next != nil {
		p = p.next
	}
	return p
}

// Header resolves the name that the request has too.
func (p *passage) Header() http.Header { return p.ResponseWriter.Header() }

func (p *passage) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		p.commit(status)
	}
	p.ResponseWriter.WriteHeader(status)
}

func (p *passage) Write(data []byte) (int, error) {
	p.commit(http.StatusOK)
	return p.ResponseWriter.Write(data)
}

func (p *passage) ReadFrom(source io.Reader) (int64, error) {
	p.commit(http.StatusOK)
	return p.ResponseWriterWrapper.ReadFrom(source)
}

// FlushError is what http.ResponseController looks for.
func (p *passage) FlushError() error {
	p.commit(http.StatusOK)
	return http.NewResponseController(p.ResponseWriter).Flush()
}

// finish covers the responses that never pass the writer: an error for Caddy to
// answer, or none at all.
func (p *passage) finish(err error) error {
	status := http.StatusOK
	if failure, ok := errors.AsType[caddyhttp.HandlerError](err); ok && failure.StatusCode != 0 {
		status = failure.StatusCode
	} else if err != nil {
		status = http.StatusInternalServerError
	}
	p.commit(status)
	p.closed = true
	return err
}

// commit runs once, just before the status goes out.
func (p *passage) commit(status int) {
	if p.committed {
		return
	}
	p.committed = true
	if p.decision.Unsettled() {
		p.settle(status)
	}
	if p.outermost {
		quota.Write(p.Header(), p.latest().standings(make([]quota.Standing, 0, 8), false))
	}
}

// A client that hangs up may still have had its password tried, and could learn
// the answer from the timing.
func (p *passage) settle(status int) {
	hungUp := p.Context().Err() != nil
	suspect := hungUp && p.lookUp(authUserPrefix+"id") == ""
	p.decision.Settle(func(i int) bool {
		return suspect || p.claims[i].zone.counts(status) && (!hungUp || status != statusHungUp)
	})
}
