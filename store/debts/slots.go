package debts

import (
	"errors"
	"sync"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxFreedSlots = 10_000

// freedSlots is a queue of the slots that the shared store may still take for held. They
// need no place in a debt: freeing one twice is harmless, and no charge depends on it.
type freedSlots struct {
	mu          sync.Mutex
	settlements []store.Settlement
}

func (f *freedSlots) push(settlement store.Settlement) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.settlements) < maxFreedSlots {
		f.settlements = append(f.settlements, settlement)
	}
}

func (f *freedSlots) pop() (next store.Settlement, found bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.settlements) == 0 {
		f.settlements = nil // lets go of the array
		return next, false
	}
	next, f.settlements = f.settlements[0], f.settlements[1:]
	return next, true
}

// sendTo stops at the first failure, and puts that one last, since the others may be
// for a shard that is back.
func (f *freedSlots) sendTo(shared store.Store) {
	for next, found := f.pop(); found; next, found = f.pop() {
		if errors.Is(shared.Settle([]store.Settlement{next})[0].Err, store.ErrNotApplied) {
			f.push(next)
			return
		}
	}
}
