package algorithms

import (
	"reflect"
	"sync"
)

// Saved is an account that does not pack, as it is kept on disk. Its pending reservations
// count as spent, as a dead node's do.
type Saved struct {
	Algorithm   string
	BannedUntil Micros
	Packed      Packed
	// Log has a time and then the units for each entry of a log that does not pack.
	Log []int64
}

// Algorithm returns the one that the account counts by, or nil if it has never been used.
func (a *Account) Algorithm() *Algorithm { return byState()[reflect.TypeOf(a.state)] }

var byState = sync.OnceValue(func() map[reflect.Type]*Algorithm {
	index := map[reflect.Type]*Algorithm{}
	for _, algorithm := range All {
		index[reflect.TypeOf(algorithm.newState())] = algorithm
	}
	return index
})

// Save returns the account as it is kept on disk. It must not be one of slots.
func (a *Account) Save() *Saved {
	packed, fits := a.state.pack()
	s := &Saved{Algorithm: a.Algorithm().Name, BannedUntil: a.bannedUntil, Packed: packed}
	if fits {
		return s
	}
	g := a.state.(*slidingLog)
	s.Packed = Packed{int64(g.last)}
	s.Log = make([]int64, 0, 2*len(g.entries))
	for i, entry := range g.entries {
		s.Log = append(s.Log, int64(entry.at), entry.total-g.totalBefore(i))
	}
	return s
}

// Restore returns nil for an algorithm that does not exist.
func (s *Saved) Restore() *Account {
	algorithm := Named(s.Algorithm)
	if algorithm == nil {
		return nil
	}
	a := &Account{state: algorithm.newState(), bannedUntil: s.BannedUntil}
	a.state.unpack(s.Packed)
	if g, isLog := a.state.(*slidingLog); isLog {
		for i := 0; i+1 < len(s.Log); i += 2 {
			g.entries = append(g.entries, logEntry{at: Micros(s.Log[i]), total: g.total() + s.Log[i+1]})
		}
	}
	return a
}
