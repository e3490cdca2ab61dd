package policy

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/store"
)

const defaultMaxWait = caddy.Duration(10 * time.Second)

// A Budget is the part of a zone that must be the same wherever its name is used.
type Budget struct {
	store.Zone
	// Limit is that of a client without a listed role.
	Limit *algorithms.Limit
	// Roles has the limits by config.RoleName. That of an unlimited role is nil.
	Roles    map[string]*algorithms.Limit
	statuses []config.Status
	// Unit is what the limits count, and Meter has the rest of what measures that.
	Unit  config.Unit
	Meter Meter

	// NotifyAt is sorted. Notices is the zone that counts those notices, under NoticeLimit.
	NotifyAt    []config.Percent
	Notices     store.Zone
	NoticeLimit *algorithms.Limit
}

// durableFrom is the shortest count or ban that is worth keeping over a restart.
const durableFrom = 3600 * algorithms.Second

// IsDurable reports whether a restart should keep the counts, where they are in memory.
func (b *Budget) IsDurable() bool {
	return max(b.Limit.Window, b.Limit.Period(), b.Limit.Ban) >= durableFrom
}

// noticeLimitOf allows one notice in each window of a limit.
func noticeLimitOf(l *algorithms.Limit) *algorithms.Limit {
	notice := &algorithms.Limit{Algorithm: algorithms.SlidingLog, Events: 1, Window: min(max(l.Window, l.Period()), algorithms.MicrosOf(algorithms.MaxWindow))}
	if l.Calendar != nil {
		notice.Window += algorithms.Day.Usual() // each of its windows has a key, which only has to outlast it
	} else if l.Algorithm == algorithms.FixedWindow {
		notice.Algorithm = l.Algorithm
	}
	return notice
}

func compileBudget(name string, z *config.Zone) (*Budget, error) {
	calendar, err := z.Calendar()
	if err != nil {
		return nil, err
	}
	b := &Budget{
		Zone:  store.Zone{Name: name, DryRun: z.DryRun, PerNode: z.Store != ""},
		Limit: limitOf(z, calendar), statuses: slices.Sorted(slices.Values(z.CountStatus)),
		NotifyAt: slices.Compact(slices.Sorted(slices.Values(z.NotifyAt))),
	}
	b.Unit, b.Meter = z.Meter.Unit(), compileMeter(z.Meter)
	if len(b.NotifyAt) > 0 {
		b.Notices, b.NoticeLimit = store.Zone{Name: name + "\x00notices", PerNode: b.PerNode}, noticeLimitOf(b.Limit)
	}
	if err := checkRefill(b.Limit); err != nil || z.Role == nil {
		return b, err
	}
	b.Roles = map[string]*algorithms.Limit{}
	for _, role := range slices.Sorted(maps.Keys(z.Role.Limits)) {
		limit := limitOfRole(b.Limit, z.Role.Limits[role], b.Unit)
		if err := checkRefill(limit); err != nil {
			return nil, config.Within("role", config.Within(role, err))
		}
		b.Roles[config.RoleName(role)] = limit
	}
	return b, nil
}

func micros(d caddy.Duration) algorithms.Micros { return algorithms.MicrosOf(time.Duration(d)) }

func limitOf(z *config.Zone, calendar *algorithms.Calendar) *algorithms.Limit {
	algorithm, unit := z.NamedAlgorithm(), z.Meter.Unit()
	l := &algorithms.Limit{Algorithm: algorithm, Events: unit.Of(z.MaxEvents), Window: micros(z.Window.Span), Ban: micros(z.Ban), Reserves: algorithm.Reserves}
	if calendar != nil {
		l.Calendar, l.Window = calendar, calendar.Unit.Usual()
	}
	// A leaky bucket paces what it meters, so it has nothing to settle.
	l.Metered = z.Meter != nil
	if len(z.CountStatus) > 0 || l.Metered && !algorithm.Queues {
		l.Reserves = algorithms.Pending
	}
	if algorithm.Takes("burst") {
		l.Burst = cmp.Or(unit.Of(z.Burst), l.Events)
	}
	if l.MaxWait = micros(z.MaxWait); algorithm.Queues {
		l.MaxWait = micros(cmp.Or(z.MaxWait, defaultMaxWait))
	}
	for _, delay := range z.Delay {
		l.Delays = append(l.Delays, micros(delay))
	}
	return l
}

