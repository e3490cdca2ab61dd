package redis

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// formatVersion follows the prefix in every key. What a release has stored
// under it must stay readable.
const formatVersion = "v1:"

// The layouts are in the notation of Lua's struct library. Numbers travel as doubles.
const (
	// limitLayout is the algorithm's name; events, window, quota, capacity, the highest
	// cost, max_wait and ban; the kind of reservation; and whether it awaits pending ones.
	limitLayout = "<sdddddddBB"
	// requestLayout is the op, the number of items that follow, and the time after
	// which the request must not run, or 0.
	requestLayout, requestSize = "<BHd", 3 + 8
	// itemLayout is the numbers of the key and of the limit; whether the zone is a dry
	// run, and whether the reservation is kept; cost, ticket, age and ban.
	itemLayout, itemSize = "<HHBBdddd", 6 + 4*8
	// resultLayout is the verdict and whether it reserved; ticket, used, pending, wait,
	// reset and ban.
	resultLayout, resultSize = "<BBdddddd", 2 + 6*8

	// These stand in a verdict's place if a request was not run, or broke off.
	verdictLate, verdictFailed = 254, 255
)

var (
	errDamagedKey = errors.New("the script failed on this key")
	errBadReply   = errors.New("the script's reply has the wrong size")
)

// sequence numbers results in the order in which their server produced them.
var sequence atomic.Uint64

func (t *target) appendKeyName(name []byte, key store.Key) []byte {
	name = append(append(name, t.Prefix...), formatVersion...)
	return base64.RawURLEncoding.AppendEncode(name, key[:])
}

// A call is one run of the script.
type call struct {
	requests []*request
	items    int
	// written is set once the call is on its way. Until then no error can mean
	// that it ran.
	written bool
	packed  []byte
}

func (c *call) add(r *request) {
	c.requests, c.items = append(c.requests, r), c.items+len(r.items)
}

// MarshalBinary gives go-redis the last argument, at the moment it is written.
func (c *call) MarshalBinary() ([]byte, error) {
	c.written = true
	return c.packed, nil
}

// command builds the EVALSHA.
func (c *call) command(t *target, clock *serverClock) []any {
	args := make([]any, 3, 6+c.items)
	keyNumbers := make(map[store.Key]int, c.items)
	names := make([]byte, 0, c.items*(len(t.Prefix)+32))
	var limits []*algorithms.Limit
	var packedLimits []byte
	c.packed = make([]byte, 0, requestSize*len(c.requests)+itemSize*c.items)

	for _, r := range c.requests {
		c.packed = binary.LittleEndian.AppendUint16(append(c.packed, byte(r.op)), uint16(len(r.items)))
		c.packed = appendNumbers(c.packed, int64(clock.cutoffFor(r)))
		for i := range r.items {
			it := &r.items[i]
			if keyNumbers[it.Key] == 0 {
				keyNumbers[it.Key] = len(keyNumbers) + 1
				names = t.appendKeyName(names, it.Key)
			}
			limitNumber := slices.Index(limits, it.Limit) + 1
			if limitNumber == 0 {
				limits, packedLimits = append(limits, it.Limit), appendLimit(packedLimits, it.Limit)
				limitNumber = len(limits)
			}
			c.packed = appendItem(c.packed, keyNumbers[it.Key], limitNumber, it)
		}
	}

	args[0], args[1], args[2] = "evalsha", scriptHash, len(keyNumbers)
	for name := range slices.Chunk(names, len(names)/len(keyNumbers)) {
		args = append(args, name)
	}
	now := ""
	if t.Clock != nil {
		now = strconv.FormatInt(int64(t.Clock()), 10)
	}
	return append(args, now, packedLimits, c)
}

func appendLimit(packed []byte, l *algorithms.Limit) []byte {
	packed = append(append(packed, l.Algorithm.Name...), 0)
	packed = appendNumbers(packed, l.Events, int64(l.Window), l.Quota(), l.Capacity(), l.MaxCost(), int64(l.MaxWait), int64(l.Ban))
	return append(packed, byte(l.Reserves), byteOf(l.AwaitsPending))
}

func appendItem(packed []byte, keyNumber, limitNumber int, it *item) []byte {
	packed = binary.LittleEndian.AppendUint16(packed, uint16(keyNumber))
	packed = binary.LittleEndian.AppendUint16(packed, uint16(limitNumber))
	packed = append(packed, byteOf(it.Zone.DryRun), byteOf(it.kept))
	return appendNumbers(packed, it.Cost, int64(it.ticket), int64(it.age), int64(it.ban))
}

func appendNumbers(packed []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		packed = binary.LittleEndian.AppendUint64(packed, math.Float64bits(float64(number)))
	}
	return packed
}

func byteOf(set bool) byte {
	if set {
		return 1
	}
	return 0
}

// read hands each request its results.
func (c *call) read(reply []byte, clock *serverClock) error {
	if len(reply) != 8+c.items*resultSize {
		return errBadReply
	}
	clock.set(algorithms.Micros(readNumber(reply)))
	reply = reply[8:]
	for _, r := range c.requests {
		order := sequence.Add(1)
		for i := range r.results {
			readResult(reply, order, &r.results[i])
			reply = reply[resultSize:]
		}
	}
	return nil
}

func readNumber(b []byte) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(b))) }

func readResult(record []byte, order uint64, into *store.Result) {
	switch record[0] {
	case verdictLate:
		into.Err = errUnsent
		return
	case verdictFailed:
		into.Err = errDamagedKey
		return
	}
	number := func(i int) int64 { return readNumber(record[2+8*i:]) }
	into.Sequence = order
	into.Issue(algorithms.Ticket(number(0)))
	into.Result = algorithms.Result{
		Verdict:  algorithms.Verdict(record[0]),
		Reserved: record[1] == 1,
		Used:     number(1),
		Pending:  number(2),
		Wait:     algorithms.Micros(number(3)),
		Reset:    algorithms.Micros(number(4)),
		Ban:      algorithms.Micros(number(5)),
	}
}
