package memory

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A slot is one check's place in a table. Its methods need the shard's lock.
type slot struct {
	check  *store.Check
	table  *table
	shard  uint64
	entry  *entry
	stored bool
}

func (s *slot) load() {
	if s.entry, s.stored = s.table.shards[s.shard][s.check.Key]; !s.stored {
		s.entry = new(entry)
	}
}

func (s *slot) look(now algorithms.Micros) algorithms.Result {
	return s.entry.account.Look(s.check.Limit, now, s.check.Claim)
}

// settle applies the operations that need no verdict.
func (s *slot) settle(op store.Op, now algorithms.Micros) {
	switch account := &s.entry.account; op {
	case store.Keep:
		account.Keep(s.check.Limit, now, s.check.Claim)
	case store.Refund:
		account.Refund(s.check.Limit, now, s.check.Claim)
	case store.Restore:
		account.Restore(s.check.Limit, now, s.check.Claim)
	case store.Reset:
		*account = algorithms.Account{}
	default:
		return
	}
	s.save(now)
}

func (s *slot) decide(admitted bool, now algorithms.Micros, result *algorithms.Result) {
	s.entry.refused = result.Verdict == algorithms.Refused
	if admitted && result.Verdict == algorithms.Allowed {
		s.entry.account.Charge(s.check.Limit, now, s.check.Claim, result)
		s.save(now)
	} else if s.entry.account.Ban(s.check.Limit, now, result) {
		s.save(now)
	}
}

func (s *slot) save(now algorithms.Micros) {
	s.entry.limit, s.entry.expires = s.check.Limit, s.entry.account.Expires(s.check.Limit)
	switch {
	case s.entry.expires <= now:
		s.table.remove(s.shard, s.check.Key)
		*s.entry, s.stored = entry{}, false
	case !s.stored:
		s.table.add(s.shard, s.check.Key, s.entry)
		s.stored = true
	}
}

func (t *table) add(shard uint64, key store.Key, e *entry) {
	if t.shards[shard] == nil {
		t.shards[shard] = make(map[store.Key]*entry)
	}
	t.shards[shard][key] = e
	t.keys.Add(1)
}

func (t *table) remove(shard uint64, key store.Key) {
	if _, present := t.shards[shard][key]; present {
		delete(t.shards[shard], key)
		t.keys.Add(-1)
	}
}
