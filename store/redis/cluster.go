package redis

import (
	"errors"
	"net"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const maxRedirections = 4

// cluster spreads a request's items over their shards, since no script spans hash slots.
type cluster struct{ *topology }

func (c cluster) send(op op, items []item) store.Results {
	if op == opReserve && len(items) > 1 {
		return c.reserveInSteps(items)
	}
	return c.sendApart(op, items)
}

// reserveInSteps keeps refunds rare, since a reservation that is refunded could keep
// out another request meanwhile. The first step reserves only in the smallest limit,
// which is the likeliest to refuse and to be the client's own, and looks at the rest.
// Last come those that could get a key banned, or that a queue cannot always refund.
func (c cluster) reserveInSteps(items []item) store.Results {
	checks := make([]store.Check, len(items))
	goesLast := func(i int) bool {
		return checks[i].Zone.DryRun || checks[i].Limit.Ban > 0 || checks[i].Limit.Algorithm.Queues
	}
	ops, first := slices.Repeat([]op{opLook}, len(items)), -1
	for i := range items {
		checks[i] = items[i].Check
		if !goesLast(i) && (first < 0 || checks[i].Limit.Capacity() < checks[first].Limit.Capacity()) {
			first = i
		}
	}
	if first >= 0 {
		ops[first] = opReserve
	}
	results := c.sendEach(ops, items)

	// A check that has failed once would only make the request wait again. In a blocked
	// request, the look has said all there is to say, unless a ban may be due.
	apart := sender(c.sendApart)
	step := func(last bool) store.Step {
		return store.Step{Store: apart, Picks: func(i int) bool {
			needsAnswer := i != first && results[i].Err == nil && (checks[i].Limit.Ban > 0 || !results.Blocked())
			return needsAnswer && goesLast(i) == last
		}}
	}
	store.ReserveInSteps(apart, checks, results, store.Results.Blocked, step(false), step(true))

	// What stopped the request may have passed by the time it was judged. That has reserved
	// nothing, so the caller has to ask again, as it does after a recall.
	isUnpaid := func(r store.Result) bool { return r.Err == nil && r.Verdict == algorithms.Allowed && !r.Reserved }
	if i := slices.IndexFunc(results, isUnpaid); i >= 0 && !results.Blocked() {
		store.Cancel(apart, results)
		results[i].Verdict = algorithms.Leased
	}
	return results
}

// sendApart treats each item as a request of its own.
func (c cluster) sendApart(o op, items []item) store.Results {
	return c.sendEach(slices.Repeat([]op{o}, len(items)), items)
}

// sendEach sends all items at once, each with the op of its index.
func (c cluster) sendEach(ops []op, items []item) store.Results {
	patience := store.NewPatience(c.target.Timeout)
	results := store.ResultsFor(items)
	if err := c.awaitSlots(&patience); err != nil {
		return fail(results, err)
	}

	type sent struct {
		lane    *lane
		request *request
	}
	flights := make([]sent, len(items))
	for i := range items {
		if l := c.owner(items[i].Key); l != nil {
			flights[i] = sent{l, newRequest(ops[i], items[i:i+1])}
			l.submit(flights[i].request, &patience)
		}
	}
	for i, flight := range flights {
		if flight.lane == nil {
			results[i].Err = errNoOwner
			c.refreshSoon()
			continue
		}
		results[i] = flight.lane.await(flight.request, &patience)[0]
		c.follow(ops[i], items[i], &results[i], &patience)
		if err := results[i].Err; ops[i] == opLook && err != nil && !errors.Is(err, store.ErrNotApplied) {
			results[i].Err = store.NotApplied(err) // a look changes nothing, even if it has run
		}
	}
	return results
}

// follow sends an item again if its server only pointed to another one, or was
// dropped from the layout before it was asked.
func (c cluster) follow(op op, it item, result *store.Result, patience *store.Patience) {
	for range maxRedirections {
		var l *lane
		address, asking, redirected := redirection(result.Err)
		switch {
		case redirected:
			if !asking {
				c.noteRedirection()
			}
			l = c.laneFor(address)
		case errors.Is(result.Err, errClosed):
			l = c.owner(it.Key)
		}
		if l == nil || patience.Step() == 0 {
			return
		}
		r := newRequest(op, []item{it})
		r.asking = asking
		l.submit(r, patience)
		*result = l.await(r, patience)[0]
	}
}

func isRedirection(err error) bool {
	_, _, ok := redirection(err)
	return ok
}

// redirection reads a MOVED or an ASK.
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
	return isRedirection(err) || errors.Is(err, errMisrouted) || strings.Contains(err.Error(), "CROSSSLOT")
}
