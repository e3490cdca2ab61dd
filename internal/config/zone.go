package config

import (
	"cmp"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
)

const (
	longestWait = time.Hour
	maxDelays   = 100
)

// Zone is one limit, counted apart for each key. One without any option, {}, stands for
// the zone of its name that another handler defines.
type Zone struct {
	// The requests that the zone applies to, in any of their readings. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// Whom to count: text and placeholders, such as "{http.vars.client_ip}". Plain
	// text counts all clients together. Required.
	Key string `json:"key,omitempty"`

	// Further keys, tried in order if a placeholder of the one before has no value. The
	// last resort is the client IP, together with the values there are.
	FallbackKeys []string `json:"fallback_keys,omitempty"`

	// The units allowed in each window or, for "concurrency", the requests in flight.
	// From 1 to 10^13. With a meter it may be a time, a size or money. Required.
	MaxEvents Amount `json:"max_events,omitempty"`

	// A placeholder whose number replaces max_events and a role's limit. A client must not
	// be able to set it: take it from your authentication.
	MaxEventsFrom string `json:"max_events_from,omitempty"`

	// The time in which max_events are allowed: from 1ms to 366d, or "day", "week" or "month"
	// by the calendar. Required, except by "concurrency".
	Window Window `json:"window,omitzero"`

	// The IANA time zone of a calendar window. Default: "UTC".
	TimeZone string `json:"time_zone,omitempty"`

	// The first day of a calendar window: 1 to 31, a weekday, or a placeholder that a client
	// cannot set. Default: 1, or "monday".
	StartsOn Day `json:"starts_on,omitempty"`

	// How to count: "sliding_log", "sliding_counter", "fixed_window", "token_bucket",
	// "leaky_bucket" or "concurrency". Default: "sliding_log", or "fixed_window" for a calendar window.
	Algorithm string `json:"algorithm,omitempty"`

	// The units that a token bucket holds. Default: max_events.
	Burst Amount `json:"burst,omitempty"`

	// The longest that a request waits in a leaky bucket, or for a slot of "concurrency",
	// up to 1h. Default: 10s in a bucket, and no wait for a slot.
	MaxWait caddy.Duration `json:"max_wait,omitempty"`

	// Other limits than max_events, for the clients that have certain roles.
	Role *Roles `json:"role,omitempty"`

	// What requests cost in this zone. Default: the handler's costs.
	Cost *Costs `json:"cost,omitempty"`

	// Counts what requests turn out to cost, in place of their cost. Default: none.
	Meter *Meter `json:"meter,omitempty"`

	// Each of these waits, of up to 1h, admits one more request beyond max_events.
	Delay []caddy.Duration `json:"delay,omitempty"`

	// Only responses with these statuses, such as 401 or "4xx", stay counted. Default: all.
	CountStatus []Status `json:"count_status,omitempty"`

	// How long a key stays out once it has been refused, up to 366d. Default: no ban.
	Ban caddy.Duration `json:"ban,omitempty"`

	// The percentages of a key's limit at which to emit the event rate_limit_threshold,
	// once in each window.
	NotifyAt []Percent `json:"notify_at,omitempty"`

	// The leading bits of an IPv4 address that make one client. Default: 32.
	IPv4Prefix int `json:"ipv4_prefix,omitempty"`

	// The leading bits of an IPv6 address that make one client. Default: 64.
	IPv6Prefix int `json:"ipv6_prefix,omitempty"`

	// "memory" makes each node count the zone alone. Default: the app's store.
	Store string `json:"store,omitempty"`

	// Keeps this zone out of the quota headers.
	HideHeaders bool `json:"hide_headers,omitempty"`

	// Counts and logs, but never delays or refuses.
	DryRun bool `json:"dry_run,omitempty"`
}

// NamedAlgorithm is nil if the name is unknown.
func (z *Zone) NamedAlgorithm() *algorithms.Algorithm {
	usual := algorithms.SlidingLog
	if z.Window.Unit != "" {
		usual = algorithms.FixedWindow
	}
	return algorithms.Named(cmp.Or(z.Algorithm, usual.Name))
}

