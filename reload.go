package sluice

import (
	"crypto/sha256"
	"encoding/json"
	"sync/atomic"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/observe"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/internal/request/cutoff"
	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/redis"
)

const (
	// retireDelay lets the requests that a replaced config has accepted reach its store.
	retireDelay = 2 * time.Second
	exitPoll    = 200 * time.Millisecond
)

// handover is where the app of one config leaves the node's state for the next.
var handover = caddy.NewUsagePool()

// A nodeState is what outlives a config.
type nodeState struct {
	engine   *engine.Engine
	counters *observe.Counters
	bodies   *buffer.Pool
	metered  cutoff.List
	backends *caddy.UsagePool // of *sharedBackend, by backendID
	// exitDelay is the running config's shutdown_delay, in which Caddy still takes new requests.
	exitDelay atomic.Int64
}

// takeOverState makes the state if no app has yet. No app gives it up, so that taking
// all limits out of the config and putting them back hands out no fresh quota.
func takeOverState(clock limiter.Clock) *nodeState {
	found, _, _ := handover.LoadOrNew(config.Name, func() (caddy.Destructor, error) {
		counters := observe.NewCounters()
		e := engine.New(engine.Options{Clock: clock, Log: currentLog, OnStoreError: counters.StoreFailed, OnRoundTrip: counters.StoreAnswered})
		s := &nodeState{engine: e, counters: counters, bodies: buffer.NewPool(), backends: caddy.NewUsagePool()}
		go s.closeOnExit()
		return s, nil
	})
	return found.(*nodeState)
}

// closeOnExit polls, since Caddy waits for requests before it exits, and has no hook
// that reaches those that an earlier config still keeps waiting.
func (s *nodeState) closeOnExit() {
	for !caddy.Exiting() {
		time.Sleep(exitPoll)
	}
	time.Sleep(time.Duration(s.exitDelay.Load()))
	s.engine.Close()
	// By default Caddy waits for an open request until it is killed, and no Cleanup runs.
	s.backends.Range(func(_, backend any) bool {
		if leases := backend.(*sharedBackend).Leases; leases != nil {
			leases.HandBack()
		}
		return true
	})
}

// Destruct is what a pool asks of its values. It is never called.
func (*nodeState) Destruct() error { return nil }

// runningApp is that of the running config, or caddy.ErrNotConfigured.
func runningApp() (*App, error) {
	module, err := caddy.ActiveContext().AppIfConfigured(config.Name)
	if err != nil {
		return nil, err
	}
	return module.(*App), nil
}

// currentLog is the running config's log.
func currentLog() *zap.Logger { return caddy.Log().Named(config.Name) }

// A sharedBackend belongs to all configs with the same store settings, so that a reload
// keeps its connections.
type sharedBackend struct {
	*engine.Backend
	id     backendID
	engine *engine.Engine
}

// The backendID of memory is the zero value.
type backendID struct {
	redis     [sha256.Size]byte // a hash, since the pool may print its keys
	onFailure lease.Failure
}

func (s *nodeState) acquireBackend(options *config.Store) (*sharedBackend, error) {
	settings, err := options.Resolve()
	if err != nil {
		return nil, err
	}
	var id backendID
	if settings != nil {
		text, err := json.Marshal(settings)
		if err != nil {
			return nil, err
		}
		id = backendID{redis: sha256.Sum256(text), onFailure: options.Failure()}
	}

	found, _, err := s.backends.LoadOrNew(id, func() (caddy.Destructor, error) {
		if settings == nil {
			return &sharedBackend{s.engine.OpenMemory(), id, s.engine}, nil
		}
		redis.RouteLogs(currentLog)
		settings.Reread = options.Resolve
		backend, err := s.engine.OpenRedis(*settings, id.onFailure)
		return &sharedBackend{backend, id, s.engine}, err
	})
	if err != nil {
		return nil, err
	}
	return found.(*sharedBackend), nil
}

func (s *nodeState) releaseBackend(b *sharedBackend) error {
	_, err := s.backends.Delete(b.id)
	return err
}

// Destruct runs when the last config has released the backend.
func (b *sharedBackend) Destruct() error {
	if caddy.Exiting() {
		b.HandBack()
		b.Retire()
		b.engine.LogUnsent()
		return nil
	}
	go func() {
		b.HandBack()
		time.Sleep(retireDelay)
		b.Retire()
	}()
	return nil
}
