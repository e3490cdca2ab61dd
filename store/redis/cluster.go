package redis

import (
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxRedirections = 4

// cluster spreads a request's checks over their shards. No script spans slots,
// so it charges each and refunds them if one refuses. That can refuse another
// request a little early, and never admits too many.
type cluster struct{ *topology }

func (c cluster) Do(op store.Op, checks []store.Check) []store.Result {
	each := scatter(c)
	if op != store.Take || len(checks) == 1 {
		return each.Do(op, checks)
	}

	// Some charges wait until the rest have passed: for a moment a needless one
	// could get a key banned, and a place in a queue cannot always be given back.
	waits := func(i int) bool {
		return checks[i].Dry || checks[i].Limit.Ban > 0 || checks[i].Limit.Algorithm.Queues
	}
	results := make([]store.Result, len(checks))
	store.DoSome(each, store.Take, checks, results, func(i int) bool { return !waits(i) })
	if store.Blocked(checks, results) {
		op = store.Knock
	}
	store.DoSome(each, op, checks, results, waits)
	if store.Blocked(checks, results) {
		store.Undo(each, checks, results)
	}
	return results
}

// scatter treats each check as a request of its own, and sends all at once.
type scatter cluster

func (s scatter) Do(op store.Op, checks []store.Check) []store.Result {
	deadline := s.target.deadline()
	results := make([]store.Result, len(checks))
	if err := s.awaitSlots(deadline); err != nil {
		return fail(results, err)
	}

	type sent struct {
		lane    *lane
		request *request
	}
	flights := make([]sent, len(checks))
	for i := range checks {
		if l := s.owner(checks[i].Key); l != nil {
			flights[i] = sent{l, newRequest(op, checks[i:i+1])}
			l.submit(flights[i].request, deadline)
		}
	}
	for i, flight := range flights {
		if flight.lane == nil {
			results[i].Err = errNoOwner
			s.refreshSoon()
			continue
		}
		results[i] = flight.lane.await(flight.request)[0]
		s.follow(op, checks[i:i+1], &results[i], deadline)
	}
	return results
}

// follow sends a check again if its server only pointed to another one.
func (s scatter) follow(op store.Op, check []store.Check, result *store.Result, deadline time.Time) {
	for range maxRedirections {
		address, asking, redirected := redirection(result.Err)
		if !redirected || time.Now().After(deadline) {
			return
		}
		l := s.laneFor(address)
		if l == nil {
			return
		}
		if !asking {
			s.refreshSoon()
		}
		r := newRequest(op, check)
		r.asking = asking
		l.submit(r, deadline)
		*result = l.await(r)[0]
	}
}

func redirection(err error) (address string, asking, ok bool) {
	reply, isReply := errors.AsType[goredis.Error](err)
	if !isReply {
		return "", false, false
	}
	if address, ok := goredis.IsMovedError(reply); ok {
		return address, false, true
	}
	address, ok = goredis.IsAskError(reply)
	return address, true, ok
}
