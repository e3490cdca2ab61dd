package main

import (
	"errors"
	"fmt"
	"net/http"
)

// sample is one case in one round.
type sample struct {
	bare, limited loads
	redis         redisUse
}

func (s sample) ratio() float64 {
	return s.limited.perSecond() / s.bare.perSecond()
}

// measure starts a server with the case's limits and one without, and compares them.
func measure(c benchCase, o options, work string) (sample, error) {
	t := trial{benchCase: c}
	var redisAddr string
	var err error
	if c.redis {
		if t.store, err = startRedis(o.programs.redis, work, c.redisDelay); err != nil {
			return sample{}, err
		}
		defer t.store.stop()
		redisAddr = t.store.addr
	}
	if t.bare, err = startServer(c.product, limits{}, "", work); err != nil {
		return sample{}, err
	}
	defer t.bare.stop()
	if t.limited, err = startServer(c.product, c.limits, redisAddr, work); err != nil {
		return sample{}, err
	}
	defer t.limited.stop()
	return t.run(int(o.duration / slice))
}

// trial is a case with its servers running.
type trial struct {
	benchCase
	bare, limited *server
	store         *redisServer // nil for a case in memory
}

func (t trial) run(slices int) (s sample, err error) {
	// The first slices grow the heaps, open the connections and create the keys.
	if err := t.alternate(1, &sample{}); err != nil {
		return s, err
	}
	work := func() error { return t.alternate(slices, &s) }
	if t.store == nil {
		err = work()
	} else {
		s.redis, err = t.store.watch(work)
	}
	if err != nil {
		return s, err
	}
	if err := errors.Join(t.checkStatuses(s), t.checkRedisWasUsed(s)); err != nil || t.store == nil {
		return s, err
	}
	s.redis.bytesPerKey, err = t.store.weighKeys()
	return s, err
}

// alternate loads the two servers in turn, so that both meet the same noise.
func (t trial) alternate(slices int, into *sample) error {
	for range slices {
		bare, err := t.bare.runSlice(t.benchCase)
		if err != nil {
			return err
		}
		limited, err := t.limited.runSlice(t.benchCase)
		if err != nil {
			return err
		}
		into.bare, into.limited = append(into.bare, bare), append(into.limited, limited)
	}
	return nil
}

func (t trial) checkStatuses(s sample) error {
	if rejected := s.bare.total().Rejected; rejected > 0 {
		return fmt.Errorf("the bare server rejected %d requests", rejected)
	}
	total := s.limited.total()
	if !t.refused {
		if total.Rejected > 0 {
			return fmt.Errorf("%d of %d requests were rejected, want none", total.Rejected, total.Requests)
		}
		return nil
	}
	if total.Rejected < total.Requests*99/100 {
		return fmt.Errorf("%d of %d requests were rejected, want nearly all", total.Rejected, total.Requests)
	}
	return t.checkRefusal()
}

// checkRefusal asks for one status, because wrk cannot tell a 429 from a 500
// without slowing down.
func (t trial) checkRefusal() error {
	status, _, err := get(t.limited.url(), "key-1")
	if err == nil && status != http.StatusTooManyRequests {
		return fmt.Errorf("the flooded key got status %d, want 429", status)
	}
	return err
}

func (t trial) checkRedisWasUsed(s sample) error {
	if t.store == nil {
		return nil
	}
	// One call can admit at most one request from each connection.
	total := s.limited.total()
	if calls := s.redis.scriptCalls; calls == 0 || calls*t.connections < total.Requests-total.Rejected {
		return fmt.Errorf("%d script calls cannot have decided %d requests", calls, total.Requests)
	}
	if _, ours := t.product.(sluice); ours {
		return checkNoFallback(t.limited)
	}
	return nil
}
