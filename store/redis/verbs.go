package redis

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// An op is a verb as the script knows it.
type op uint8

const (
	opReserve op = iota
	opJudge
	opPeek
	opLook // a peek that recalls no more leases than a reservation would
	opSettle
	opRenew
	opReset
	opSync
	opGiveUp
)

// An item is what the script needs to know of a check, a settlement, a receipt or a report.
type item struct {
	store.Check
	ticket algorithms.Ticket
	amount int64
	again  bool
	report *store.Report
}

// weight is about how many plain checks the script could decide in the item's time.
func (it *item) weight(op op) int {
	weight := 1
	switch {
	case op == opSync:
		weight = 4 + len(it.report.Spends)/2
	case op == opSettle && it.amount != it.Cost && it.Limit.Algorithm.LogsTimes && it.Limit.Events > 100:
		weight = 5 // it moves the totals of all later pages
	}
	if it.Limit.Algorithm.LogsTimes {
		weight += (weight + 1) / 2
	}
	return weight
}

func checkItem(c store.Check) item { return item{Check: c, ticket: algorithms.Ticket(c.Request)} }

func receiptItem(r store.Receipt) item { return item{Check: r.Check, ticket: r.Ticket()} }

func settlementItem(s store.Settlement) item {
	return item{Check: s.Check, ticket: s.Ticket(), amount: s.Amount, again: s.Again}
}

func reportItem(r store.Report) item { return item{Check: r.Check, report: &r} }

func itemsOf[T store.Item](given []T, convert func(T) item) []item {
	items := make([]item, len(given))
	for i := range given {
		items[i] = convert(given[i])
	}
	return items
}

// A sender is a way to run the script. Its methods are the verbs of a store.Shared.
type sender func(op, []item) store.Results

// Reserve implements store.Store.
func (send sender) Reserve(checks []store.Check) store.Results {
	return send(opReserve, itemsOf(checks, checkItem))
}

// Judge implements store.Store.
func (send sender) Judge(checks []store.Check) store.Results {
	return send(opJudge, itemsOf(checks, checkItem))
}

// Peek implements store.Store.
func (send sender) Peek(checks []store.Check) store.Results {
	return send(opPeek, itemsOf(checks, checkItem))
}

// Settle implements store.Store.
func (send sender) Settle(settlements []store.Settlement) store.Results {
	return send(opSettle, itemsOf(settlements, settlementItem))
}

// Renew implements store.Store.
func (send sender) Renew(receipts []store.Receipt) store.Results {
	return send(opRenew, itemsOf(receipts, receiptItem))
}

// Reset implements store.Store.
func (send sender) Reset(checks []store.Check) store.Results {
	return send(opReset, itemsOf(checks, checkItem))
}

// Sync implements store.Shared.
func (send sender) Sync(reports []store.Report) store.Results {
	return send(opSync, itemsOf(reports, reportItem))
}

// GiveUp implements store.Shared.
func (send sender) GiveUp(checks []store.Check) store.Results {
	return send(opGiveUp, itemsOf(checks, checkItem))
}

var _ store.Shared = (*Store)(nil)
