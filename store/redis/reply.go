package redis

import (
	"encoding/binary"
	"errors"
	"math"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// resultLayout is the verdict and whether it reserved; ticket, used, pending, wait,
	// reset and ban.
	resultLayout, resultSize = "<BBdddddd", 2 + 6*8
	// snapshotLayout is the lengths of the value and of the pages, which follow, and whether
	// any units are stranded.
	snapshotLayout, snapshotSize = "<I4I4B", 9
)

// reservedUnnamed stands for "reserved" where a metered reservation could not be given its key.
const reservedUnnamed = 2

// These stand in a verdict's place.
const (
	verdictUnheard = 250 + iota // the report has arrived, but this node is not subscribed there
	verdictDeferred
	verdictMoving
	verdictCrowded
	verdictLate
	verdictFailed
)

var (
	errLate       = store.NotApplied(errTimeout)
	errDeferred   = store.NotApplied(errors.New("the script has left it for the next call"))
	errDamagedKey = errors.New("the script failed on this key")
	errBadReply   = errors.New("the script's reply has the wrong size")

	verdictErrors = map[byte]error{
		verdictDeferred: errDeferred,
		verdictMoving:   store.NotApplied(errors.New("the key's leases or reservations are on their way to another shard")),
		verdictCrowded:  store.NotApplied(store.ErrCrowded),
		verdictLate:     errLate,
		verdictFailed:   errDamagedKey,
	}
)

// sequence numbers calls in the order in which their server ran them.
var sequence atomic.Uint64

// read hands each request its results.
func (c *call) read(reply []byte, clock *serverClock) error {
	if len(reply) < 8+c.items*resultSize {
		return errBadReply
	}
	now, records := algorithms.Micros(readNumber(reply)), reply[8:]
	snapshots, ok := readSnapshots(records[c.items*resultSize:], c.keys)
	if !ok {
		return errBadReply
	}
	clock.set(now)

	order := sequence.Add(1)
	replies := make([]store.Reply, c.items)
	n := 0
	for _, r := range c.requests {
		for i := range r.results {
			record, result := records[n*resultSize:], &r.results[i]
			replies[n] = store.Reply{Sequence: order, At: now, Asked: c.asked, Snapshot: snapshots[c.keyOf[n]-1]}
			if result.Limit.Reserves == algorithms.Slot {
				replies[n].Sequence = sequence.Add(1) // slots have no snapshot, so each result has its own news
			}
			switch {
			case record[0] > verdictUnheard:
				result.Err = verdictErrors[record[0]]
			case r.op == opSync:
				c.unheard = c.unheard || record[0] == verdictUnheard
				replies[n].Grant = readGrant(record)
				result.Reply = &replies[n]
			default:
				readResult(record, result)
				result.Reply = &replies[n]
			}
			n++
		}
	}
	return nil
}

func readSnapshots(rest []byte, keys int) (snapshots []algorithms.Snapshot, ok bool) {
	snapshots = make([]algorithms.Snapshot, keys)
	for i := range snapshots {
		if len(rest) < snapshotSize {
			return nil, false
		}
		value, pages := int(binary.LittleEndian.Uint32(rest)), int(binary.LittleEndian.Uint32(rest[4:]))
		stranded := rest[8] == 1
		rest = rest[snapshotSize:]
		if len(rest) < value+pages {
			return nil, false
		}
		snapshots[i] = algorithms.Snapshot{Value: rest[:value], Pages: rest[value : value+pages], Stranded: stranded}
		rest = rest[value+pages:]
	}
	return snapshots, len(rest) == 0
}

func readNumber(b []byte) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(b))) }

// readGrant reads the result of a report.
func readGrant(record []byte) store.Grant {
	return store.Grant{Shared: record[1] == 1, Ends: algorithms.Micros(readNumber(record[2:])), Units: readNumber(record[10:])}
}

func readResult(record []byte, into *store.Result) {
	number := func(i int) int64 { return readNumber(record[2+8*i:]) }
	into.SetTicket(algorithms.Ticket(number(0)))
	if record[1] == reservedUnnamed {
		into.Request = 0 // so that its settlement does not look for the key
	}
	into.Result = algorithms.Result{
		Verdict:  algorithms.Verdict(record[0]),
		Reserved: record[1] != 0,
		Used:     number(1),
		Pending:  number(2),
		Wait:     algorithms.Micros(number(3)),
		Reset:    algorithms.Micros(number(4)),
		Ban:      algorithms.Micros(number(5)),
	}
}
