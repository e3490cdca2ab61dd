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
	opSettle
	opRenew
	opRecord
	opReset
)

// An item is what the script needs to know of a check, a settlement, a receipt or a record.
type item struct {
	store.Check
	ticket   algorithms.Ticket
	kept     bool
	age, ban algorithms.Micros
}

func checkItem(c store.Check) item { return item{Check: c, ticket: algorithms.Ticket(c.Request)} }

func receiptItem(r store.Receipt) item { return item{Check: r.Check, ticket: r.Ticket()} }

func settlementItem(s store.Settlement) item {
	return item{Check: s.Check, ticket: s.Ticket(), kept: s.Kept()}
}

func recordItem(r store.Record) item {
	return item{Check: r.Check, age: r.Age, ban: r.Ban}
}

func itemsOf[T store.Item](given []T, convert func(T) item) []item {
	items := make([]item, len(given))
	for i := range given {
		items[i] = convert(given[i])
	}
	return items
}

// A sender is a way to run the script. Its methods make a store.Recorder of it.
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

// Record implements store.Recorder.
func (send sender) Record(records []store.Record) store.Results {
	return send(opRecord, itemsOf(records, recordItem))
}

var _ store.Recorder = (*Store)(nil)
