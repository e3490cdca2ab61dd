package sluice

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/key/fold"
	"github.com/caddysluice/caddy-sluice/internal/metrics"
	"github.com/caddysluice/caddy-sluice/internal/request/reading"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// Zone is one limit, counted apart for each key.
type Zone struct {
	// The requests that the zone applies to. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// Whom to count: text and placeholders. Required.
	Key string `json:"key,omitempty"`

	// Tried in order if a placeholder of Key has no value. The last resort is
	// the client IP, together with the values there are.
	FallbackKeys []string `json:"fallback_keys,omitempty"`

	// The units allowed in each window, or the requests in flight. Required.
	MaxEvents int64 `json:"max_events,omitempty"`

	// From 1ms to 366d. Required, except by "concurrency".
	Window caddy.Duration `json:"window,omitempty"`

	// "sliding_log", "sliding_counter", "fixed_window", "token_bucket",
	// "leaky_bucket" or "concurrency". Default: "sliding_log".
	Algorithm string `json:"algorithm,omitempty"`

	// The size of a token bucket. Default: MaxEvents.
	Burst int64 `json:"burst,omitempty"`

	// The longest that a leaky bucket holds a request. Default: 10s.
	MaxWait caddy.Duration `json:"max_wait,omitempty"`

	// Other limits, for some roles.
	Role *Roles `json:"role,omitempty"`

	// Replaces the handler's costs.
	Cost *Costs `json:"cost,omitempty"`

	// Each admits one more request beyond MaxEvents, after that wait.
	Delay []caddy.Duration `json:"delay,omitempty"`

	// Only responses with these statuses stay charged. Default: all.
	CountStatus []Status `json:"count_status,omitempty"`

	// How long a key stays out once it has been refused.
	Ban caddy.Duration `json:"ban,omitempty"`

	// The leading bits of an address that make one client. Defaults: 32 and 64.
	IPv4Prefix int `json:"ipv4_prefix,omitempty"`
	IPv6Prefix int `json:"ipv6_prefix,omitempty"`

	// "memory" counts in this process, even if the app has Redis.
	Store string `json:"store,omitempty"`

	// Keeps this zone out of the quota headers.
	HideHeaders bool `json:"hide_headers,omitempty"`

	// Counts and logs, but never delays or refuses.
	DryRun bool `json:"dry_run,omitempty"`

	name      string
	rules     *rules
	templates []*template // the last is the client IP
	costs     *Costs
	match     caddyhttp.MatcherSets
	tally     *metrics.Tally
	sampler   *logSampler
}

func (z *Zone) label() string { return "zone " + z.name }

func (z *Zone) compile(name string, h *Handler) (err error) {
	z.name, z.costs = name, cmp.Or(z.Cost, h.Cost)
	switch {
	case z.IPv4Prefix < 0 || z.IPv4Prefix > 32:
		return mistake("ipv4_prefix", "must be from 1 to 32, not %d", z.IPv4Prefix)
	case z.IPv6Prefix < 0 || z.IPv6Prefix > 128:
		return mistake("ipv6_prefix", "must be from 1 to 128, not %d", z.IPv6Prefix)
	case z.Store != "" && !isMemory(z.Store):
		return mistake("store", "in a zone it can only be memory: move the URL to the global rate_limit option")
	}
	if z.rules, err = z.compileRules(); err != nil {
		return err
	}
	if z.templates, err = z.compileTemplates(); err != nil {
		return within("key", err)
	}
	return z.Cost.check()
}

// placeIn narrows the place of the zone's handler to what the zone applies to.
func (z *Zone) placeIn(h *Handler, place routecheck.Place) routecheck.Place {
	return place.When(routecheck.ConditionOf(h.MatchRaw)).When(routecheck.ConditionOf(z.MatchRaw)).Unless(routecheck.ConditionOf(h.ExemptRaw))
}

func (z *Zone) provision(ctx caddy.Context) (err error) {
	z.tally, z.sampler = process().counters.Zone(z.name), newLogSampler()
	for _, t := range z.templates {
		if slices.ContainsFunc(t.placeholders, func(p *placeholder) bool { return p.folds }) {
			prepareFolding()
		}
	}
	z.MatchRaw = reading.Widen(z.MatchRaw)
	if z.match, err = loadMatchers(ctx, z, "MatchRaw"); err != nil {
		return within("match", err)
	}
	return z.Cost.provision(ctx)
}

var prepareFolding = sync.OnceFunc(func() { go fold.Prepare() })

// counts reports whether a response with this status stays charged.
func (z *Zone) counts(status int) bool {
	return slices.ContainsFunc(z.CountStatus, func(s Status) bool { return caddyhttp.StatusCodeMatches(status, int(s)) })
}

// Status is a status code, or the first digit of a class. In JSON it is 401 or "4xx".
type Status int

func parseStatus(text string) (Status, error) {
	digits, class := strings.CutSuffix(strings.ToLower(text), "xx")
	n, err := strconv.Atoi(digits)
	if err != nil || class && (n < 1 || n > 5) || !class && (n < 100 || n > 599) {
		return 0, fmt.Errorf("%q is no status: write a code such as 401, or a class such as 4xx", text)
	}
	return Status(n), nil
}

// MarshalJSON implements json.Marshaler.
func (s Status) MarshalJSON() ([]byte, error) {
	if s < 100 {
		return fmt.Appendf(nil, `"%dxx"`, s), nil
	}
	return strconv.AppendInt(nil, int64(s), 10), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Status) UnmarshalJSON(text []byte) (err error) {
	*s, err = parseStatus(strings.Trim(string(text), `"`))
	return within("count_status", err)
}