func limitOfRole(base *algorithms.Limit, role config.RoleLimit, unit config.Unit) *algorithms.Limit {
	if role.Unlimited {
		return nil
	}
	l := *base.WithEvents(unit.Of(role.Events))
	l.Burst = cmp.Or(unit.Of(role.Burst), l.Burst)
	return &l
}

func checkRefill(l *algorithms.Limit) error {
	if l != nil && l.Period() > algorithms.MicrosOf(algorithms.MaxRefill) {
		return config.Mistake("burst", "%d would take over 50 years to refill: lower it, or raise events", l.Burst)
	}
	return nil
}

// TermsFor has the limit of RoleAmong.
func (b *Budget) TermsFor(roles string) entry.Terms {
	name, listed := b.RoleAmong(roles)
	if limit := b.Roles[name]; listed && limit != nil {
		return entry.Terms{Limit: limit}
	}
	return entry.Terms{Limit: b.Limit, Unlimited: listed}
}

// RoleAmong returns the one of some roles that has the highest limit, or no limit at all. Commas
// separate them. Where there is none, spaces do, unless the words together are a role's name.
func (b *Budget) RoleAmong(roles string) (best string, found bool) {
	var highest *algorithms.Limit
	consider := func(role string) (listed bool) {
		name := config.RoleName(role)
		l, listed := b.Roles[name]
		if listed && (!found || isHigher(l, highest)) {
			best, highest, found = name, l, true
		}
		return listed
	}
	hasCommas := strings.Contains(roles, ",")
	for item := range strings.SplitSeq(roles, ",") {
		// An array comes as ["a","b"] from JSON, and as [a b] from Go.
		bare := strings.Trim(item, ` []"`)
		if consider(item) || consider(bare) || hasCommas {
			continue
		}
		for word := range strings.FieldsSeq(bare) {
			consider(word)
		}
	}
	return best, found
}

// isHigher takes nil for no limit.
func isHigher(a, b *algorithms.Limit) bool {
	return b != nil && (a == nil || cmp.Or(cmp.Compare(a.Events, b.Events), cmp.Compare(a.Burst, b.Burst)) > 0)
}

// Fits reports whether any client could pay cost.
func (b *Budget) Fits(cost int64) bool {
	for _, l := range b.Roles {
		if l == nil || l.Fits(cost) {
			return true
		}
	}
	return b.Limit.Fits(b.unitsFor(cost))
}

// unitsFor is what a request of some cost takes from the budget. It takes one slot, whatever it costs.
func (b *Budget) unitsFor(cost int64) int64 {
	if b.Limit.Reserves == algorithms.Slot {
		return min(cost, 1)
	}
	return cost
}

// CountsByStatus reports whether the zone has count_status.
func (b *Budget) CountsByStatus() bool { return len(b.statuses) > 0 }

// CountedStatus is some status that counts.
func (b *Budget) CountedStatus() int {
	if b.Counts(http.StatusOK) {
		return http.StatusOK
	} else if first := int(b.statuses[0]); first >= http.StatusContinue {
		return first
	}
	return 100 * int(b.statuses[0])
}

// Counts reports whether a response with this status costs anything.
func (b *Budget) Counts(status int) bool {
	return !b.CountsByStatus() || slices.ContainsFunc(b.statuses, func(s config.Status) bool { return caddyhttp.StatusCodeMatches(status, int(s)) })
}
