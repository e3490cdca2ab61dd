package top

import (
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/store"
)

const buckets, ways = 256, 8

// A sketch finds the heaviest keys in a fixed space. A key that finds its bucket full takes
// the place of the lightest with a chance of its own weight against theirs, and adds that
// one's weight to its own. So a flood of new keys wins places ever more rarely, while a heavy
// key soon has one and keeps it.
type sketch [buckets]atomic.Pointer[bucket]

// A bucket has first what a request looks through.
type bucket struct {
	mu     sync.Mutex
	period int64
	// tags are the half of each key that has not picked the bucket.
	tags [ways]uint64
	// weights are 0 for a free place.
	weights [ways]int64
	places  [ways]place
}

type place struct {
	// current and previous are the units since it won the place, in this period and the last.
	current, previous int64
	limit             *algorithms.Limit
	client            *Client
}

// seed keeps clients from aiming at one bucket.
var seed = rand.Uint64() | 1

func (s *sketch) cellOf(k store.Key) *atomic.Pointer[bucket] {
	return &s[binary.LittleEndian.Uint64(k[:])*seed>>56]
}

func (s *sketch) add(period int64, check *store.Check, name *key.Name, units int64) {
	cell, tag := s.cellOf(check.Key), binary.LittleEndian.Uint64(check.Key[8:])
	if cell.Load() == nil {
		cell.CompareAndSwap(nil, &bucket{period: period})
	}
	b := cell.Load()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turnTo(period)

	lightest := 0
	for i, weight := range b.weights {
		if b.tags[i] == tag && weight > 0 {
			p := &b.places[i]
			b.weights[i] = sum(weight, units)
			p.current = sum(p.current, units)
			p.limit = check.Limit
			return
		}
		if weight < b.weights[lightest] {
			lightest = i
		}
	}
	if weight := sum(b.weights[lightest], units); rand.Int64N(weight) < units {
		b.tags[lightest], b.weights[lightest] = tag, weight
		b.places[lightest] = place{current: units, limit: check.Limit, client: newClient(check.Key, name)}
	}
}

// sum stops far short of an overflow.
func sum(a, b int64) int64 { return min(a+b, 1<<60) }

func (b *bucket) turnTo(period int64) {
	if period == b.period || period == b.period-1 { // a request may report after a later one
		return
	}
	for i := range b.places {
		p := &b.places[i]
		p.previous, p.current = p.current, 0
		if period != b.period+1 || p.previous == 0 {
			*p = place{}
		}
		b.weights[i] = p.previous
	}
	b.period = period
}

// appendRows takes nil for a bucket that has never been used.
func (b *bucket) appendRows(rows []Row, period int64) []Row {
	if b == nil {
		return rows
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.turnTo(period)
	for _, p := range b.places {
		if p.client != nil {
			rows = append(rows, Row{p.client, p.limit, p.current + p.previous})
		}
	}
	return rows
}
