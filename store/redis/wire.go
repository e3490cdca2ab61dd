package redis

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// formatVersion follows the prefix in every key. What a release has stored
// under it must stay readable.
const formatVersion = "v1:"

// The layouts are in the notation of Lua's struct library. Numbers travel as doubles.
const (
	// callLayout is the time and the node; whether the server is full, whether the slot is
	// being moved to it, and whether it is just back; and how key names start.
	callLayout = "<ddBBBs"
	// limitLayout is the algorithm's name; events, window, quota, capacity, the highest
	// cost, max_wait, ban, the grain, the longest that a charge counts, and the alignment; the
	// kind of reservation; whether it awaits pending ones, whether it is metered, whether a
	// calendar's edges follow, and whether several items have it.
	limitLayout, edgesLayout = "<sddddddddddBBBBB", "<dddd"
	// requestLayout is the op; the number of items that follow, and their size; and the
	// time after which the request must not run, or 0.
	requestLayout, requestSize = "<BHI4d", 7 + 8
	// itemLayout is the numbers of the key and of the limit; whether the zone is a dry
	// run, and whether it is crowded; cost and ticket; a settlement's amount, or else the
	// microseconds that the request has waited for a slot; and the request's number, which is
	// negative in a settlement that is sent again.
	itemLayout, itemSize = "<HHBBdddd", 6 + 4*8
	// reportLayout follows the item of a report. It has the numbers in appendReport's order,
	// whether a shared lease is asked for, and the number of spends that follow.
	reportLayout, spendLayout = "<ddddddddddddBB", "<dd"
)

func (t *target) appendKeyName(name []byte, key store.Key) []byte {
	name = append(append(name, t.Prefix...), formatVersion...)
	return base64.RawURLEncoding.AppendEncode(name, key[:])
}

// recallChannel is where the script publishes the leases that it wants back from this store.
func (t *target) recallChannel() string {
	return t.Prefix + formatVersion + "recall:" + strconv.FormatInt(t.holder, 10)
}

// A call is one run of the script.
type call struct {
	requests      []*request
	items, weight int

	// written is set once the call is on its way. Until then no error can mean
	// that it ran.
	written bool
	packed  []byte
	keys    int
	keyOf   []uint16 // the number of each item's key
	asked   algorithms.Micros
	unheard bool
}

func (c *call) add(r *request) {
	c.requests = append(c.requests, r)
	c.items += len(r.items)
	c.weight += r.weight()
}

// callers leaves out the reports, of which one caller sends dozens.
func (c *call) callers() (n int) {
	for _, r := range c.requests {
		if r.op != opSync {
			n++
		}
	}
	return max(1, n)
}

// MarshalBinary gives go-redis the last argument, at the moment it is written.
func (c *call) MarshalBinary() ([]byte, error) {
	c.written = true
	return c.packed, nil
}

