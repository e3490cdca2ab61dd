package redis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A history makes up what might happen to two keys of one algorithm.
type history struct {
	*rand.Rand
	name     string
	limits   []*algorithms.Limit // they share a window, as the limits of one key do
	dense    bool                // many small charges, which make long logs
	raised   *algorithms.Limit   // seldom used, if set
	receipts []store.Receipt
}

func newHistory(algorithm *algorithms.Algorithm, seed uint64) *history {
	h := &history{Rand: rand.New(rand.NewPCG(seed, 3)), name: fmt.Sprint(algorithm.Name, seed), dense: seed%3 == 0}
	window := storetest.RandomWindow(h.Rand)
	for range 3 {
		l := storetest.Limit(algorithm, h.spread(algorithms.MaxEvents), window)
		if h.dense {
			l = storetest.Limit(algorithm, 50+h.Int64N(200), window)
		}
		if algorithm == algorithms.FixedWindow && seed%3 == 1 {
			l = storetest.Calendar(l.Events, algorithms.Month, "America/New_York", 1+h.IntN(31))
		}
		// A log that has grown long must come whole through a change of its layout.
		if h.dense && len(h.limits) == 2 && seed%2 == 0 {
			h.raised = storetest.Limit(algorithm, algorithms.MaxEvents, window)
		}
		if algorithm.Takes("burst") && h.oneIn(2) {
			l.Burst = h.spread(algorithms.MaxEvents)
		}
		if algorithm.Takes("delay") {
			l.Delays = make([]algorithms.Micros, h.IntN(3))
		}
		if algorithm.Takes("ban") && !h.dense && h.oneIn(2) {
			l.Ban = algorithms.Micros(h.spread(int64(l.Window)))
		}
		if algorithm.Takes("count_status") && h.oneIn(2) {
			l.Reserves = algorithms.Pending
		}
		if algorithm.Takes("meter") && seed%5 < 2 {
			l.Metered, l.Reserves = true, storetest.Metered(algorithm, 1, window).Reserves
		}
		l.AwaitsPending = h.oneIn(2)
		h.limits = append(h.limits, l)
	}
	return h
}

func (h *history) oneIn(n int) bool        { return h.IntN(n) == 0 }
func (h *history) spread(most int64) int64 { return storetest.Spread(h.Rand, most) }

func (h *history) step() algorithms.Micros {
	l := h.limits[0]
	span := algorithms.Micros(h.spread(int64(l.Window + 1)))
	switch {
	case l.Reserves == algorithms.Slot:
		// Go and Redis forget a lapsed slot at different moments, which only a
		// clock that steps back could tell.
		return algorithms.Micros(h.spread(int64(algorithms.SlotTime)))
	case h.oneIn(10):
		return -span / 100
	case h.dense && !h.oneIn(150):
		return 1 + l.Window/400
	default:
		return span
	}
}

// happen makes up a call, and returns what Go answers and the request that asks Lua the same.
func (h *history) happen(inGo *memory.Store) (store.Results, *request) {
	if len(h.receipts) > 0 && h.oneIn(4) {
		i := len(h.receipts) - int(h.spread(int64(len(h.receipts))))
		receipt := h.receipts[i]
		h.receipts = slices.Delete(h.receipts, i, i+1)
		if h.oneIn(4) {
			return inGo.Renew([]store.Receipt{receipt}), newRequest(opRenew, []item{receiptItem(receipt)})
		}
		settlement := receipt.Refund()
		switch most := min(3*receipt.Cost, algorithms.MaxEvents); {
		case h.oneIn(3):
			settlement = receipt.Keep()
		case !receipt.Limit.Metered:
		case h.oneIn(8):
			settlement = receipt.Charge(h.spread(most))
		case h.oneIn(20):
			settlement = receipt.At(h.spread(algorithms.MaxEvents))
		default:
			settlement = receipt.At(h.Int64N(most + 1))
		}
		return inGo.Settle([]store.Settlement{settlement}), newRequest(opSettle, []item{settlementItem(settlement)})
	}

	checks := h.checks()
	items := itemsOf(checks, checkItem)
	switch roll := h.IntN(24); {
	case roll == 0:
		return inGo.Judge(checks), newRequest(opJudge, items)
	case roll == 1:
		return inGo.Peek(checks), newRequest(opPeek, items)
	case h.oneIn(300):
		return inGo.Reset(checks), newRequest(opReset, items)
	}
	results := inGo.Reserve(checks)
	for _, result := range results {
		if result.Reserved {
			h.receipts = append(h.receipts, result.Receipt())
		}
	}
	return results, newRequest(opReserve, items)
}

func (h *history) checks() []store.Check {
	checks := make([]store.Check, 1+h.IntN(2))
	for i := range checks {
		l := h.limits[h.IntN(len(h.limits))]
		if h.raised != nil && h.oneIn(300) {
			l = h.raised
		}
		c := storetest.Check(fmt.Sprint(h.name, "/", i), l, h.spread(l.Quota()+3))
		c.Request = 1 + h.Int64N(store.MaxRequest)
		if h.oneIn(6) {
			c.Zone = &store.Zone{Name: c.Zone.Name, DryRun: true}
		}
		if h.dense && !h.oneIn(50) || l.Reserves == algorithms.Slot {
			c.Cost = 1
		}
		checks[i] = c
	}
	return checks
}

// Redis gets the requests in batches, and Go one at a time.
func TestGoAndLuaAgree(t *testing.T) {
	server := redistest.Start(t)
	for _, algorithm := range algorithms.All {
		t.Run(algorithm.Name, func(t *testing.T) {
			for seed := range uint64(30) {
				compare(t, server, newHistory(algorithm, seed))
			}
		})
	}
}

func compare(t *testing.T, server *redistest.Server, h *history) {
	clock := new(storetest.Clock)
	inGo := memory.New(clock.Now)
	inLua := open(t, Config{URL: server.URL(), Clock: clock.Now}).servers.given

	for step := range 250 {
		clock.Move(h.step())
		batch := new(call)
		var want []store.Results
		for range 1 + h.IntN(5) {
			results, r := h.happen(inGo)
			want = append(want, results)
			batch.add(r)
		}
		if err := inLua.send([]*call{batch})[0]; err != nil {
			t.Fatal(err)
		}
		for n, r := range batch.requests {
			for i, got := range r.results {
				if got.Err != nil || got.Result != want[n][i].Result || got.Receipt() != want[n][i].Receipt() {
					t.Fatalf("%s, step %d, op %d, %+v under %+v:\nLua %+v %v\nGo  %+v",
						h.name, step, r.op, r.items[i], *got.Limit, got.Result, got.Err, want[n][i].Result)
				}
			}
		}
	}
}
