package engine

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/store/redis"
)

const (
	// syncInterval leaves most of a second for an entry to be read.
	syncInterval = 400 * time.Millisecond
	// longestFirstSync is how long a start waits for more entries, however patient the store is.
	longestFirstSync = time.Second
)

// followEntries returns once the list is up to date, or Redis has failed, or has stopped
// sending. Until then, a customer with a contract would be told to come back next month.
func (b *Backend) followEntries(timeout time.Duration) {
	tried := make(chan struct{})
	go func() {
		wasFailing := b.syncEntries(false)
		close(tried)
		for ticks := time.Tick(syncInterval); ; {
			select {
			case <-ticks:
				wasFailing = b.syncEntries(wasFailing)
			case <-b.replaced:
				return
			}
		}
	}()
	for changes := int64(-1); changes != b.engine.Entries.Changes(); {
		changes = b.engine.Entries.Changes()
		select {
		case <-tried:
			return
		case <-time.After(min(timeout, longestFirstSync)):
		}
	}
}

// syncEntries logs the first of several refusals by the ACL. An outage is logged by the store.
func (b *Backend) syncEntries(wasFailing bool) (isFailing bool) {
	err := b.Entries.Sync()
	isFailing = errors.Is(err, redis.ErrForbidden) && b.Up()
	if isFailing && !wasFailing {
		b.engine.options.Log().Warn("bans and overrides cannot be shared, so this node keeps those that it has", zap.Error(err))
	}
	return isFailing
}
