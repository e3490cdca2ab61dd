package storetest

import (
	"errors"
	"fmt"
	"sync"

	"github.com/caddysluice/caddy-sluice/store"
)

// The errors of a Link.
var (
	ErrCut       = fmt.Errorf("connection refused: %w", store.ErrNotApplied)
	ErrReplyLost = errors.New("reply lost")
	ErrCallLost  = errors.New("call lost")
)

// A Link is the way to a shared store, and can fail as a network does.
type Link struct {
	// Shared is the store at the other end, as other nodes reach it.
	Shared store.Store

	mu       sync.Mutex
	fault    error
	oneFault bool
	calls    int
}

// NewLink returns one that works.
func NewLink(shared store.Store) *Link { return &Link{Shared: shared} }

// Cut makes calls fail without reaching the store.
func (l *Link) Cut() { l.set(ErrCut, false) }

// LoseReplies makes calls fail after they have run.
func (l *Link) LoseReplies() { l.set(ErrReplyLost, false) }

// LoseCalls makes calls fail like that, though they have not run.
func (l *Link) LoseCalls() { l.set(ErrCallLost, false) }

// Mend ends any fault.
func (l *Link) Mend() { l.set(nil, false) }

// MendAfterNextCall is Cut for one more call.
func (l *Link) MendAfterNextCall() { l.set(ErrCut, true) }

func (l *Link) set(fault error, once bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault, l.oneFault = fault, once
}

// Calls counts all so far, also those that failed.
func (l *Link) Calls() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls
}

// Across makes one call over the link.
func Across[T store.Item](l *Link, verb func([]T) store.Results, items []T) store.Results {
	l.mu.Lock()
	fault := l.fault
	l.calls++
	if l.oneFault {
		l.fault, l.oneFault = nil, false
	}
	l.mu.Unlock()

	if fault == nil {
		return verb(items)
	}
	if errors.Is(fault, ErrReplyLost) {
		verb(items)
	}
	results := store.ResultsFor(items)
	for i := range results {
		results[i].Err = fault
	}
	return results
}

// Reserve implements store.Store.
func (l *Link) Reserve(c []store.Check) store.Results { return Across(l, l.Shared.Reserve, c) }

// Judge implements store.Store.
func (l *Link) Judge(c []store.Check) store.Results { return Across(l, l.Shared.Judge, c) }

// Peek implements store.Store.
func (l *Link) Peek(c []store.Check) store.Results { return Across(l, l.Shared.Peek, c) }

// Settle implements store.Store.
func (l *Link) Settle(s []store.Settlement) store.Results { return Across(l, l.Shared.Settle, s) }

// Renew implements store.Store.
func (l *Link) Renew(r []store.Receipt) store.Results { return Across(l, l.Shared.Renew, r) }

// Reset implements store.Store.
func (l *Link) Reset(c []store.Check) store.Results { return Across(l, l.Shared.Reset, c) }
