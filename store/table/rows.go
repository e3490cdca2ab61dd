package table

import (
	"math"
	"math/bits"
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Copy is what a node knows of a key whose account is in a shared store.
type Copy struct {
	// Skew is how far that store's clock is ahead of the steady one.
	Skew algorithms.Micros
	// Own and Foreign are the units that were lately spent through this node, and through others.
	Own, Foreign float32
	// Sequence is that of the last reply that was copied, and 0 if there has been none.
	Sequence uint32
	// SeenAt is the steady millisecond of the last request. Like Sequence, it wraps around.
	SeenAt uint32
	// QuietUntil is the steady millisecond before which no lease is asked for.
	QuietUntil uint32
	// Streak counts the requests that came close after each other.
	Streak uint8
	// Stranded is set if the last snapshot counted a lease that has not come back.
	Stranded bool
}

// HasReply reports whether the shared store has ever answered for the key, so that its clock is known.
func (c *Copy) HasReply() bool { return c.Sequence != 0 }

// A Note is what a store keeps beside an account.
type Note interface {
	// Pins reports whether the key must stay, even in a full table or after it has expired.
	Pins(now algorithms.Micros) bool
}

// Rows are the keys of one call, locked.
type Rows struct {
	// Now is the steady time.
	Now algorithms.Micros

	table  *Table
	wall   algorithms.Micros
	shards uint64
	rows   []Row
}

// A Row is one key. What is changed in it is kept only by Save.
type Row struct {
	Account *algorithms.Account
	// Now is the account's time: the shared store's for a copy, and otherwise the wall clock's.
	Now  algorithms.Micros
	Copy Copy
	Note Note
	// Refused is set if the key's last request was refused, which makes it the last to be dropped.
	Refused bool

	rows    *Rows
	key     store.Key
	limit   *algorithms.Limit
	zone    *zone
	hash    uint64
	entry   *entry
	expired bool
	// spares has an account to unpack into for each algorithm, so that none is allocated.
	spares [8]*algorithms.Account
}

var rowsPool = sync.Pool{New: func() any { return new(Rows) }}

// Lock locks the results' keys. If they may be about to be added, it makes room first,
// so that a new key is never its own victim.
func (t *Table) Lock(results store.Results, mayAdd bool) *Rows {
	rs := rowsPool.Get().(*Rows)
	rs.table, rs.shards = t, 0
	rs.rows = slices.Grow(rs.rows[:0], len(results))[:len(results)]
	for i := range results {
		r, check := &rs.rows[i], &results[i].Check
		r.rows, r.key, r.limit, r.expired = rs, check.Key, check.Limit, false
		r.zone, r.hash = t.zone(check.Zone.Name), t.seed.hash(check.Key)
		rs.shards |= 1 << (r.hash % shardCount)
		if mayAdd && t.full(r.zone) && !r.isPresent() {
			t.makeRoom(r.zone)
		}
	}
	for rest := rs.shards; rest != 0; rest &= rest - 1 {
		t.locks[bits.TrailingZeros64(rest)].Lock()
	}
	rs.Now, rs.wall = t.readClocks()
	return rs
}

// Unlock ends the use of the rows. Only now do the expired ones go, since that moves others.
func (rs *Rows) Unlock() {
	for i := range rs.rows {
		r := &rs.rows[i]
		if r.expired {
			if e := r.find(); e != nil && e.expires <= rs.Now {
				r.zone.remove(r.shard(), e)
			}
		}
		r.Note, r.Account, r.entry = nil, nil, nil
	}
	for rest := rs.shards; rest != 0; rest &= rest - 1 {
		rs.table.locks[bits.TrailingZeros64(rest)].Unlock()
	}
	rowsPool.Put(rs)
}

func (r *Row) shard() *shard { return r.zone.shards[r.hash%shardCount] }

func (r *Row) find() *entry {
	if r.shard() == nil {
		return nil
	}
	e, _ := r.shard().find(r.key, r.hash)
	return e
}

func (r *Row) isPresent() bool {
	lock := &r.rows.table.locks[r.hash%shardCount]
	lock.Lock()
	defer lock.Unlock()
	return r.find() != nil
}

// Open reads the key of result i. Of two rows with the same key, one must be saved
// before the other is opened.
func (rs *Rows) Open(i int) *Row {
	r := &rs.rows[i]
	var packed algorithms.Packed
	r.Account, r.Note, r.Copy, r.Refused = nil, nil, Copy{}, false
	r.entry = r.find()
	if e := r.entry; e != nil {
		x := r.shard().extraOf(e)
		r.Account, r.Note = x.account, x.note
		r.Copy, r.Refused = e.copy, e.class == limited
		packed = e.packed
	}
	if r.Account == nil {
		spare := r.spare()
		if *spare == nil {
			*spare = new(algorithms.Account)
		}
		r.Account = *spare
		r.Account.Unpack(r.limit, packed)
	}
	r.Now = rs.wall
	if r.Copy.HasReply() {
		r.Now = rs.Now + r.Copy.Skew
	}
	return r
}

// At returns a row that has been opened.
func (rs *Rows) At(i int) *Row { return &rs.rows[i] }

func (r *Row) spare() **algorithms.Account {
	return &r.spares[slices.Index(algorithms.All, r.limit.Algorithm)]
}

// HasRoomForNote keeps half of a zone's keys free to be dropped.
func (r *Row) HasRoomForNote() bool { return r.zone.notes.Load() < r.rows.table.maxKeys.Load()/2 }

// Save keeps the key for as long as anything in it counts, and for at least a span. used
// is the account's usage, by which a full table ranks it.
func (r *Row) Save(used int64, atLeast algorithms.Micros) {
	limit, now := r.limit, r.rows.Now
	lasts := max(r.Account.Expires(limit)-r.Now, atLeast)
	r.expired = lasts <= 0 && r.Note == nil
	if r.zone.unchanged.Load() {
		r.zone.unchanged.Store(false)
	}
	if r.expired {
		r.Account.Unpack(limit, algorithms.Packed{})
		r.Copy, r.Refused = Copy{}, false
	}
	if r.entry == nil {
		if r.expired {
			return
		}
		r.entry = r.zone.add(r.rows.table.seed, r.key, r.hash)
	}

	e, s, x := r.entry, r.shard(), extra{note: r.Note}
	packed, fits := r.Account.Pack()
	if !fits {
		x.account = r.Account
		if spare := r.spare(); *spare == r.Account {
			*spare = nil
		}
	}
	if hadNote := s.extraOf(e).note != nil; hadNote && r.Note == nil {
		r.zone.notes.Add(-1)
	} else if !hadNote && r.Note != nil {
		r.zone.notes.Add(1)
	}
	s.setExtra(e, x)
	e.packed, e.expires, e.copy = packed, now+lasts, r.Copy

	capacity := limit.Capacity()
	e.spent = uint16(float64(min(used, capacity)) / float64(capacity) * math.MaxUint16)
	switch {
	case limit.Reserves == algorithms.Slot:
		e.class = holdsSlots
	case r.Refused:
		e.class, e.spent = limited, math.MaxUint16 // a ban may outlast the usage
	case used >= capacity:
		e.class = spentUp
	default:
		e.class = hasRoom
	}
}

func (z *zone) add(seed seed, key store.Key, hash uint64) *entry {
	s := &z.shards[hash%shardCount]
	if *s == nil {
		*s = &shard{seed: seed}
	}
	z.keys.Add(1)
	return (*s).add(key, hash)
}

func (z *zone) remove(s *shard, e *entry) {
	if s.extraOf(e).note != nil {
		z.notes.Add(-1)
	}
	s.remove(e)
	z.keys.Add(-1)
}
