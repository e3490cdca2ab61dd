package sluice

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/quota"
)

const (
	defaultMaxWait = 10 * time.Second
	maxHold        = time.Hour
	maxDelays      = 100
)

// rules are the part of a zone that must be the same wherever its name is used.
type rules struct {
	base       *tier
	roles      map[string]*tier // by lower-case name; nil for unlimited
	statuses   []Status
	local, dry bool
}

// A tier is a zone's limit for one role.
type tier struct {
	algorithms.Limit
	policy *quota.Policy
}

func (r *rules) equal(other *rules) bool { return reflect.DeepEqual(r, other) }

// fits reports whether any client could pay cost.
func (r *rules) fits(cost int64) bool {
	for _, t := range r.roles {
		if t == nil || t.Fits(cost) {
			return true
		}
	}
	return r.base.Fits(cost) || r.base.Algorithm.Leased
}

func (z *Zone) compileRules() (r *rules, err error) {
	algorithm := algorithms.Named(cmp.Or(z.Algorithm, algorithms.SlidingLog.Name))
	if algorithm == nil {
		return nil, mistake("algorithm", "%q is unknown: write one of %s", z.Algorithm, algorithmsThatTake(""))
	}
	if err := z.checkOptions(algorithm); err != nil {
		return nil, err
	}

	limit := algorithms.Limit{
		Algorithm: algorithm, Events: z.MaxEvents, Window: algorithms.MicrosOf(time.Duration(z.Window)),
		Ban: algorithms.MicrosOf(time.Duration(z.Ban)), Provisional: len(z.CountStatus) > 0,
	}
	if algorithm.Takes("burst") {
		limit.Burst = cmp.Or(z.Burst, z.MaxEvents)
	}
	if algorithm.Takes("max_wait") {
		limit.MaxWait = algorithms.MicrosOf(cmp.Or(time.Duration(z.MaxWait), defaultMaxWait))
	}
	for _, delay := range z.Delay {
		limit.Delays = append(limit.Delays, algorithms.MicrosOf(time.Duration(delay)))
	}

	r = &rules{statuses: slices.Sorted(slices.Values(z.CountStatus)), local: z.Store != "", dry: z.DryRun}
	if r.base, err = z.newTier(limit); err != nil {
		return nil, err
	}
	r.roles, err = z.compileRoles(limit)
	return r, within("role", err)
}

func (z *Zone) newTier(limit algorithms.Limit) (*tier, error) {
	if limit.Period() > algorithms.MicrosOf(algorithms.MaxRefill) {
		return nil, mistake("burst", "%d would take over 50 years to refill: lower it, or raise events", limit.Burst)
	}
	return &tier{Limit: limit, policy: quota.NewPolicy(z.name, &limit)}, nil
}

func (z *Zone) checkOptions(algorithm *algorithms.Algorithm) error {
	for _, option := range []struct {
		name string
		set  bool
	}{
		{"window", z.Window != 0},
		{"burst", z.Burst != 0},
		{"max_wait", z.MaxWait != 0},
		{"delay", len(z.Delay) > 0},
		{"count_status", len(z.CountStatus) > 0},
		{"ban", z.Ban != 0},
	} {
		if option.set && !algorithm.Takes(option.name) {
			return mistake(option.name, "%s cannot use it: remove it, or choose an algorithm that can (%s)", algorithm.Name, algorithmsThatTake(option.name))
		}
	}

	switch {
	case z.MaxEvents == 0:
		return mistake("events", "is required (max_events in JSON), and must be from 1 to %d", algorithms.MaxEvents)
	case algorithm.Takes("window") && z.Window == 0:
		return mistake("window", "is required, and must be from 1ms to 366d")
	case len(z.Delay) > maxDelays:
		return mistake("delay", "takes at most %d waits", maxDelays)
	}
	return z.checkRanges()
}

// checkRanges passes over the options that are not set.
func (z *Zone) checkRanges() error {
	const least = caddy.Duration(time.Millisecond)
	err := cmp.Or(
		checkCount("events", z.MaxEvents, 1),
		checkCount("burst", cmp.Or(z.Burst, 1), 1),
		checkDuration("window", cmp.Or(z.Window, least), algorithms.MaxWindow),
		checkDuration("max_wait", cmp.Or(z.MaxWait, least), maxHold),
		checkDuration("ban", cmp.Or(z.Ban, least), algorithms.MaxWindow),
	)
	for _, delay := range z.Delay {
		err = cmp.Or(err, checkDuration("delay", delay, maxHold))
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
