package lease_test

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func metered(algorithm *algorithms.Algorithm, cost int64) store.Check {
	return storetest.Check("key", storetest.Metered(algorithm, 100, time.Hour), cost)
}

func TestAmountIsChargedOnceWhereverAnOutageFalls(t *testing.T) {
	server := redistest.Start(t)
	for name, outage := range map[string]struct{ beforeReserving, beforeSettling func(*node) }{
		"after the reservation":   {func(*node) {}, func(n *node) { n.Cut() }},
		"the settlement's reply":  {func(*node) {}, func(n *node) { n.LoseReplies() }},
		"the settlement":          {func(*node) {}, func(n *node) { n.LoseCalls() }},
		"the reservation":         {func(n *node) { n.LoseCalls() }, func(n *node) { n.mend() }},
		"the reservation's reply": {func(n *node) { n.LoseReplies() }, func(n *node) { n.mend() }},
		"the reservation, and on": {func(n *node) { n.LoseCalls() }, func(n *node) { n.Cut() }},
		"both replies":            {func(n *node) { n.LoseReplies() }, func(*node) {}},
		"Redis's data":            {func(*node) {}, func(*node) { server.Client().FlushAll(t.Context()) }},
		"all along":               {func(n *node) { n.Cut() }, func(*node) {}},
		"before the settlement":   {func(n *node) { n.Cut() }, func(n *node) { n.mend() }},
	} {
		t.Run(name, func(t *testing.T) {
			for _, algorithm := range counters {
				for _, amount := range []int64{0, 15, 40, 70, 900} {
					f, check := newFleet(t, server), metered(algorithm, 40)
					n := f.addNode()
					outage.beforeReserving(n)
					receipt := n.take(check)[0].Receipt()
					outage.beforeSettling(n)
					if after := n.settle(receipt.At(amount)); after.Used != amount || after.Pending != 0 {
						t.Errorf("%s: settled at %d, the node has %+v", algorithm.Name, amount, after.Result)
					}
					n.mend()
					n.mend()
					f.uses(check, amount)
				}
			}
		})
	}
}

func TestAmountOfAnOutageStaysInTheWindowThatWasReservedIn(t *testing.T) {
	f, n := alone(t)
	check := metered(algorithms.FixedWindow, 40)
	n.Cut()
	f.pass(3599 * second)
	slow := n.take(check)[0].Receipt()
	f.pass(2 * second)
	n.settle(slow.At(900))
	n.mend()
	f.uses(check, 0)
}

func TestDownloadInAnOutageIsChargedWhole(t *testing.T) {
	server := redistest.Start(t)
	for _, algorithm := range counters {
		f, check := newFleet(t, server), metered(algorithm, 1)
		n := f.addNode()
		n.settle(n.take(check)[0].Receipt().At(50))
		n.Cut()
		for range 12_000 {
			n.settle(check.Charge(3))
		}
		n.admits(1, 0, check)
		n.mend()
		f.uses(check, 36_050)
	}
}
