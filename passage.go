package sluice

import (
	"errors"
	"io"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/quota"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
	"github.com/caddysluice/caddy-sluice/store"
)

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
	// bodyClaims still wait for the body.
	bodyClaims []claim
	unreadable *rejection.Error // why some zone has no key for the request
	checks     []store.Check
	decision   limiter.Decision
	refusal    *refusal
	grace      *hangup.Grace
	status     int // 0 until it is known

	// previous is an earlier handler's. The outermost passage that is still open
	// writes the quota headers for all.
	previous               *passage
	trail                  *trail
	next                   *passage
	outermost              bool
	decided, gated, closed bool

	// Room for the usual request, in the same allocation.
	few struct {
		values [1]value
		counts [1]int
		claims [1]claim
		checks [1]store.Check
	}
}

func (h *Handler) newPassage(w http.ResponseWriter, q *request, t *trail) *passage {
	p := &passage{request: *q, handler: h, price: 1, trail: t, previous: t.latest}
	p.ResponseWriter = w
	p.identity.values, p.identity.counts = p.few.values[:0], p.few.counts[:0]
	if p.claims, p.checks = p.few.claims[:0], p.few.checks[:0]; len(h.zones) > 1 {
		room := min(len(h.zones), 8)
		p.claims, p.checks = make([]claim, 0, room), make([]store.Check, 0, room)
	}
	return p
}

// record counts a decision, and makes it known to the handlers that follow.
func (p *passage) record(decision limiter.Decision) {
	p.decision, p.decided = decision, true
	if p.outermost = p.previous == nil || p.previous.closed; p.previous == nil {
		p.trail.first = p
	} else {
		p.previous.next = p
	}
	p.trail.latest = p
	p.count()
}

// serve passes an admitted request on. One whose charge depends on its status
// goes on without its client, until that is known.
func (p *passage) serve(next caddyhttp.Handler) error {
	if key, awaits := p.decision.AwaitsStatus(); awaits {
		room, address := process().room, p.Address()
		p.grace = hangup.Begin(p.Request, func() func() { return room.Enter(key, address) }, room.Closed())
		p.trail.outlivesClient = true
	}
	// It is we who keep such a request going, so its client does not pay for that.
	for at := p; p.trail.outlivesClient && at != nil; at = at.previous {
		if at.decided && !at.closed {
			at.decision.FreeSlotsAfter(p.trail.client)
		}
	}
	return next.ServeHTTP(p, p.Request)
}

// end runs last, also after a panic.
func (p *passage) end() {
	if p.grace != nil {
		p.grace.End()
	}
	if p.decided {
		p.decision.End()
	}
	if p.body.buffer != nil {
		p.body.buffer.Release()
	}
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
	if len(p.bodyClaims) > 0 && p.body.buffer != nil && p.decision.Admitted() {
		p.decideLate(p.status)
	}
	p.closed = true
	return err
}

// commit runs once, just before the status goes out.
func (p *passage) commit(status int) {
	if p.status != 0 {
		return
	}
	p.status = status
	if p.decision.Unsettled() {
		p.settle(status)
	}
	if p.grace != nil {
		p.grace.StatusKnown()
	}
	if p.outermost {
		quota.Write(p.Header(), p.trail.latest.standings(make([]quota.Standing, 0, 8), false))
	}
}

// settle keeps the charges that the status calls for. A request whose client left
// while it was held has tried nothing. One that got no answer without its client
// is taken for a success: its work may have been done, and nobody learnt of a failure.
// One whose answer could not be waited for stays charged.
func (p *passage) settle(status int) {
	neverSent := p.trail.latest != nil && p.trail.latest.decision.Abandoned
	notWaitedFor := false
	if p.trail.client.Err() != nil && (status == statusHungUp || status == http.StatusBadGateway) {
		status, notWaitedFor = http.StatusOK, p.grace != nil && p.grace.Denied()
	}
	p.decision.Settle(func(i int) bool { return !neverSent && (notWaitedFor || p.claims[i].zone.counts(status)) })
}
