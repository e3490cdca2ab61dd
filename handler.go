package sluice

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/quota"
	"github.com/caddysluice/caddy-sluice/internal/request/earlydata"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// Handler limits requests. All of its zones that match a request are decided
// together: every one is charged, or none is and the answer is a 429.
type Handler struct {
	// The zones, by name. A name is one budget wherever it is used.
	Zones map[string]*Zone `json:"rate_limits,omitempty"`

	// What requests cost, in zones without a cost of their own. Default: 1.
	Cost *Costs `json:"cost,omitempty"`

	// The requests to limit. Unlike a route's matchers, these see every reading of a
	// request: as sent, as cleaned and as rewritten. Any one is enough. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// Requests that match in every reading are not limited.
	ExemptRaw caddyhttp.RawMatcherSets `json:"exempt,omitempty" caddy:"namespace=http.matchers"`

	// "standard", "epoch", "draft10", "legacy" or "off". Default: "standard".
	QuotaHeaders string `json:"quota_headers,omitempty"`

	// Answers refusals with a JSON body, rather than leave them to error routes.
	JSONBody bool `json:"json_body,omitempty"`

	// Adds up to this fraction, from 0 to 1, to Retry-After. Default: 0.
	Jitter float64 `json:"jitter,omitempty"`

	// Puts the key in the log line of a refusal. Keys may be secrets.
	LogKey bool `json:"log_key,omitempty"`

	// Leaves these zones out of the metrics.
	DisableMetrics bool `json:"disable_metrics,omitempty"`

	// Options of mholt/caddy-ratelimit. They have no effect here.
	Distributed   json.RawMessage `json:"distributed,omitempty"`
	Storage       json.RawMessage `json:"storage,omitempty"`
	SweepInterval json.RawMessage `json:"sweep_interval,omitempty"`

	zones         []*Zone // by name
	match, exempt caddyhttp.MatcherSets
	style         quota.Style
	app           *App
	server        *serverInfo
	events        *caddyevents.App
	ctx           caddy.Context
	log           *zap.Logger
	prefixes      func() []string // those that may have been stripped from the path
	readsAddress  bool
	holders       int // the zones that can make an admitted request wait
}

// CaddyModule returns the Caddy module information.
func (*Handler) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "http.handlers." + moduleName, New: func() caddy.Module { return new(Handler) }}
}

// Provision checks the config, also against the routes around it.
func (h *Handler) Provision(ctx caddy.Context) error {
	if err := h.compile(); err != nil {
		return err
	}
	app, err := ctx.App(moduleName)
	if err != nil {
		return err
	}
	events, err := ctx.App("events")
	if err != nil {
		return err
	}
	h.app, h.events, h.ctx, h.log = app.(*App), events.(*caddyevents.App), ctx, ctx.Logger()
	if h.server, err = h.app.serverOf(ctx); err != nil {
		return err
	}

	if err := h.checkForeignOptions(); err != nil {
		return err
	}
	h.readsAddress = h.mayReadAddress()
	h.prefixes = sync.OnceValue(func() []string { return h.server.prefixesBefore(h) })

	h.MatchRaw = reading.Widen(h.MatchRaw)
	if h.match, err = loadMatchers(ctx, h, "MatchRaw"); err != nil {
		return within("match", err)
	}
	if h.exempt, err = loadMatchers(ctx, h, "ExemptRaw"); err != nil {
		return within("exempt", err)
	}
	if err := h.Cost.provision(ctx); err != nil {
		return err
	}
	for _, zone := range h.zones {
		if err := zone.provision(ctx); err != nil {
			return within(zone.label(), err)
		}
		if err := h.app.register(ctx, zone, !h.DisableMetrics); err != nil {
			return within(zone.label(), err)
		}
		if !zone.DryRun && zone.rules.base.MayHold() {
			h.holders++
		}
	}
	return nil
}

// mayReadAddress reports whether a matcher or role may ask Caddy for the client's address.
func (h *Handler) mayReadAddress() bool {
	sets := slices.Concat(h.MatchRaw, h.ExemptRaw, h.Cost.matchers())
	for _, zone := range h.zones {
		if zone.Role != nil {
			return true
		}
		sets = append(append(sets, zone.MatchRaw...), zone.Cost.matchers()...)
	}
	return routecheck.ConditionOf(sets).MayReadAddress()
}

// compile does all that needs no running Caddy, so the Caddyfile parser can too.
func (h *Handler) compile() error {
	if h.style = quota.Style(strings.ToLower(h.QuotaHeaders)); h.style == "" {
		h.style = quota.Standard
	}
	switch {
	case !slices.Contains(quota.Styles, h.style):
		return mistake("quota_headers", "must be one of %v, not %q", quota.Styles, h.QuotaHeaders)
	case !(h.Jitter >= 0 && h.Jitter <= 1):
		return mistake("jitter", "must be a fraction from 0 to 1, such as 0.1 for 10%%, not %v", h.Jitter)
	case len(h.Zones) == 0:
		return errors.New(`no zone: add one, or write "rate_limit <zone> <events> <window>"`)
	}
	if err := h.Cost.check(); err != nil {
		return err
	}

	h.zones = nil
	for _, name := range slices.Sorted(maps.Keys(h.Zones)) {
		zone := h.Zones[name]
		if zone == nil || strings.TrimSpace(name) == "" {
			return fmt.Errorf("zone %q needs a name and a limit", name)
		}
		if err := zone.compile(name, h); err != nil {
			return within(zone.label(), err)
		}
		h.zones = append(h.zones, zone)
	}
	return nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
	q, trail := newRequest(r, h.server, h.prefixes), trailOf(r)
	applies, err := h.appliesTo(w, &q)
	if !applies && err == nil {
		return next.ServeHTTP(w, r)
	}

	p := h.newPassage(w, &q, trail)
	defer p.end()
	if err == nil {
		err = p.decide()
	}
	switch {
	case err != nil:
		return p.reject(err)
	case p.unreadable != nil && !p.decision.Refused():
		return p.finish(p.reject(p.unreadable))
	case !p.decision.Admitted():
		return p.finish(p.refuse())
	case len(p.checks)+len(p.bodyClaims) == 0:
		return next.ServeHTTP(w, r)
	}
	return p.finish(p.serve(next))
}

// appliesTo runs the handler's own matchers and exemptions.
func (h *Handler) appliesTo(w http.ResponseWriter, q *request) (bool, error) {
	if h.readsAddress {
		if err := earlydata.Await(w, q.Request); err != nil {
			return false, err
		}
		q.shareClientIP()
	}
	if len(h.match) > 0 {
		if matches, err := q.readings().Any(h.match); !matches {
			return false, err
		}
	}
	if len(h.exempt) == 0 {
		return true, nil
	}
	exempt, err := q.readings().Every(h.exempt)
	return !exempt, err
}

func loadMatchers[T any](ctx caddy.Context, owner *T, field string) (sets caddyhttp.MatcherSets, err error) {
	loaded, err := ctx.LoadModule(owner, field)
	if err != nil {
		return nil, err
	}
	err = sets.FromInterface(loaded)
	return sets, err
}

var (
	_ caddy.Provisioner           = (*Handler)(nil)
	_ caddyhttp.MiddlewareHandler = (*Handler)(nil)
)
