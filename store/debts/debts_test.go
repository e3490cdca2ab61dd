package debts_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/debts"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T, clock store.Clock) store.Store {
		s := debts.New(memory.New(clock), memory.New(clock), new(debts.Ledger))
		t.Cleanup(s.Close)
		return s
	})
}

// A debtor has spent 4 of 5 while its link was cut, which it still is.
type debtor struct {
	*debts.Store
	link   *storetest.Link
	local  *memory.Store
	ledger *debts.Ledger
	checks []store.Check
}

func inDebt(t *testing.T, test func(t *testing.T, d debtor)) {
	synctest.Test(t, func(t *testing.T) {
		d := debtor{link: storetest.NewLink(memory.New(nil)), local: memory.New(nil), ledger: new(debts.Ledger)}
		d.checks = []store.Check{storetest.Check("key", storetest.Limit(algorithms.SlidingLog, 5, time.Hour), 4)}
		d.link.Cut()
		d.Store = debts.New(d.link, d.local, d.ledger)
		defer d.Close()
		d.local.Reserve(d.checks)
		d.Owe(d.checks[0], 4)
		test(t, d)
	})
}

func (d debtor) sharedUsesAfterASecond(t *testing.T, want int64) {
	t.Helper()
	time.Sleep(time.Second)
	if used := d.link.Shared.Peek(d.checks)[0].Used; used != want {
		t.Errorf("the shared store has %d used, want %d", used, want)
	}
}

func TestDebtIsPaidBeforeItsKeyIsAsked(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.link.Mend()
		if result := d.Reserve(d.checks)[0]; result.Reserved || result.Used != 4 {
			t.Errorf("got %+v", result.Result)
		}
	})
}

func TestDebtIsPaidOnceWithoutARequest(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.sharedUsesAfterASecond(t, 0)
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 4)
		d.sharedUsesAfterASecond(t, 4)
	})
}

func TestResetForgivesADebt(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.Reset(d.checks)
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 0)
	})
}

func TestNextStorePaysFromTheSameLedger(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		next := debts.New(d.link.Shared, d.local, d.ledger)
		defer next.Close()
		time.Sleep(time.Minute) // the two stores take turns at the debt
		d.sharedUsesAfterASecond(t, 4)
	})
}

func TestRefundThatFailedIsSentLater(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.checks = []store.Check{storetest.Check("other", d.checks[0].Limit, 2)}
		d.Settle([]store.Settlement{d.link.Shared.Reserve(d.checks)[0].Receipt().Refund()})
		d.sharedUsesAfterASecond(t, 2)
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 0)
	})
}

// refundInVain reserves some units one by one behind the link, and refunds them through it.
func (d *debtor) refundInVain(units int64) {
	d.checks = []store.Check{storetest.Check("refunded", storetest.Limit(algorithms.SlidingLog, units, time.Hour), 1)}
	for range units {
		d.Settle([]store.Settlement{d.link.Shared.Reserve(d.checks)[0].Receipt().Refund()})
	}
}

func TestNextStoreSendsTheRefundsBeforeTheDebt(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.refundInVain(100)
		d.local.Reserve(d.checks)
		d.Owe(d.checks[0], 1)
		next := debts.New(d.link.Shared, d.local, d.ledger)
		defer next.Close()
		time.Sleep(time.Minute)
		d.sharedUsesAfterASecond(t, 1)
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 1)
	})
}

func TestRefundGoesBeforeAResetAndUndoesNoLaterCharge(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.checks = []store.Check{storetest.Check("other", storetest.Limit(algorithms.FixedWindow, 5, time.Hour), 2)}
		d.Settle([]store.Settlement{d.link.Shared.Reserve(d.checks)[0].Receipt().Refund()})
		d.link.Mend()
		d.Reset(d.checks)
		d.link.Shared.Reserve(d.checks)
		d.sharedUsesAfterASecond(t, 2)
	})
}

