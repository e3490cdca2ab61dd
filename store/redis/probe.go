package redis

import (
	"cmp"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

//go:embed permissions.lua
var permissionsScript string

// probeRounds times the algorithms is how many keys a probe uses on a server that
// might be sharded. All 18 are on one of two shards once in 130,000 times.
const probeRounds = 3

var errOldServer = errors.New("the server cannot run the scripts of Redis 7: upgrade to Redis 7.0 or later, or to Valkey")

// probe opens or closes the breaker.
func (l *lane) probe() {
	wasSharded := l.target.sharded.Load()
	took, err := l.tryRequests()
	if !wasSharded && showsShards(err) {
		l.onShards()
		took, err = l.tryRequests()
	}
	// One slow probe is no outage: it may be this process that was held up.
	if err == nil && took > l.target.Timeout && l.breaker.err() == nil {
		took, err = l.tryRequests()
	}
	redirected := isRedirection(err)
	if redirected {
		l.onRedirection()
	}
	switch {
	case errors.Is(err, goredis.Nil):
		l.breaker.open(fmt.Errorf("no Sentinel knows a master named %q", l.target.SentinelMaster))
	case err != nil && strings.Contains(err.Error(), "Error compiling script"):
		l.breaker.open(errOldServer)
	case err != nil && !redirected:
		if errors.Is(err, io.EOF) {
			err = fmt.Errorf("%w: the server hangs up; it may want rediss://, or be a proxy that passes no scripts", err)
		}
		l.breaker.open(err)
		l.hangUp()
	case took > l.target.Timeout:
		l.breaker.open(errTimeout)
	default:
		l.breaker.close()
		signal(l.probed)
	}
}

// probeChecks has keys of its own for every algorithm, so that nodes which probe
// at once do not meet.
func (l *lane) probeChecks() (checks []store.Check) {
	rounds, ownsAny := probeRounds, true
	if l.target.sharded.Load() {
		rounds = 1
	}
	for _, algorithm := range slices.Repeat(algorithms.All, rounds) {
		limit := &algorithms.Limit{Algorithm: algorithm, Events: 1, Window: 10 * algorithms.Second, Burst: 1, Reserves: algorithm.Reserves}
		check := store.Check{Zone: new(store.Zone), Limit: limit, Cost: 1, Request: 1}
		check.Key = randomKey()
		for tries := 0; ownsAny && !l.owns(check.Key); tries++ {
			check.Key = randomKey()
			ownsAny = tries < 4*slotCount // a server that a redirection named may own none
		}
		checks = append(checks, check)
	}
	return checks
}

func randomKey() (key store.Key) {
	_, _ = rand.Read(key[:]) // it never fails
	return key
}

// tryRequests does what real ones do: a server that is read-only still
// answers PING. It charges keys together, looks for each by itself, and
// removes them. The first round trips may include a login or the script's text, so
// only the last is timed.
func (l *lane) tryRequests() (took time.Duration, err error) {
	checks := l.probeChecks()
	if err := l.checkServer(checks[0].Key); err != nil {
		return 0, err
	}
	together := len(checks)
	if l.target.sharded.Load() {
		together = 1
	}
	if _, err := l.try(opReserve, checks, together); err != nil {
		return 0, err
	}

	var lost error
	if together > 1 {
		seen, err := l.try(opPeek, checks, 1)
		if err != nil {
			return 0, err
		}
		// A proxy that sends a script to the shard of its first key gives no error.
		for i := range seen {
			if seen[i].Used == 0 && checks[i].Limit.Algorithm != algorithms.FixedWindow { // whose window may have just ended
				lost = errMisrouted
			}
		}
	}
	began := time.Now()
	_, err = l.try(opReset, checks, together)
	return time.Since(began), cmp.Or(err, lost)
}

// try sends the checks in one round trip, that many to a call.
func (l *lane) try(op op, checks []store.Check, together int) (results store.Results, err error) {
	var calls []*call
	for some := range slices.Chunk(checks, together) {
		c := new(call)
		c.add(newRequest(op, itemsOf(some, checkItem)))
		calls = append(calls, c)
	}
	for i, failure := range l.send(calls) {
		// That one key is another server's must not hide what is wrong with the next.
		if err == nil || isRedirection(err) && failure != nil {
			err = failure
		}
		for _, result := range calls[i].requests[0].results {
			results = append(results, result)
			err = cmp.Or(err, result.Err)
		}
	}
	return results, err
}

// checkServer finds a gap in the ACL before a request does: the script would take
// some refusals for an unused key, and so stop limiting.
func (l *lane) checkServer(key store.Key) error {
	name := string(l.target.appendKeyName(nil, key))
	client, channel := l.client.Load(), l.target.recallChannel()
	answers, err := client.Eval(context.Background(), permissionsScript, []string{name}, channel).StringSlice()
	// A proxy wants a key to route by, and a Cluster's node takes only its own.
	if isRedirection(err) && l.target.sharded.Load() {
		l.onRedirection()
		answers, err = client.Eval(context.Background(), permissionsScript, nil, channel, name).StringSlice()
	}
	switch {
	case err != nil:
		return err
	case len(answers) != 4:
		return errBadReply
	case answers[0] != "":
		return fmt.Errorf("the ACL user lacks permissions, or the commands are disabled: add %s", answers[0])
	}
	l.noteWarnings(answers[1], answers[2])
	l.noteLeaseRules(answers[3])
	return nil
}

// noteLeaseRules takes the ACL rules that leases lack.
func (l *lane) noteLeaseRules(rules string) {
	if l.target.NoLeases || l.target.listener == nil {
		return
	}
	l.mayListen.Store(rules == "")
	if rules == "" {
		l.noLeases.Store(nil)
		return
	}
	why := "the ACL user lacks permissions: add " + strings.Replace(rules, "&", "&"+l.target.Prefix+"*", 1)
	l.noLeases.Store(&why)
	if !l.target.toldOfRules.Swap(true) {
		l.target.Log().Warn("leases are off, so every request waits for Redis", zap.String("address", l.address), zap.String("warning", why))
	}
}

func (l *lane) noteWarnings(policy, clusterRules string) {
	var warnings []string
	if policy != "" && policy != "noeviction" {
		warnings = append(warnings, "maxmemory-policy is "+policy+", so a full Redis silently forgets limits: set it to noeviction")
	}
	if clusterRules != "" && l.target.sharded.Load() {
		warnings = append(warnings, "the ACL user cannot follow a Cluster's slots as they move: add "+clusterRules)
	}
	warning := strings.Join(warnings, "; ")
	if before := l.warning.Swap(&warning); warning != "" && (before == nil || *before != warning) {
		l.target.Log().Warn("Redis may lose counts", zap.String("address", l.address), zap.String("warning", warning))
	}
}

// hangUp makes the next probe dial afresh: the address may lead to another server
// by now, and go-redis slows down after many failed dials. A Sentinel client
// follows the primary by itself, and would forget the Sentinels that it has found,
// so it stays for as long as its login there does.
func (l *lane) hangUp() {
	if login := l.target.current().SentinelPassword; l.target.SentinelMaster == "" || login != l.sentinelLogin {
		_ = l.client.Swap(l.target.primary(l.address)).Close()
		l.sentinelLogin = login
		l.watchSentinels()
	}
}

// verify finds a failure that no request has met yet. Unlike probe, it may be
// called from any goroutine.
func (l *lane) verify() {
	l.start()
	if l.breaker.err() != nil {
		return // it is being probed all the time
	}
	done := make(chan struct{})
	select {
	case l.probeNow <- done:
		<-done
	case <-l.closed:
	}
}
