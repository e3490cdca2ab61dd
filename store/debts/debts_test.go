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