// EventsSource is nil if the limit comes from no placeholder.
func (z *Zone) EventsSource() (*key.Placeholder, error) {
	if z.MaxEventsFrom == "" {
		return nil, nil
	}
	return trustedPlaceholder(z.MaxEventsFrom, "limit", "X-Limit")
}

func (z *Zone) validate() error {
	algorithm := z.NamedAlgorithm()
	switch {
	case z.IPv4Prefix < 0 || z.IPv4Prefix > 32:
		return Mistake("ipv4_prefix", "must be from 1 to 32, not %d", z.IPv4Prefix)
	case z.IPv6Prefix < 0 || z.IPv6Prefix > 128:
		return Mistake("ipv6_prefix", "must be from 1 to 128, not %d", z.IPv6Prefix)
	case z.Store != "" && !isMemory(z.Store):
		return Mistake("store", "in a zone it can only be memory: move the URL to the global rate_limit option")
	case algorithm == nil:
		return Mistake("algorithm", "%q is unknown: write one of %s", z.Algorithm, algorithmsThatTake(""))
	}
	_, eventsErr := z.EventsSource()
	_, calendarErr := z.Calendar()
	return cmp.Or(
		z.checkOptionsOf(algorithm),
		Within("meter", z.Meter.validate(algorithm)),
		z.checkRanges(),
		Within("events", eventsErr),
		calendarErr,
		Within("role", z.Role.validate(algorithm, z.Meter.Unit())),
		z.Cost.validate(z.Meter.Unit()),
	)
}

// checkOptionsOf finds what the algorithm cannot use, and what it cannot do without.
func (z *Zone) checkOptionsOf(algorithm *algorithms.Algorithm) error {
	for _, option := range []struct {
		name  string
		isSet bool
	}{
		{"meter", z.Meter != nil},
		{"window", z.Window != Window{}},
		{"burst", z.Burst.IsSet()},
		{"max_wait", z.MaxWait != 0},
		{"delay", len(z.Delay) > 0},
		{"count_status", len(z.CountStatus) > 0},
		{"ban", z.Ban != 0},
		{"notify_at", len(z.NotifyAt) > 0},
	} {
		if option.isSet && !algorithm.Takes(option.name) {
			return Mistake(option.name, "%s cannot use it: remove it, or choose an algorithm that can (%s)", algorithm.Name, algorithmsThatTake(option.name))
		}
	}

	switch {
	case !z.MaxEvents.IsSet():
		return Mistake("events", "is required (max_events in JSON), and must be from 1 to %d", algorithms.MaxEvents)
	case algorithm.Takes("window") && z.Window == Window{}:
		return Mistake("window", "is required, and must be from 1ms to 366d, or day, week or month")
	case z.Window.Unit != "" && algorithm != algorithms.FixedWindow:
		return Mistake("algorithm", "a calendar window is a fixed window, so %s cannot count it: remove the algorithm, or write a duration such as 30d", algorithm.Name)
	case len(z.Delay) > 0 && z.Meter != nil:
		return Mistake("delay", "each wait admits one more unit, which means nothing under a meter: remove one of the two")
	case len(z.Delay) > maxDelays:
		return Mistake("delay", "takes at most %d waits", maxDelays)
	}
	return nil
}

// checkRanges passes over the options that are not set.
func (z *Zone) checkRanges() error {
	const least = caddy.Duration(time.Millisecond)
	err := cmp.Or(
		z.Meter.Unit().checkLimit("events", z.MaxEvents),
		z.Meter.Unit().checkLimit("burst", z.Burst),
		checkDuration("window", cmp.Or(z.Window.Span, least), algorithms.MaxWindow),
		checkDuration("max_wait", cmp.Or(z.MaxWait, least), longestWait),
		checkDuration("ban", cmp.Or(z.Ban, least), algorithms.MaxWindow),
	)
	for _, delay := range z.Delay {
		err = cmp.Or(err, checkDuration("delay", delay, longestWait))
	}
	return err
}

// algorithmsThatTake lists all of them for the empty option.
func algorithmsThatTake(option string) string {
	var names []string
	for _, algorithm := range algorithms.All {
		if option == "" || algorithm.Takes(option) {
			names = append(names, algorithm.Name)
		}
	}
	return strings.Join(names, ", ")
}
