package redis

import (
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/store"
)

const maxRedirections = 4

// cluster spreads a request's checks over their shards. No script spans slots,
// so it charges each and refunds them if one refuses. That never admits too many.
type cluster struct{ *topology }

func (c cluster) Do(op store.Op, checks []store.Check) []store.Result {
	each := scatter(c)
	if op != store.Take || len(checks) == 1 {
		return each.Do(op, checks)
	}

	// A charge that is refunded later could keep out another request meanwhile. So
	// the first step charges only the smallest limit, which is the likeliest to
	// refuse and to be the client's own, and just looks at the rest. Last come the
	// charges that could get a key banned, or that a queue cannot always give back.
	last := func(i int) bool {
		return checks[i].Dry || checks[i].Limit.Ban > 0 || checks[i].Limit.Algorithm.Queues
	}
	ops, first := slices.Repeat([]store.Op{store.Peek}, len(checks)), -1
	for i := range checks {
		if !last(i) && (first < 0 || checks[i].Limit.Capacity() < checks[first].Limit.Capacity()) {
			first = i
		}
	}
	if first >= 0 {
		ops[first] = store.Take
	}
	results := each.each(ops, checks)

	// A check that has failed once would only make the request wait again.
	open := func(i int) bool { return i != first && results[i].Err == nil }
	if !store.Blocked(checks, results) {
		store.DoSome(each, store.Take, checks, results, func(i int) bool { return open(i) && !last(i) })
	}
	if !store.Blocked(checks, results) {
		store.DoSome(each, store.Take, checks, results, func(i int) bool { return open(i) && last(i) })
	} else {
		store.DoSome(each, store.Knock, checks, results, func(i int) bool { return open(i) && checks[i].Limit.Ban > 0 })
	}
	if store.Blocked(checks, results) {
		store.Undo(each, checks, results)
	}
	return results
}

// scatter treats each check as a request of its own, and sends all at once.
type scatter cluster

func (s scatter) Do(op store.Op, checks []store.Check) []store.Result {
	return s.each(slices.Repeat([]store.Op{op}, len(checks)), checks)
}

// each applies to each check the operation in its place.
func (s scatter) each(ops []store.Op, checks []store.Check) []store.Result {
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
			flights[i] = sent{l, newRequest(ops[i], checks[i:i+1])}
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
		s.follow(ops[i], checks[i:i+1], &results[i], deadline)
		if err := results[i].Err; ops[i] == store.Peek && err != nil && !errors.Is(err, store.ErrNotApplied) {
			results[i].Err = notApplied(err) // a look changes nothing, even if it has run
		}
	}
	return results
}

// follow sends a check again if its server only pointed to another one, or was
// dropped from the layout before it was asked.
func (s scatter) follow(op store.Op, check []store.Check, result *store.Result, deadline time.Time) {
	for range maxRedirections {
		var l *lane
		address, asking, redirected := redirection(result.Err)
		switch {
		case redirected && !asking:
			s.noteRedirection()
			fallthrough
		case redirected:
			l = s.laneFor(address)
		case errors.Is(result.Err, errClosed):
			l = s.owner(check[0].Key)
		}
		if l == nil || time.Now().After(deadline) {
			return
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
	if address, ok = goredis.IsMovedError(reply); !ok {
		address, ok = goredis.IsAskError(reply)
		asking = ok
	}
	// Redis writes an IPv6 address without brackets.
	if colon := strings.LastIndexByte(address, ':'); colon >= 0 {
		address = net.JoinHostPort(strings.Trim(address[:colon], "[]"), address[colon+1:])
	}
	return address, asking, ok
}

var errMisrouted = errors.New("the keys of one script are kept on different shards")

// showsShards reports whether err could only come from a server that keeps its
// keys on several shards.
func showsShards(err error) bool {
	if err == nil {
		return false
	}
	_, _, redirected := redirection(err)
	return redirected || errors.Is(err, errMisrouted) || strings.Contains(err.Error(), "CROSSSLOT")
}
