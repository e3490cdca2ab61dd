// Package top remembers by name the clients that matter on this node: those that have lately
// spent most, those that were refused most, and those that are banned. Stores know only
// hashes. All of it is in bounded memory, and nothing of it is written anywhere.
package top

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/store"
)

// Period is the least that a ranking looks back. The most is twice that.
const Period = 5 * time.Minute

func periodOf(t time.Time) int64 { return t.Unix() / int64(Period/time.Second) }

// A Client is a key with its name.
type Client struct {
	Key     store.Key
	Subject [16]byte
	Name    key.Name
}

func newClient(k store.Key, name *key.Name) *Client { return &Client{k, name.Subject(), name.Short()} }

// A Row is a client, the limit that it last had, and a count that is never too high. That is
// exact, unless the client has had to win its place from another.
type Row struct {
	*Client
	Limit *algorithms.Limit
	Count int64
}

// A Ranking takes no memory until it is used.
type Ranking struct{ sketch atomic.Pointer[sketch] }

// Add counts some units for a check's key.
func (r *Ranking) Add(at time.Time, check *store.Check, name *key.Name, units int64) {
	if r.sketch.Load() == nil {
		r.sketch.CompareAndSwap(nil, new(sketch))
	}
	r.sketch.Load().add(periodOf(at), check, name, units)
}

// Highest returns n rows at most, the highest count first.
func (r *Ranking) Highest(now time.Time, n int) []Row {
	s := r.sketch.Load()
	if s == nil {
		return nil
	}
	var rows []Row
	for i := range s {
		rows = s[i].Load().appendRows(rows, periodOf(now))
	}
	slices.SortFunc(rows, func(a, b Row) int { return cmp.Or(cmp.Compare(b.Count, a.Count), slices.Compare(a.Key[:], b.Key[:])) })
	return rows[:min(n, len(rows))]
}

// A Zone is all that is remembered of one zone's clients. The zero value is empty.
type Zone struct {
	// Spent counts units, and Refused requests.
	Spent, Refused Ranking
	Banned         Names
}

// LastLimit is the one that a key had when it last spent, or else when it was last refused.
// It is nil if the key is not ranked.
func (z *Zone) LastLimit(now time.Time, k store.Key) *algorithms.Limit {
	for _, r := range []*Ranking{&z.Spent, &z.Refused} {
		if s := r.sketch.Load(); s != nil {
			for _, row := range s.cellOf(k).Load().appendRows(nil, periodOf(now)) {
				if row.Key == k {
					return row.Limit
				}
			}
		}
	}
	return nil
}
