package redis

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

//go:embed permissions.lua
var permissionsScript string

var probeLimit = &algorithms.Limit{Algorithm: algorithms.FixedWindow, Events: algorithms.MaxEvents, Window: algorithms.Second}

func (l *lane) probeChecks() []store.Check {
	return []store.Check{{Key: l.probeKey(), Limit: probeLimit, Claim: algorithms.Claim{Cost: 1}}}
}

// probe opens or closes the breaker.
func (l *lane) probe() {
	took, err := l.tryWrite()
	switch _, _, redirected := redirection(err); {
	case errors.Is(err, goredis.Nil):
		l.breaker.open(fmt.Errorf("no Sentinel knows a master named %q", l.target.SentinelMaster))
	case err != nil && !redirected:
		l.breaker.open(err)
		l.hangUp()
	case took > l.target.Timeout:
		l.breaker.open(errTimeout)
	default:
		l.breaker.close()
	}
}

// tryWrite writes a key and removes it: a server that is read-only or out of
// memory still answers PING. The first round trips may include a login or the
// script's text, so only the last is timed.
func (l *lane) tryWrite() (took time.Duration, err error) {
	checks := l.probeChecks()
	if err := l.checkPermissions(checks[0].Key); err != nil {
		return 0, err
	}
	for _, op := range []store.Op{store.Take, store.Reset} {
		c, began := new(call), time.Now()
		c.add(newRequest(op, checks))
		if err := errors.Join(l.send([]*call{c})[0], c.requests[0].results[0].Err); err != nil {
			return 0, err
		}
		took = time.Since(began)
	}
	return took, nil
}

// checkPermissions finds a gap in the ACL before a request does. The script
// would take some refusals for an unused key, and so stop limiting.
func (l *lane) checkPermissions(key store.Key) error {
	name := string(l.target.appendKeyName(nil, key))
	denied, err := l.client.Eval(context.Background(), permissionsScript, []string{name}).Text()
	if denied != "" {
		return fmt.Errorf("the ACL user lacks permissions: add %s", denied)
	}
	return err
}

// hangUp makes the next probe dial afresh: the address may lead to another server
// by now, and go-redis slows down after many failed dials. A Sentinel client
// follows the primary by itself, and would forget the Sentinels that it has found.
func (l *lane) hangUp() {
	if l.target.SentinelMaster == "" {
		_ = l.client.Close()
		l.client = l.target.client(l.address)
	}
}

// verify finds a failure that no request has met yet. Unlike probe, it may be
// called from any goroutine.
func (l *lane) verify() {
	for range failuresToOpen {
		r := newRequest(store.Peek, l.probeChecks())
		l.submit(r, l.target.deadline())
		if l.await(r)[0].Err == nil {
			return
		}
	}
}
