package redis

import (
	"context"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/store"
)

// An errand is a command that takes a lane's connection between two round trips.
type errand struct {
	command []any
	asking  bool
	reply   *goredis.Cmd
	done    chan error
}

func (l *lane) runErrand(command []any, asking bool) (*goredis.Cmd, error) {
	l.start()
	if err := l.breaker.err(); err != nil {
		return nil, err
	}
	e := &errand{command: command, asking: asking, done: make(chan error, 1)}
	select {
	case l.errands <- e:
	case <-l.closed:
		return nil, errClosed
	}
	err := <-e.done
	return e.reply, err
}

// serveErrand probes a server that has not answered, so that a node without traffic learns of an outage.
func (l *lane) serveErrand(e *errand) {
	if err := l.breaker.err(); err != nil {
		e.done <- err
		return
	}
	ctx, pipe := context.Background(), l.client.Load().Pipeline()
	if e.asking {
		pipe.Do(ctx, "asking")
	}
	e.reply = pipe.Do(ctx, e.command...)
	_, err := pipe.Exec(ctx)
	isBroken := lacksReply(err)
	if refusedWhole(err) {
		err = store.NotApplied(err)
	}
	e.done <- err
	if isBroken {
		l.probe()
	}
}
