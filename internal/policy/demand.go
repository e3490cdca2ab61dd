package policy

import (
	"errors"
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/llm"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/store"
)

// Payments are those that a request has made in other handlers.
type Payments interface {
	// Paid is what it has reserved on a key. A request pays each key once.
	Paid(store.Key) int64
	// WouldHaveStopped reports whether the dry run of that name has already found the
	// request out. Enforced, it would not have been asked again.
	WouldHaveStopped(zone string) bool
}

// A Demand is what one request owes the zones of one policy.
type Demand struct {
	Policy  *Policy
	Request *request.Request
	// Checks has one for each key in each zone, and Origins says where each comes from.
	Checks  []store.Check
	Origins []Origin
	// Invalid lists the zones in which the request has no readable key.
	Invalid []Invalid
	// Bans are those that operators have made. The request has no check for such a key.
	Bans    []Ban
	Ignored []Ignored
	// Prompt is what the request asks of a model. It is set if any zone meters that.
	Prompt *llm.Request
	// AsksUsage is set if the checks are only to be looked at.
	AsksUsage bool
	// Err is set if a matcher failed, or the client's address is not proven. The rest is
	// then incomplete.
	Err error

	payments     Payments
	reader       key.Reader
	names        key.Names
	awaitingBody []claim
	// skipsPrompt is set once only dry runs have wanted a body that is slow.
	skipsPrompt bool
	// The handler's cost rules run once, however many zones use them.
	pricedBy *Costs
	price    int64
}

// An Origin is the zone behind a check.
type Origin struct {
	Zone *Zone
	// Name is the client's. It is zero for the ban of an address.
	Name key.Name
}

// Invalid is why a request has no key in a zone.
type Invalid struct {
	Zone  *Zone
	Cause *rejection.Error
}

// A claim is what a zone asks of each key that a request turns out to have.
type claim struct {
	zone  *Zone
	terms entry.Terms
	cost  int64
}

// Identify works out what a request owes. It returns nil if that is nothing. It reads no
// body: the zones that need one are set aside for ReadBody.
func (p *Policy) Identify(r *request.Request, payments Payments) *Demand {
	applies, asksUsage, err := p.appliesTo(r)
	if !applies && err == nil {
		return nil
	}
	d := newDemand(p, r, payments)
	if d.Err = err; err != nil || p.entries.BansAddresses() && d.checkAddress() {
		return d
	}
	if asksUsage {
		d.addUsage()
		return d
	}
	for i := 0; i < len(p.Zones) && d.Err == nil; i++ {
		d.addZone(p.Zones[i])
	}
	if d.Err == nil && len(d.Checks)+len(d.Invalid)+len(d.awaitingBody)+len(d.Bans)+len(d.Ignored) == 0 {
		d.recycle()
		return nil
	}
	return d
}

func newDemand(p *Policy, r *request.Request, payments Payments) *Demand {
	d := demands.Get().(*Demand)
	d.Policy, d.Request, d.payments, d.reader.Request = p, r, payments, r
	return d
}

var demands = sync.Pool{New: func() any { return new(Demand) }}

// Recycle lets other requests have the memory of the demand, and of its request.
func (d *Demand) Recycle() {
	d.Request.Recycle()
	d.recycle()
}

func (d *Demand) recycle() {
	d.names.Reset()
	checks, origins, names := d.Checks[:0], d.Origins[:0], d.names
	*d = Demand{}
	d.Checks, d.Origins, d.names = checks, origins, names
	demands.Put(d)
}

// addZone never lets a dry run fail the request.
func (d *Demand) addZone(zone *Zone) {
	c, err := d.claimOf(zone)
	switch {
	case err != nil && !zone.DryRun:
		d.Err = err
	case c.zone != nil:
		d.addChecks(c)
	}
}

