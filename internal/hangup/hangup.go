// Package hangup lets a request outlive its client until its status is known.
// Otherwise a cancelled image and a wrong password would look the same.
package hangup

import (
	"context"
	"net/http"
	"time"
)

// Patience is how long after the client has left a status is waited for.
const Patience = 30 * time.Second

// A Grace keeps one request going.
type Grace struct {
	request  *http.Request
	original context.Context
	known    chan struct{}
	stop     func() bool
	cancel   context.CancelFunc
}

// Begin changes r's context in place, since Caddy's placeholders and log read that
// very request. Closing exit ends the grace early. The caller must End it.
func Begin(r *http.Request, exit <-chan struct{}) *Grace {
	g := &Grace{request: r, original: r.Context(), known: make(chan struct{})}
	var ctx context.Context
	ctx, g.cancel = context.WithCancel(context.WithoutCancel(g.original))
	g.stop = context.AfterFunc(g.original, func() {
		defer g.cancel()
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

// End gives the request its own context back.
func (g *Grace) End() {
	g.stop()
	g.cancel()
	*g.request = *g.request.WithContext(g.original)
}
