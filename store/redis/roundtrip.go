package redis

import (
	"context"
	"slices"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"
)

// fullTime is how long a server that was out of memory is taken to stay so.
const fullTime = time.Second

// send runs the calls, and returns the failure of each. Those that a full server refuses
// are sent again, with leave to write all the same.
func (l *lane) send(calls []*call) []error {
	failures := make([]error, len(calls))
	all := func(error) bool { return true }
	fullAt := l.fullAt.Load()
	if fullAt != nil && time.Since(*fullAt) < fullTime {
		l.runScript(fullScript, calls, failures, all)
		return failures
	}

	l.runScript(usualScript, calls, failures, all)
	isFull := func(err error) bool { return goredis.IsOOMError(err) && refusedWhole(err) }
	switch {
	case slices.ContainsFunc(failures, isFull):
		l.noteFull()
		l.runScript(fullScript, calls, failures, isFull)
	case slices.Contains(failures, nil):
		l.fullAt.Store(nil)
	}
	return failures
}

// noteFull logs once a minute, since a server at its cap goes in and out of it.
func (l *lane) noteFull() {
	now := time.Now()
	l.fullAt.Store(&now)
	if now.Sub(l.loggedFull) > time.Minute {
		l.loggedFull = now
		l.target.Log().Warn("Redis is full, so the zones with the most keys count their new ones on each node: raise maxmemory", zap.String("address", l.address))
	}
}

// runScript makes one round trip with the calls whose failure so far is picked, and a
// second if the server has lost the script.
func (l *lane) runScript(s *script, calls []*call, failures []error, picks func(error) bool) {
	commands := make([][]any, len(calls))
	for i, c := range calls {
		if picks(failures[i]) {
			commands[i] = l.command(c, s)
			c.written = false
		}
	}
	l.pipeline(calls, commands, failures)

	var again bool
	for i, err := range failures {
		if commands[i] == nil || !goredis.HasErrorPrefix(err, "NOSCRIPT") {
			commands[i] = nil
			continue
		}
		commands[i][0], commands[i][1] = "eval", s.text
		calls[i].written = false
		again = true
	}
	if again {
		l.pipeline(calls, commands, failures)
	}
}

func (l *lane) pipeline(calls []*call, commands [][]any, failures []error) {
	ctx, pipe := context.Background(), l.client.Load().Pipeline()
	replies := make([]*goredis.Cmd, len(calls))
	for i, command := range commands {
		if command == nil {
			continue
		}
		if calls[i].requests[0].asking {
			pipe.Do(ctx, "asking")
		}
		replies[i] = pipe.Do(ctx, command...)
		if l.target.Steady != nil {
			calls[i].asked = l.target.Steady()
		}
	}
	_, pipeErr := pipe.Exec(ctx)
	for i, reply := range replies {
		if reply == nil {
			continue
		}
		text, err := reply.Text()
		switch {
		case !calls[i].written:
			err = pipeErr // a failed login is not reported on the commands
		case err == nil:
			err = calls[i].read([]byte(text), &l.clock)
		}
		failures[i] = err
	}
}
