package sluice

import (
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/observe"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/respond"
)

// Handler limits requests. All of its zones that match a request are decided together:
// every one is charged, or none is and the answer is a 429 with Retry-After, which error
// routes can shape. Counts are kept in the store of the rate_limit app.
//
// It sets these placeholders, for later handlers and error routes. They tell of the zone
// that refused the request or, if none did, of the one that is closest to it:
//
// Placeholder | Description
// ------------|-------------
// `{http.rate_limit.exceeded.name}` | The name of the zone that refused the request, or empty
// `{http.rate_limit.retry_after}` | The seconds to wait before a retry, or empty if the request passed or no wait would help
// `{http.rate_limit.limit}` | The zone's limit for this client, or empty if no zone applied
// `{http.rate_limit.remaining}` | The units that the client has left in it, or empty if no zone applied
//
// A zone's key may also have `{http.rate_limit.body.*}`, a field of a JSON or form body.
//
// Each refusal emits the event `rate_limit_exceeded`, with `zone`, `wait`, `remote_ip`
// and `client_ip`. A zone's notify_at emits `rate_limit_threshold`, with `zone`, `percent`,
// `used`, `limit`, `reset`, `key`, `values` and `dry_run`.
type Handler struct {
	config.HandlerOptions

	app       *App
	route     *request.Route
	policy    *policy.Policy
	waiter    *limiter.Waiter
	observer  observer
	responder *respond.Responder
}

// An observer is told what becomes of each request.
type observer interface {
	Report(*decide.Outcome)
	ReportSettled(*decide.Outcome)
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers.rate_limit", New: func() caddy.Module { return new(Handler) }}
}

// Provision compiles the options, checks them against the routes around the handler,
// and joins the app.
func (h *Handler) Provision(ctx caddy.Context) (err error) {
	module, err := ctx.App(config.Name)
	if err != nil {
		return err
	}
	app := module.(*App)
	if err := h.Resolve(app.definitionsIn(ctx)); err != nil {
		return err
	}
	h.policy, err = policy.Compile(&h.HandlerOptions)
	if err != nil {
		return err
	}
	server, err := app.serverOf(ctx)
	if err != nil {
		return err
	}
	if err := h.CheckSharing(app.backend.Redis != nil); err != nil {
		return err
	}
	for _, warning := range h.UnusedWarnings() {
		app.warnings.Warn("", warning, "remove it")
	}
	if err := h.policy.Provision(ctx, app.engine.Entries, app.runningZones); err != nil {
		return err
	}
	if err := app.addZones(ctx, h.policy); err != nil {
		return err
	}

	if h.policy.HasMeters {
		server.expectMeters()
	}
	h.route, h.waiter, h.responder = server.routeTo(&h.HandlerOptions, app.bodies), app.backend.Waiter, server.responder
	h.app = app
	h.observer, err = observe.New(ctx, h.policy, app.counters, app.backend.Backend)
	return err
}

// Validate finds the options that are missing, out of range, or at odds with each other.
// It needs no provisioning, which begins with the same checks.
func (h *Handler) Validate() error { return h.HandlerOptions.Validate() }

// ServeHTTP identifies the client, decides, and responds.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	h.app.started.Do(h.app.start)
	req := request.New(w, r, h.route)
	trail := decide.TrailOf(req)
	demand := h.policy.Identify(req, trail)
	if demand == nil {
		req.Recycle()
		return next.ServeHTTP(w, r)
	}

	outcome := decide.Request(h.waiter, demand, trail)
	defer outcome.End()
	h.observer.Report(outcome)

	if h.policy.SettlesLater {
		defer h.observer.ReportSettled(outcome) // a stream that breaks ends in a panic
	}
	err := h.responder.Respond(outcome, next)

	// A dry run does not wait for a slow body, and is counted once that has passed.
	if late := outcome.Late(); late != nil {
		h.observer.Report(late)
	}
	return err
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddy.Validator             = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
	_ caddyfile.Unmarshaler       = (*Handler)(nil)
)