// claimOf returns a claim without a zone if the request owes the zone nothing.
func (d *Demand) claimOf(zone *Zone) (claim, error) {
	if matches, err := matches(d.Request, zone.match); !matches {
		d.Policy.spare(d.Request, ZoneDoesNotMatch, zone)
		return claim{}, err
	}
	if zone.Costs != d.pricedBy {
		price, err := zone.Costs.ofRequest(d.Request)
		if err != nil {
			return claim{}, err
		}
		d.pricedBy, d.price = zone.Costs, price
	}
	if d.price == 0 {
		d.Policy.spare(d.Request, CostsNothing, zone)
		return claim{}, nil
	}
	if witness := d.Policy.Witness; witness != nil && !witness.Knows(d.Request, zone) {
		return claim{}, nil
	}
	if err := d.Request.ProveAddress(); err != nil {
		return claim{}, err
	}
	return claim{zone: zone, terms: d.termsIn(zone), cost: zone.unitsFor(d.price)}, nil
}

// addChecks adds one for each key that the request has in the claim's zone, or notes
// why it has none.
func (d *Demand) addChecks(c claim) {
	hasEntries := c.zone.entries.Any()
	if c.terms.Unlimited && !hasEntries {
		d.Policy.spare(d.Request, Unlimited, c.zone)
		return
	}
	if c.zone.DryRun && d.payments.WouldHaveStopped(c.zone.Name) {
		d.Policy.spare(d.Request, PaidAlready, c.zone)
		return
	}
	if c.zone.Unit.IsLLM() && !d.AsksUsage {
		if err := d.readPrompt(c.zone); err != nil {
			d.setAside(c, err)
			return
		}
	}
	identity, err := d.reader.Identify(c.zone.Keys)
	if err != nil {
		d.setAside(c, err)
		return
	}
	for n := range identity.Len() {
		terms := c.terms
		if hasEntries {
			terms = d.applyEntries(identity.Subject(n), terms)
		}
		if terms.Unlimited && terms.Ban == 0 {
			continue
		}
		origin, check := Origin{c.zone, d.names.Add(identity, n)}, store.Check{Zone: &c.zone.Zone, Key: identity.Key(n), Limit: terms.Limit, Cost: c.cost}
		if terms.Ban > 0 {
			d.Bans = append(d.Bans, Ban{origin, check, terms.Ban})
		}
		if d.AsksUsage || terms.Ban == 0 && d.owes(origin, &check) {
			d.Checks, d.Origins = append(d.Checks, check), append(d.Origins, origin)
		}
	}
}

// owes sets a check's cost to what it has to reserve, and reports whether that is anything.
func (d *Demand) owes(origin Origin, check *store.Check) bool {
	paid := d.payments.Paid(check.Key)
	switch {
	case !check.Limit.Metered:
		check.Cost -= paid
	case paid > 0:
		check.Cost = 0 // the earlier handler's meter will charge all
	default:
		check.Cost = d.toReserve(origin.Zone, check)
	}
	switch {
	case check.Cost > 0:
		return d.Policy.Witness == nil || d.Policy.Witness.Asks(d.Request, origin, *check)
	case paid > 0:
		d.Policy.spare(d.Request, PaidAlready, origin.Zone)
	default:
		d.Policy.spare(d.Request, CostsNothing, origin.Zone)
	}
	return false
}

// setAside lets an unlimited client do without a key, as it does in a zone without entries.
func (d *Demand) setAside(c claim, noKey error) {
	switch cause, isInvalid := errors.AsType[*rejection.Error](noKey); {
	case !isInvalid:
		d.awaitingBody = append(d.awaitingBody, c)
	case !c.terms.Unlimited:
		d.Invalid = append(d.Invalid, Invalid{c.zone, cause})
	}
}

// Unreadable returns why the request has no key in some enforced zone, or nil.
func (d *Demand) Unreadable() *rejection.Error {
	if i := slices.IndexFunc(d.Invalid, func(in Invalid) bool { return !in.Zone.DryRun }); i >= 0 {
		return d.Invalid[i].Cause
	}
	return nil
}
