package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"
)

// sample is one case in one round.
type sample struct {
	bare, limited loads
	redis         redisUse
	// waited is the part of Sluice's requests that waited for Redis.
	waited float64
	// bytesPerKey is resident in Caddy, where every key is new.
	bytesPerKey float64
}

func (s sample) ratio() float64 {
	return s.limited.perSecond() / s.bare.perSecond()
}

// measure starts a site with the case's limits and one without, and compares them.
func measure(c benchCase, o options, work string) (sample, error) {
	t := trial{benchCase: c}
	var s site
	var err error
	if c.proxies {
		backend := startBackend()
		defer backend.Close()
		s.backend = backend.URL
	}
	if t.bare, err = startFleet(c, s, work); err != nil {
		return sample{}, err
	}
	defer t.bare.stop()
	if c.redis {
		if t.store, err = startRedis(o.programs.redis, work, c.redisDelay); err != nil {
			return sample{}, err
		}
		defer t.store.stop()
		s.redisAddr = t.store.addr
	}
	s.limits = c.limits
	if t.limited, err = startFleet(c, s, work); err != nil {
		return sample{}, err
	}
	defer t.limited.stop()
	return t.run(int(o.duration / slice))
}

// trial is a case with its servers running.
type trial struct {
	benchCase
	bare, limited fleet
	store         *redisServer // nil for a case in memory
}

// warmUp grows the heaps and opens the connections. Keys that return have then come
// four times.
func (t trial) warmUp() error {
	err := t.alternate(1, &sample{})
	for err == nil && t.pattern == inTurn && t.connections > 1 && t.limited[0].served < 4*t.keys {
		_, err = t.limited.runSlice(t.benchCase)
	}
	return err
}

func (t trial) use() (nodeUse, error) {
	if _, ours := t.product.(sluice); !ours {
		return nodeUse{}, nil
	}
	return t.limited.use()
}

func (t trial) run(slices int) (s sample, err error) {
	if err := t.warmUp(); err != nil {
		return s, err
	}
	before, err := t.use()
	if err != nil {
		return s, err
	}
	work := func() error { return t.alternate(slices, &s) }
	if t.store == nil {
		err = work()
	} else {
		s.redis, err = t.store.watch(work)
	}
	grown := t.limited.residentBytes() - t.bare.residentBytes()
	after, useErr := t.use()
	if err := errors.Join(err, useErr, t.checkStatuses(s)); err != nil {
		return s, err
	}
	if t.pattern == allNew && after.keys > 0 && t.limits.entries == 0 {
		s.bytesPerKey = grown / after.keys
	}
	if t.store == nil {
		return s, nil
	}

	s.waited = 1
	if after.decided > 0 {
		s.waited = (after.waited - before.waited) / (after.decided - before.decided)
	} else if s.redis.scriptCalls < s.limited.total().Requests {
		return s, fmt.Errorf("%d script calls cannot have decided %d requests", s.redis.scriptCalls, s.limited.total().Requests)
	}
	s.redis.bytesPerKey, err = t.store.weighKeys(t.keysInRedis())
	return s, err
}

// keysInRedis is 0 where it is not known.
func (t trial) keysInRedis() int {
	switch {
	case t.limits.entries > 0:
	case t.pattern == allNew:
		return t.limited[0].served * t.limits.zones
	case t.pattern == inTurn && t.limits.window > time.Hour && t.limits.zoneOption == "":
		return min(t.keys, t.limited[0].served) * t.limits.zones
	}
	return 0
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
	status, _, err := get(t.limited[0].url(), "key-1")
	if err == nil && status != http.StatusTooManyRequests {
		return fmt.Errorf("the flooded key got status %d, want 429", status)
	}
	return err
}
