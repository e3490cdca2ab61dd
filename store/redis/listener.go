package redis

import (
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	// pingInterval is how soon a subscription that has gone silent is noticed.
	pingInterval = time.Second
	// maxListenPause spaces the attempts on a server on which subscriptions do not work.
	maxListenPause = 30 * time.Second
)

// listen keeps a subscription to this node's recalls, for as long as the server is in use
// and allows it. Each lane has its own, so that a script can count the listeners on its
// own server: without one, a lease's holder is not worth waiting for.
func (l *lane) listen() {
	defer close(l.listened)
	for pause := probeInterval; ; pause = min(2*pause, maxListenPause) {
		for l.breaker.err() != nil || !l.mayListen.Load() {
			select {
			case <-l.probed:
				pause = probeInterval
			case <-l.closing:
				return
			}
		}
		began := time.Now()
		l.subscribe()
		if time.Since(began) > maxListenPause {
			pause = probeInterval
		}
		l.cannotListen.Store(pause > 4*probeInterval)
		select {
		case <-time.After(pause):
		case <-l.closing:
			return
		}
	}
}

// subscribe returns when the subscription has ended.
func (l *lane) subscribe() {
	client := l.client.Load()
	subscription := client.Subscribe(context.Background())
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		select {
		case <-l.closing:
		case <-l.unheard:
		case <-ended:
		}
		_ = subscription.Close()
	}()

	if subscription.Subscribe(context.Background(), l.target.recallChannel()) == nil {
		l.receive(subscription)
	}
	if l.listening.Swap(false) {
		l.target.listening.Add(-1)
		l.target.listener.Disconnected()
		// Without this, a node that has no traffic would not know of an outage.
		l.verify()
	}
}

func (l *lane) receive(subscription *goredis.PubSub) {
	for asked := time.Now(); ; {
		message, err := subscription.ReceiveTimeout(context.Background(), pingInterval)
		switch message := message.(type) {
		case *goredis.Subscription:
			if !l.listening.Swap(true) {
				l.target.listening.Add(1)
			}
		case *goredis.Message:
			if lease, err := strconv.ParseInt(message.Payload, 10, 64); err == nil {
				l.target.listener.Recalled(lease)
			}
		}
		switch {
		case err == nil:
			asked = time.Time{}
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return
		case asked.IsZero():
			asked = time.Now()
			if subscription.Ping(context.Background()) != nil {
				return
			}
		case time.Since(asked) >= l.target.ioTimeout():
			return
		}
	}
}

// signal wakes whoever waits on a channel, and never blocks. A buffered one keeps it for the next to wait.
func signal(channel chan struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}
