package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request/address"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	maxReason, maxLabel = 200, 100
	longestEntry        = 10 * algorithms.MaxWindow
	maxFactor           = 1_000_000
)

// An entryRequest is a ban or an override as an operator gives it.
type entryRequest struct {
	Zone   string   `json:"zone,omitempty"`
	Values []string `json:"values,omitempty"`
	IP     string   `json:"ip,omitempty"`

	// Exactly one of these says what it does. The endpoint for bans sets Ban itself.
	Ban       bool           `json:"ban,omitempty"`
	Events    *config.Amount `json:"events,omitempty"`
	Times     *float64       `json:"times,omitempty"`
	Add       *config.Amount `json:"add,omitempty"`
	Unlimited bool           `json:"unlimited,omitempty"`

	For    string `json:"for,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// A draft is an entry that is not in force yet.
type draft struct {
	*entry.Entry
	// uses and checks are its zone's, and its keys'.
	uses   []*policy.Zone
	checks []store.Check
}

// draftOf checks all of a request, and changes nothing.
func (n *Node) draftOf(r entryRequest) (d draft, err error) {
	d.Entry = &entry.Entry{Reason: strings.TrimSpace(r.Reason)}
	if err := errors.Join(r.fillEffect(d.Entry), checkReason(d.Reason)); err != nil {
		return d, badRequest(err)
	}
	if err := r.fillEnd(d.Entry, n.Engine.Entries.Now()); err != nil {
		return d, badRequest(err)
	}
	switch {
	case r.IP == "" && r.Zone == "":
		return d, badRequest(errors.New("say whom it is for: give a zone and its key's values or, for a ban, --ip"))
	case r.IP != "" && (!r.Ban || r.Zone != "" || len(r.Values) > 0):
		return d, badRequest(errors.New("--ip is for a ban in all zones: give it without a zone, or give the address as a zone's value"))
	case r.IP != "":
		d.Range, err = parseRange(r.IP)
		return d, badRequest(err)
	}
	err = n.fillKey(&d, r)
	return d, err
}

// fillKey takes a request that names a zone and a key's values.
func (n *Node) fillKey(d *draft, r entryRequest) error {
	if _, notRange := parseRange(r.Zone); notRange == nil && n.Zones.Uses(r.Zone) == nil {
		return badRequest(errors.New("the first argument is a zone: to keep an address out of all zones, use ban --ip"))
	}
	c, err := n.candidatesFor(keyQuery{Zone: r.Zone, Values: r.Values})
	if err != nil {
		return err
	}
	if err := r.fillUnits(d.Entry, c.uses[0].Unit); err != nil {
		return badRequest(err)
	}
	// A mask that is pasted back would seem to work, since the answer is masked too.
	isSeen := func(check store.Check) bool { return n.lastLimitOf(check) != nil }
	if strings.Contains(strings.Join(r.Values, ""), key.Ellipsis) && !slices.ContainsFunc(c.checks, isSeen) {
		return badRequest(errors.New(`the value is masked: give it whole, as "caddy rate-limit top --reveal" shows it`))
	}
	d.uses, d.checks, d.Zone = c.uses, c.checks, c.uses[0].Name
	d.Label = fmt.Sprintf("%.*s", maxLabel, c.names[0].Masked())
	for _, name := range c.names {
		d.Subjects = append(d.Subjects, name.Subject())
	}
	return nil
}

func checkReason(reason string) error {
	if utf8.RuneCountInString(reason) > maxReason {
		return fmt.Errorf("the reason is too long: keep it to %d characters", maxReason)
	}
	return nil
}

func (r entryRequest) fillEffect(e *entry.Entry) error {
	given := slices.DeleteFunc([]bool{r.Ban, r.Events != nil, r.Times != nil, r.Add != nil, r.Unlimited}, func(isGiven bool) bool { return !isGiven })
	switch {
	case len(given) != 1 && r.Ban:
		return errors.New("a ban takes no limit: leave that out, or make it an override")
	case len(given) != 1:
		return errors.New("give exactly one of --events, --times, --add and --unlimited")
	case r.Ban:
		e.Kind = entry.Ban
	case r.Unlimited:
		e.Kind = entry.Unlimited
	case r.Times != nil:
		e.Kind, e.Factor = entry.Times, *r.Times
		if e.Factor <= 0 || e.Factor > maxFactor {
			return fmt.Errorf("--times must be above 0 and at most %d, such as 5 or 0.5; to keep a client out, use ban", maxFactor)
		}
	case r.Add != nil:
		e.Kind = entry.Add
	default:
		e.Kind = entry.Events
	}
	return nil
}

func (r entryRequest) fillUnits(e *entry.Entry, unit config.Unit) (err error) {
	if amount := cmp.Or(r.Events, r.Add); amount != nil {
		if e.Units, err = unit.ParseFrom(1, *amount); err != nil {
			return fmt.Errorf("--%s %w; to keep a client out, use ban", e.Kind, err)
		}
	}
	return nil
}

func (r entryRequest) fillEnd(e *entry.Entry, now algorithms.Micros) error {
	if r.For == "" && r.Ban {
		return errors.New("a ban needs --for, such as --for 1h")
	} else if r.For == "" {
		return nil
	}
	span, err := config.ParseDuration(strings.TrimSpace(r.For))
	if err == nil && time.Duration(span) > longestEntry {
		err = fmt.Errorf("must be at most %s", config.FormatDuration(longestEntry, 24*time.Hour))
	}
	e.Until = now + algorithms.MicrosOf(time.Duration(span))
	return config.Within("--for", err)
}

// parseRange takes an IPv6 address for its /64, as zones do.
func parseRange(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	if ip := address.Unwrap(address.Parse(text)); ip.IsValid() {
		return ip.Prefix(min(64, ip.BitLen()))
	}
	network, err := netip.ParsePrefix(text)
	if network.Addr().Is4In6() && network.Bits() >= 96 {
		network = netip.PrefixFrom(network.Addr().Unmap(), network.Bits()-96)
	}
	switch {
	case err != nil:
		return network, fmt.Errorf("%.64q is no address or range: write one such as 203.0.113.7, 203.0.113.0/24 or 2001:db8::/48", text)
	case network.Bits() == 0:
		return network, fmt.Errorf("%s would keep everybody out: give a smaller range", network)
	}
	return network.Masked(), nil
}

// endCredits makes a credit that has no end of its own end with its calendar window.
func (n *Node) endCredits(drafts []draft) {
	credits := slices.DeleteFunc(slices.Clone(drafts), func(d draft) bool {
		endsWithWindow := d.Kind == entry.Add && d.Until == 0 && d.uses[0].Limit.Calendar != nil
		return !endsWithWindow
	})
	var checks []store.Check
	for _, d := range credits {
		checks = append(checks, d.checks...)
	}
	now, results := n.Engine.Entries.Now(), n.peek(checks)
	for _, d := range credits {
		limit, running := d.uses[0].Limit, slices.MaxFunc(results[:len(d.checks)], byUsage)
		results = results[len(d.checks):]
		switch {
		case running.Used > 0:
			d.Until = limit.NearestEdge(now + running.Reset)
		case slices.ContainsFunc(d.uses, func(z *policy.Zone) bool { return z.DaySource != nil }):
			// Only the client's requests will tell on which day its window ends.
			d.Until, d.WithWindow = now+limit.Window+algorithms.Day.Usual(), true
		default:
			_, d.Until = limit.WindowAt(now)
		}
	}
}