// command builds the EVALSHA.
func (l *lane) command(c *call, s *script) []any {
	t, full := l.target, s == fullScript
	args := make([]any, 3, 6+c.items)
	keyNumbers := make(map[store.Key]uint16, c.items)
	names := make([]byte, 0, c.items*(len(t.Prefix)+32))
	var limits []*algorithms.Limit
	var isCommon []bool
	c.packed = make([]byte, 0, requestSize*len(c.requests)+itemSize*c.items)
	c.keyOf = make([]uint16, 0, c.items)

	for _, r := range c.requests {
		c.packed = binary.LittleEndian.AppendUint16(append(c.packed, byte(r.op)), uint16(len(r.items)))
		sizeAt := len(c.packed)
		c.packed = appendNumbers(append(c.packed, 0, 0, 0, 0), int64(l.clock.cutoffFor(r)))
		itemsAt := len(c.packed)
		for i := range r.items {
			it := &r.items[i]
			keyNumber := keyNumbers[it.Key]
			if keyNumber == 0 {
				keyNumber = uint16(len(keyNumbers) + 1)
				names = t.appendKeyName(names, it.Key)
				keyNumbers[it.Key] = keyNumber
			}
			limitNumber := slices.IndexFunc(limits, it.Limit.Equal) + 1
			if limitNumber == 0 {
				limits, isCommon = append(limits, it.Limit), append(isCommon, false)
				limitNumber = len(limits)
			} else {
				isCommon[limitNumber-1] = true
			}
			crowded := full && r.op != opReset && t.Crowded != nil && t.Crowded(it.Zone.Name)
			c.packed = appendItem(c.packed, r.op, keyNumber, uint16(limitNumber), it, crowded)
			c.keyOf = append(c.keyOf, keyNumber)
		}
		binary.LittleEndian.PutUint32(c.packed[sizeAt:], uint32(len(c.packed)-itemsAt))
	}

	packedLimits := make([]byte, 0, 128*len(limits))
	for i, limit := range limits {
		packedLimits = l.appendLimit(packedLimits, limit, isCommon[i])
	}
	c.keys = len(keyNumbers)
	args[0], args[1], args[2] = "evalsha", s.hash, c.keys
	for name := range slices.Chunk(names, len(names)/c.keys) {
		args = append(args, name)
	}
	return append(args, l.header(c, s), packedLimits, c)
}

// header is the script's first argument, in callLayout.
func (l *lane) header(c *call, s *script) []byte {
	t := l.target
	var now algorithms.Micros
	if t.Clock != nil {
		now = t.Clock()
	}
	header := appendNumbers(nil, int64(now), t.holder)
	header = append(header, byteOf(s == fullScript), byteOf(c.requests[0].asking), byteOf(l.breaker.justClosed()))
	return append(append(header, t.Prefix+formatVersion...), 0)
}

func (l *lane) appendLimit(packed []byte, limit *algorithms.Limit, isCommon bool) []byte {
	packed = append(append(packed, limit.Algorithm.Name...), 0)
	packed = appendNumbers(packed, limit.Events, int64(limit.Window), limit.Quota(), limit.Capacity(), limit.MaxCost())
	packed = appendNumbers(packed, int64(limit.MaxWait), int64(limit.Ban))
	packed = appendNumbers(packed, int64(limit.Grain()), int64(max(limit.Window, limit.Period())), int64(limit.Alignment()))
	packed = append(packed, byte(limit.Reserves), byteOf(limit.AwaitsPending), byteOf(limit.Metered))
	packed = append(packed, byteOf(limit.Calendar != nil), byteOf(isCommon))
	if limit.Calendar != nil {
		for _, edge := range limit.Calendar.EdgesAround(l.serverTime()) {
			packed = appendNumbers(packed, int64(edge))
		}
	}
	return packed
}

func appendItem(packed []byte, op op, keyNumber, limitNumber uint16, it *item, crowded bool) []byte {
	packed = binary.LittleEndian.AppendUint16(packed, keyNumber)
	packed = binary.LittleEndian.AppendUint16(packed, limitNumber)
	packed = append(packed, byteOf(it.Zone.DryRun), byteOf(crowded))
	measure, request := int64(it.Waited), it.Request
	if op == opSettle {
		measure = it.amount
	}
	if it.again {
		request = -request
	}
	packed = appendNumbers(packed, it.Cost, int64(it.ticket), measure, request)
	if it.report != nil {
		return appendReport(packed, it.report)
	}
	return packed
}

func appendReport(packed []byte, r *store.Report) []byte {
	packed = appendNumbers(packed, r.Lease, r.Before, r.InDoubt, r.Keep, r.Want, r.Least)
	packed = appendNumbers(packed, int64(r.Sent), int64(r.Life), int64(r.SharedLife), int64(r.BannedUntil), int64(r.OwnTime), r.Debt)
	packed = append(packed, byteOf(r.Shared), byte(len(r.Spends)))
	for _, spend := range r.Spends {
		packed = appendNumbers(packed, int64(spend.At), spend.Units)
	}
	return packed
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
