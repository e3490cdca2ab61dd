package mirror

import (
	"errors"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A standIn decides in the copy the checks that the shared store has just failed, and
// tells that what it is owed for them.
type standIn struct {
	store.Store
	shared Shared
	// failures has the error of each of those checks, in order.
	failures []error
}

func (s *Store) standInFor(results store.Results) *standIn {
	here := &standIn{Store: s.local, shared: s.shared}
	for i := range results {
		if err := results[i].Err; err != nil {
			here.failures = append(here.failures, err)
		}
	}
	return here
}

func (s *standIn) Reserve(checks []store.Check) store.Results { return s.owe(s.Store.Reserve(checks)) }

func (s *standIn) Judge(checks []store.Check) store.Results { return s.owe(s.Store.Judge(checks)) }

// owe leaves out what the shared store may have run after all. A pending reservation is
// owed once it is kept, and a slot gets there with its renewal.
func (s *standIn) owe(results store.Results) store.Results {
	for i := range results {
		r := &results[i]
		r.Outage = s.failures[i]
		// An older ban is not sent, since another node may have reset it meanwhile.
		banBeganNow := r.Ban > 0 && r.Ban == r.Limit.Ban
		switch {
		case !errors.Is(r.Outage, store.ErrNotApplied):
		case r.Reserved && r.Limit.Reserves == algorithms.Final:
			s.shared.Owe(r.Check, r.Cost)
		case banBeganNow:
			s.shared.Owe(r.Check, 0)
		}
	}
	return results
}
