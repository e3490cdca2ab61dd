// Package hangup lets a request outlive its client until its status is known.
// Otherwise a cancelled image and a wrong password would look the same.
package hangup

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"
)

// Patience is how long after the client has left a status is waited for.
const Patience = 15 * time.Second

// Status is Caddy's word for a client that left.
const Status = 499

// GotNoAnswer reports whether a status says no more than that the client has left.
func GotNoAnswer(client context.Context, status int) bool {
	return client.Err() != nil && (status == Status || status == http.StatusBadGateway)
}

// A Grace keeps one request going.
type Grace struct {
	request  *http.Request
	original context.Context
	known    chan struct{}
	denied   atomic.Bool
	stop     func() bool
	cancel   context.CancelFunc
}

// Begin changes r's context in place, since Caddy's placeholders and log read that
// very request. Once the client has left, the request has to enter the wait queue,
// and enter returns nil if that is full. Closing exit ends the grace early. The caller
// must End it.
func Begin(r *http.Request, enter func() (leave func()), exit <-chan struct{}) *Grace {
	g := &Grace{request: r, original: r.Context(), known: make(chan struct{})}
	var ctx context.Context
	ctx, g.cancel = context.WithCancel(context.WithoutCancel(g.original))
	g.stop = context.AfterFunc(g.original, func() {
		defer g.cancel()
		leave := enter()
		if leave == nil {
			g.denied.Store(true)
			return
		}
		defer leave()
		select {
		case <-g.known:
		case <-ctx.Done():
		case <-exit:
		case <-time.After(Patience):
		}
	})
	*r = *r.WithContext(ctx)
	return g
}

// StatusKnown lets a hang-up cancel the request again. It is called at most once.
func (g *Grace) StatusKnown() { close(g.known) }

// Denied reports whether the request was cancelled at once, since the wait queue was full.
func (g *Grace) Denied() bool { return g.denied.Load() }

// End gives the request its own context back.
func (g *Grace) End() {
	g.stop()
	g.cancel()
	*g.request = *g.request.WithContext(g.original)
}