func TestRefundsThatWaitAreCappedAndMakeRoomOnceSent(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		for _, want := range []int64{5, 10} {
			d.link.Cut()
			d.checks = []store.Check{storetest.Check("busy", storetest.Limit(algorithms.FixedWindow, 1e6, time.Hour), 1)}
			for range 10_005 {
				d.Settle([]store.Settlement{d.link.Shared.Reserve(d.checks)[0].Receipt().Refund()})
			}
			d.link.Mend()
			d.sharedUsesAfterASecond(t, want)
		}
	})
}

func TestStoreIsNotPaidWhatItsSuccessorIsOwed(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.link.Mend()
		former := d
		d.link = storetest.NewLink(memory.New(nil))
		d.link.Cut()
		d.Store = debts.New(d.link, d.local, d.ledger)
		defer d.Close()
		d.refundInVain(3)
		former.Peek(d.checks)
		d.sharedUsesAfterASecond(t, 3)
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 0)
	})
}

// That is what happens when a config serves for a moment, and then fails to start.
func TestStorePaysForASuccessorThatHasClosed(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		next := debts.New(d.link, d.local, d.ledger)
		next.Owe(d.checks[0], 0)
		next.Close()
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 4)
	})
}

func TestRefundOutlastsAResetThatFails(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.refundInVain(3)
		d.Reset(d.checks)
		d.link.Mend()
		d.sharedUsesAfterASecond(t, 0)
	})
}

func TestRefundDoesNotBringBackABanThatWasReset(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.refundInVain(1)
		d.checks[0].Limit.Ban = 3600 * algorithms.Second
		d.local.Reserve(d.checks)
		if d.local.Reserve(d.checks)[0].Ban == 0 {
			t.Fatal("the copy has no ban")
		}
		d.link.Mend()
		if result := d.Reserve(d.checks)[0]; !result.Reserved {
			t.Errorf("got %+v", result.Result)
		}
	})
}

func TestDebtWaitsForARefundThatFailsAgain(t *testing.T) {
	inDebt(t, func(t *testing.T, d debtor) {
		d.refundInVain(1)
		d.checks[0].Limit.Events = 5 // so that a debt that was sent twice would show
		d.local.Reserve(d.checks)
		d.Owe(d.checks[0], 1)
		d.link.MendAfterNextCall()
		d.Peek(d.checks)
		d.sharedUsesAfterASecond(t, 1)
	})
}

// A patchy store settles one by one, as a Cluster does. Its fates say how long each of the
// next settlements takes, and whether it arrives.
type patchy struct {
	store.Recorder
	fates chan fate
}

type fate struct {
	takes time.Duration
	fails bool
}

func (p patchy) Settle(settlements []store.Settlement) store.Results {
	results := store.ResultsFor(settlements)
	for i := range settlements {
		next := <-p.fates
		time.Sleep(next.takes)
		if results[i].Err = storetest.ErrCut; !next.fails {
			results[i] = p.Recorder.Settle(settlements[i : i+1])[0]
		}
	}
	return results
}

func TestEachRefundArrivesOnce(t *testing.T) {
	fails := fate{fails: true}
	for name, fates := range map[string][]fate{
		"though part of a payment fails":     {fails, fails, fails, {}, fails},
		"though it fails during the payment": {{150 * time.Millisecond, true}, fails, fails, {takes: 100 * time.Millisecond}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				shared := patchy{memory.New(nil), make(chan fate, len(fates))}
				for _, f := range fates {
					shared.fates <- f
				}
				close(shared.fates)
				s := debts.New(shared, memory.New(nil), new(debts.Ledger))
				defer s.Close()

				limit := storetest.Limit(algorithms.FixedWindow, 100, time.Hour)
				costing := func(cost int64) []store.Check { return []store.Check{storetest.Check("key", limit, cost)} }
				refundOf := func(cost int64) store.Settlement { return shared.Reserve(costing(cost))[0].Receipt().Refund() }
				shared.Reserve(costing(50))
				first, others := refundOf(1), []store.Settlement{refundOf(2), refundOf(4)}
				if fates[0].takes > 0 {
					go s.Settle([]store.Settlement{first})
					synctest.Wait()
				} else {
					others = append(others, first)
				}
				s.Settle(others)
				time.Sleep(time.Second)
				if used := shared.Peek(costing(1))[0].Used; used != 50 {
					t.Errorf("%d used, want 50", used)
				}
			})
		})
	}
}
