package debts

import (
	"errors"
	"sync"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxPostponed = 10_000

// postponed is a queue of the settlements that have not reached the shared store.
type postponed struct {
	mu          sync.Mutex
	settlements []store.Settlement
}

func (p *postponed) push(settlement store.Settlement) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.settlements) < maxPostponed {
		p.settlements = append(p.settlements, settlement)
	}
}

func (p *postponed) pop() (next store.Settlement, found bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.settlements) == 0 {
		p.settlements = nil // lets go of the array
		return next, false
	}
	next, p.settlements = p.settlements[0], p.settlements[1:]
	return next, true
}

// sendTo stops at the first failure, and puts that one last, since the others may be
// for a shard that is back.
func (p *postponed) sendTo(shared store.Store) {
	for next, found := p.pop(); found; next, found = p.pop() {
		if errors.Is(shared.Settle([]store.Settlement{next})[0].Err, store.ErrNotApplied) {
			p.push(next)
			return
		}
	}
}
