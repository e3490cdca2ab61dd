package store

import "sync/atomic"

// Sources counts the reservations in shared zones by what decided them.
type Sources struct {
	// Lease and Repeat did not wait for the shared store: leases paid, or it had just refused the same.
	Lease, Repeat atomic.Int64
	// Shared waited for it, and Fallback found that it failed.
	Shared, Fallback atomic.Int64
}

// Totals returns the counts by the names that operators see.
func (s *Sources) Totals() map[string]int64 {
	return map[string]int64{"lease": s.Lease.Load(), "repeat": s.Repeat.Load(), "redis": s.Shared.Load(), "fallback": s.Fallback.Load()}
}
