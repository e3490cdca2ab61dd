package redis

import (
	"context"
	"errors"
	"net"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	sentinelInterval = time.Second
	// noNetwork makes a dial fail at its last step, once the address has been looked up.
	noNetwork = "none"
)

// watchSentinels keeps asking where the primary is, for as long as the lane has its
// present client. go-redis asks only when it dials, and otherwise listens to one
// Sentinel, even a dead one. After a planned failover the old primary goes on taking
// writes, so nothing else would show that they are lost.
func (l *lane) watchSentinels() {
	if l.target.SentinelMaster == "" {
		return
	}
	// This dialer replaces a Sentinel that does not answer, and drops the connection to
	// a server that is no longer the primary.
	go l.pollPrimary(l.client.Load().Options().Dialer)
}

func (l *lane) pollPrimary(dial func(ctx context.Context, network, address string) (net.Conn, error)) {
	var known primaryAt
	for {
		_, err := dial(context.Background(), noNetwork, "")
		if errors.Is(err, goredis.ErrClosed) {
			return
		}
		// go-redis leaves a subscription where it is, and recalls are no longer published there.
		if primary, found := errors.AsType[primaryAt](err); found {
			if known != "" && primary != known {
				signal(l.unheard)
			}
			known = primary
		}
		select {
		case <-time.After(sentinelInterval):
		case <-l.closing:
			return
		}
	}
}

// primaryAt is how a dial on noNetwork fails. It is the address that was looked up.
type primaryAt string

func (address primaryAt) Error() string { return "the primary is " + string(address) }
