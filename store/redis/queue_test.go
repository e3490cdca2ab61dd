package redis

import (
	"testing"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestNodesTakeTurnsAtASlot(t *testing.T) {
	for name, config := range map[string]Config{
		"one server": {URL: redistest.Start(t).URL()},
		"Cluster":    {URL: redistest.StartCluster(t, false).Primaries[0].URL(), Cluster: true},
	} {
		clock := new(storetest.Clock)
		config.Clock = clock.Now
		a, b := open(t, config), open(t, config)
		ask := func(step string, node *Store, request, slots int64, waited algorithms.Micros, want bool) store.Result {
			t.Helper()
			check := storetest.Check("key", &algorithms.Limit{Algorithm: algorithms.Concurrency, Events: slots, Reserves: algorithms.Slot, MaxWait: 60 * second}, 1)
			check.Request, check.Waited = request, waited
			result := node.Reserve([]store.Check{check})[0]
			if result.Err != nil || result.Reserved != want {
				t.Fatalf("%s: %s: %+v", name, step, result)
			}
			result.SetTicket(algorithms.Ticket(request))
			return result
		}
		free := func(node *Store, r store.Result) { node.Settle([]store.Settlement{r.Receipt().Refund()}) }

		held := ask("the slot is free", a, 1, 1, 0, true)
		ask("b waits", b, 2, 1, 500, false)
		ask("a waits, not as long", a, 3, 1, 100, false)
		free(a, held)
		ask("a new request jumps no queue", a, 4, 1, 0, false)
		ask("nor does a's first", a, 3, 1, 900, false)
		free(a, ask("but a higher limit has room beside b", a, 5, 2, 0, true))
		held = ask("it is b's turn", b, 2, 1, 500, true)
		ask("b's next waits", b, 6, 1, 1, false)
		free(b, held)
		ask("now a is ahead", b, 6, 1, 1, false)

		free(a, ask("a takes its turn", a, 3, 1, 100, true))
		free(b, ask("and then b", b, 6, 1, 1, true))

		held = ask("the queue is empty", a, 7, 1, 0, true)
		waiting := ask("b waits again", b, 8, 1, 1, false)
		free(a, held)
		free(b, waiting)
		held = ask("its client has left", a, 9, 1, 0, true)

		ask("b waits, and dies", b, 10, 1, 1, false)
		free(a, held)
		clock.Move(second - 1)
		ask("its place is kept", a, 11, 1, 0, false)
		clock.Move(1)
		ask("for a second", a, 11, 1, 0, true)
	}
}
