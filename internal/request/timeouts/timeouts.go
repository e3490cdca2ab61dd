// Package timeouts stops a server's read and write timeouts while a request waits.
// They are meant for slow clients, and that wait is not the client's doing.
package timeouts

import (
	"net/http"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

// Unpin turns Caddy's fixed read deadline into one that Pause can move. It must
// run before any goroutine reads the body.
func Unpin(w http.ResponseWriter, r *http.Request, body *buffer.Body) {
	if reader, _ := caddyhttp.IdleTimeoutsFromContext(r.Context()); reader != nil && !reader.Deadline.HardDeadline.IsZero() {
		deadline := reader.Deadline.HardDeadline
		reader.Deadline.HardDeadline = time.Time{}
		body.SetDeadline(http.NewResponseController(w), deadline)
	}
}

// Pause lifts the timeouts until resume starts them afresh. body is nil if r has none.
func Pause(server *caddyhttp.Server, w http.ResponseWriter, r *http.Request, body *buffer.Body) (resume func()) {
	connection := http.NewResponseController(w)
	reader, writer := caddyhttp.IdleTimeoutsFromContext(r.Context())
	var steps []func()
	lift := func(timeout time.Duration, set func(time.Time)) {
		set(time.Time{})
		steps = append(steps, func() { set(time.Now().Add(timeout)) })
	}

	if body != nil && server.ReadTimeout > 0 {
		lift(time.Duration(server.ReadTimeout), func(t time.Time) { body.SetDeadline(connection, t) })
	}
	if server.WriteTimeout > 0 {
		if writer != nil {
			writer.Deadline.HardDeadline = time.Time{}
		}
		lift(time.Duration(server.WriteTimeout), func(t time.Time) { _ = connection.SetWriteDeadline(t) })
	}
	// A least rate is counted from the request's start, which an override moves.
	if reader != nil && reader.Deadline.MinRate > 0 {
		steps = append(steps, reader.Override(reader.Deadline.Timeout, 0))
	}
	if writer != nil && writer.Deadline.MinRate > 0 {
		steps = append(steps, writer.Override(writer.Deadline.Timeout, 0, 0))
	}
	return func() {
		for _, step := range steps {
			step()
		}
	}
}
