package sluice

import (
	"crypto/sha256"
	"encoding/json"
	"time"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/observe"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/store/redis"
)

const (
	// retireDelay lets the requests that a replaced config has accepted reach its store.
	retireDelay = 2 * time.Second
	exitPoll    = 200 * time.Millisecond
)

// handover is where the app of one config leaves its inheritance for the next.
var handover = caddy.NewUsagePool()

// An inheritance is what outlives a config.
type inheritance struct {
	engine   *engine.Engine
	counters *observe.Counters
	bodies   *buffer.Pool
	backends *caddy.UsagePool // of *sharedBackend, by backendID
}

// inherit makes the inheritance if no app has yet. No app gives it up, so that taking
// all limits out of the config and putting them back hands out no fresh quota.
func inherit(clock limiter.Clock) *inheritance {
	found, _, _ := handover.LoadOrNew(config.Name, func() (caddy.Destructor, error) {
		redis.RouteLogs(currentLog)
		counters := observe.NewCounters()
		e := engine.New(engine.Options{Clock: clock, Log: currentLog, OnStoreError: counters.StoreFailed, OnRoundTrip: counters.StoreAnswered})
		in := &inheritance{engine: e, counters: counters, bodies: buffer.NewPool(), backends: caddy.NewUsagePool()}
		go in.closeOnExit()
		return in, nil
	})
	return found.(*inheritance)
}

// closeOnExit polls, since Caddy waits for requests before it exits, and has no hook
// that reaches those that an earlier config still keeps waiting.
func (in *inheritance) closeOnExit() {
	for !caddy.Exiting() {
		time.Sleep(exitPoll)
	}
	in.engine.Close()
}

// Destruct is what a pool asks of its values. It is never called.
func (*inheritance) Destruct() error { return nil }

// currentLog is the running config's log.
func currentLog() *zap.Logger { return caddy.Log().Named(config.Name) }

// A sharedBackend belongs to all configs with the same store settings, so that a reload
// keeps its connections.
type sharedBackend struct {
	*engine.Backend
	id backendID
}

// The backendID of memory is the zero value.
type backendID struct {
	redis [sha256.Size]byte // a hash, since the pool may print its keys
	deny  bool
}

func (in *inheritance) acquireBackend(options *config.Store) (*sharedBackend, error) {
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
		id = backendID{redis: sha256.Sum256(text), deny: options.Denies()}
	}

	found, _, err := in.backends.LoadOrNew(id, func() (caddy.Destructor, error) {
		if settings == nil {
			return &sharedBackend{in.engine.OpenMemory(), id}, nil
		}
		settings.Reread = options.Resolve
		backend, err := in.engine.OpenRedis(*settings, id.deny)
		return &sharedBackend{backend, id}, err
	})
	if err != nil {
		return nil, err
	}
	return found.(*sharedBackend), nil
}

func (in *inheritance) releaseBackend(b *sharedBackend) error {
	_, err := in.backends.Delete(b.id)
	return err
}

// Destruct runs when the last config has released the backend.
func (b *sharedBackend) Destruct() error {
	if caddy.Exiting() {
		b.Retire() // this is the last chance to pay Redis what it is owed
	} else {
		time.AfterFunc(retireDelay, b.Retire)
	}
	return nil
}
