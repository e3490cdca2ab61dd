package replay

import (
	"slices"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/llm"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/store"
)

// A trial takes one logged request after another through the sandbox, and tallies what becomes of each.
type trial struct {
	logged
	visit        *sandbox.Visit
	job          func()
	headerValues []string

	// isDemandOnly is set while a request that a limit has stopped goes through again, with no limit
	// deciding. The zones behind that limit would get it once the limit is raised.
	isDemandOnly bool
	counted      []*tally
	asked        []asked
	// A request counts once in the notes, however often it comes to a gate.
	wasTurnedAway, wasRedirectedPast bool
}

type asked struct {
	key  store.Key
	cost int64
}

func newTrial() *trial {
	t := new(trial)
	t.visit, t.job = sandbox.NewVisit(t), t.run
	return t
}

func (t *trial) run() {
	t.isDemandOnly, t.counted, t.asked = false, t.counted[:0], t.asked[:0]
	t.wasTurnedAway, t.wasRedirectedPast = false, false
	t.serve()
	if t.visit.RefusedBy != nil {
		t.refused++
	} else if t.visit.Held > 0 {
		t.delayed++
	}
	if t.visit.IsStopped && t.box.Handlers > 1 {
		t.isDemandOnly = true
		t.serve()
	}
	if t.wasTurnedAway {
		t.turnedAway++
	}
	if t.wasRedirectedPast {
		t.redirectedPast++
	}
	t.idle = append(t.idle, t)
}

func (t *trial) serve() {
	t.headerValues = t.fill(t.visit.Request, t.headerValues[:0])
	t.visit.Serve(t.site)
}

// isFirstIn reports whether the request has yet to be counted in a zone, and then takes it for counted.
func (t *trial) isFirstIn(zone *tally) bool {
	if slices.Contains(t.counted, zone) {
		return false
	}
	t.counted = append(t.counted, zone)
	return true
}

// RoutedWithout implements sandbox.Trial.
func (t *trial) RoutedWithout(lack sandbox.Lack) { t.routedWithout[lack]++ }

// NotJudged implements sandbox.Trial.
func (t *trial) NotJudged(use *sandbox.Zone, lack sandbox.Lack) {
	if zone := t.byUse[use.Use]; t.isFirstIn(zone) {
		zone.lacks[lack]++
	}
}

// Spared implements sandbox.Trial.
func (*trial) Spared(*sandbox.Zone, policy.Reason) {}

// Asks implements sandbox.Trial.
func (t *trial) Asks(claim sandbox.Claim) bool {
	zone := t.byUse[claim.Zone.Use]
	if t.isFirstIn(zone) {
		zone.requests++
		zone.hasHadKey = zone.hasHadKey || claim.Name.IsBy(claim.Zone.Keys.Templates[0])
	}
	// A request pays each key once. Where no limit decides, the policy cannot know what it has paid.
	for _, earlier := range t.asked {
		if t.isDemandOnly && earlier.key == claim.Key {
			claim.Cost -= earlier.cost
		}
	}
	if claim.Cost > 0 {
		t.asked = append(t.asked, asked{claim.Key, claim.Cost})
		t.spend(zone, &claim)
	}
	return !t.isDemandOnly
}

// spend adds the request to its client's load, as it would be if it passed at once.
func (t *trial) spend(zone *tally, claim *sandbox.Claim) {
	r, ledger := t.replay, &zone.clients
	client := ledger.Ask(zone.groupOf(claim), &claim.Check, r.now())
	atStart, atEnd := claim.Cost, int64(0)
	switch {
	case !zone.Counts(t.status):
		return
	case zone.Limit.Reserves == algorithms.Slot:
		atEnd = -1
	case zone.Limit.Metered:
		amount := t.amountIn(zone, claim.Cost)
		atStart, atEnd = min(amount, claim.Cost), max(0, amount-claim.Cost)
	}
	ticket := ledger.Spend(client, r.now(), atStart, 0)
	if atEnd == 0 {
		return
	}
	if zone.Unit == config.Bytes {
		ticket = 0 // they may be charged as they flow, and the later date is the safe one
	}
	client.Keep()
	r.box.Clock.At(r.box.Clock.Now().Add(t.took()), func() {
		ledger.Spend(client, r.now(), atEnd, ticket)
		client.Release()
	})
}

// amountIn is what a zone's meter would make of the line.
func (l *logged) amountIn(zone *tally, reserved int64) int64 {
	switch zone.Unit {
	case config.Milliseconds:
		return int64((l.took() + time.Millisecond - 1) / time.Millisecond)
	case config.Bytes:
		return l.line.Size
	}
	value, _ := valueIn(l.ResponseHeaders, zone.Meter.Header)
	if amount, ok := llm.ParseCount(value); ok {
		return amount
	}
	return reserved
}

// Unreadable implements sandbox.Trial.
func (t *trial) Unreadable(use *sandbox.Zone, _ *rejection.Error) {
	if zone := t.byUse[use.Use]; t.isFirstIn(zone) {
		zone.requests++
		zone.invalid++
	}
}

// Decided implements sandbox.Trial.
func (t *trial) Decided(use *sandbox.Zone, answer decide.Answer, effect decide.Effect) {
	zone := t.byUse[use.Use]
	isRefused := effect == decide.Refused || effect == decide.DryRunRefused
	switch {
	case effect == decide.Allowed:
		return
	case isRefused:
		zone.refused++
	default:
		zone.delayed++
	}
	zone.clients.Hit(answer.Result.Key, func() string { return t.nameOf(answer) }, isRefused)
}

func (t *trial) nameOf(answer decide.Answer) string {
	name := answer.Name.Masked()
	if t.options.Reveal {
		name = answer.Name.Short().String()
	}
	if t.isByName {
		name = strings.Replace(name, addressFor(t.Peer).String()+"/64", t.Peer, 1)
	}
	return name
}
