package redis

import (
	_ "embed"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync/atomic"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// formatVersion follows the prefix in every key. What a release has stored
// under it must stay readable.
const formatVersion = "v1:"

//go:embed driver.lua
var driver string

// The first line makes Redis refuse the whole script when it is read-only or
// out of memory, rather than fail halfway through its writes.
var (
	script     = "#!lua\n" + algorithms.Lua() + driver
	scriptHash = goredis.NewScript(script).Hash()
)

// The layouts are those at the top of driver.lua.
const (
	flagDry, flagPatient = 1, 2
	resultSize           = 2 + 6*8
	verdictLate          = 254
	verdictFailed        = 255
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
	checks   int
	// written is set once the call is on its way. Until then no error can mean
	// that it ran.
	written bool
	packed  []byte
}

func (c *call) add(r *request) {
	c.requests, c.checks = append(c.requests, r), c.checks+len(r.checks)
}

// MarshalBinary gives go-redis the last argument, at the moment it is written.
func (c *call) MarshalBinary() ([]byte, error) {
	c.written = true
	return c.packed, nil
}

// command builds the EVALSHA.
func (c *call) command(t *target, clock *serverClock) []any {
	args := make([]any, 3, 6+c.checks)
	keyNumbers := make(map[store.Key]int, c.checks)
	names := make([]byte, 0, c.checks*(len(t.Prefix)+32))
	var limits []*algorithms.Limit
	var packedLimits []byte
	c.packed = make([]byte, 0, 11*len(c.requests)+37*c.checks)

	for _, r := range c.requests {
		c.packed = binary.LittleEndian.AppendUint16(append(c.packed, byte(r.op)), uint16(len(r.checks)))
		c.packed = appendNumbers(c.packed, int64(clock.cutoffFor(r)))
		for i := range r.checks {
			check := &r.checks[i]
			if keyNumbers[check.Key] == 0 {
				keyNumbers[check.Key] = len(keyNumbers) + 1
				names = t.appendKeyName(names, check.Key)
			}
			limitNumber := slices.Index(limits, check.Limit) + 1
			if limitNumber == 0 {
				limits, packedLimits = append(limits, check.Limit), appendLimit(packedLimits, check.Limit)
				limitNumber = len(limits)
			}
			c.packed = appendCheck(c.packed, keyNumbers[check.Key], limitNumber, check)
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
	packed = appendNumbers(packed, l.Events, int64(l.Window), l.Quota(), l.Capacity(), int64(l.MaxWait), int64(l.Ban))
	return append(packed, flagIf(l.Provisional, 1))
}

func appendCheck(packed []byte, keyNumber, limitNumber int, c *store.Check) []byte {
	packed = binary.LittleEndian.AppendUint16(packed, uint16(keyNumber))
	packed = binary.LittleEndian.AppendUint16(packed, uint16(limitNumber))
	packed = append(packed, flagIf(c.Dry, flagDry)|flagIf(c.Patient, flagPatient))
	return appendNumbers(packed, c.Cost, int64(c.Ticket), int64(c.Age), int64(c.Ban))
}

func appendNumbers(packed []byte, numbers ...int64) []byte {
	for _, number := range numbers {
		packed = binary.LittleEndian.AppendUint64(packed, math.Float64bits(float64(number)))
	}
	return packed
}

func flagIf(set bool, flag byte) byte {
	if set {
		return flag
	}
	return 0
}

// read hands each request its results.
func (c *call) read(reply []byte, clock *serverClock) error {
	if len(reply) != 8+c.checks*resultSize {
		return errBadReply
	}
	clock.set(algorithms.Micros(readNumber(reply)))
	reply = reply[8:]
	for _, r := range c.requests {
		order := sequence.Add(1)
		for i := range r.results {
			r.results[i], reply = readResult(reply, order), reply[resultSize:]
		}
	}
	return nil
}

func readNumber(b []byte) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(b))) }

func readResult(record []byte, order uint64) store.Result {
	switch record[0] {
	case verdictLate:
		return store.Result{Err: errUnsent}
	case verdictFailed:
		return store.Result{Err: errDamagedKey}
	}
	number := func(i int) int64 { return readNumber(record[2+8*i:]) }
	return store.Result{Sequence: order, Result: algorithms.Result{
		Verdict: algorithms.Verdict(record[0]),
		Charged: record[1] == 1,
		Ticket:  algorithms.Ticket(number(0)),
		Used:    number(1),
		Pending: number(2),
		Wait:    algorithms.Micros(number(3)),
		Reset:   algorithms.Micros(number(4)),
		Ban:     algorithms.Micros(number(5)),
	}}
}
