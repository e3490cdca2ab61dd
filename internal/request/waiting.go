package request

import (
	"net/netip"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
	"github.com/caddysluice/caddy-sluice/internal/request/timeouts"
)

// Subscriber is whose share of any cap the request takes.
func (r *Request) Subscriber() netip.Addr { return address.Subscriber(r.ClientIP()) }

// Pause stops the server's timeouts, and reads the body
// meanwhile, since until then HTTP/1 cannot tell that a client has left.
func (r *Request) Pause() (resume func()) {
	r.hasWaited = true
	body := r.buffered()
	resume = timeouts.Pause(r.route.Server, r.Writer, r.Request, body)
	if body != nil {
		body.ReadAhead()
	}
	return resume
}

// PauseTimeouts is Pause for a response that has begun.
func (r *Request) PauseTimeouts() (resume func()) {
	return timeouts.Pause(r.route.Server, r.Writer, r.Request, nil)
}

// BlocksOthers is true of an unread body of HTTP/2 or HTTP/3. That uses up
// its connection's window, and the client's other uploads stand still.
func (r *Request) BlocksOthers() bool {
	return r.ProtoMajor > 1 && r.body.buffer != nil && r.body.buffer.Unread()
}
