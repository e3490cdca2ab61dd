package sluice

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/fallback"
	"github.com/caddysluice/caddy-sluice/store/redis"
)

// A backend is an open store. Configs with equal settings share one, so a
// reload keeps its connections.
type backend struct {
	id      backendID
	store   store.Store
	redis   *redis.Store // nil for memory
	limiter *limiter.Limiter
}

type backendID struct {
	redis [sha256.Size]byte // a hash, since the pool may print its keys
	deny  bool
}

// retireDelay lets the requests that a replaced config has accepted reach its store.
const retireDelay = 2 * time.Second

var (
	backends = caddy.NewUsagePool()
	// debts outlive a backend: the reload that corrects an address or a password
	// ends an outage, and only the new connection can pay for it.
	debts fallback.Debts
)

func acquireBackend(config *StoreConfig) (*backend, error) {
	settings, err := config.resolve()
	if err != nil {
		return nil, err
	}
	var id backendID
	if settings != nil {
		settings.Reread = config.resolve
		text, err := json.Marshal(settings)
		if err != nil {
			return nil, err
		}
		id = backendID{redis: sha256.Sum256(text), deny: config.denies()}
	}
	shared, _, err := backends.LoadOrNew(id, func() (caddy.Destructor, error) { return openBackend(id, settings) })
	if err != nil {
		return nil, err
	}
	return shared.(*backend), nil
}

func openBackend(id backendID, settings *redis.Config) (*backend, error) {
	p := process()
	if settings == nil {
		return &backend{id: id, store: p.table, limiter: limiter.New(p.table, p.room, func() {})}, nil
	}

	redis.RouteLogs(processLog)
	settings.Log, settings.Observe = processLog, p.counters.StoreAnswered
	shared, err := redis.New(*settings)
	if err != nil {
		return nil, err
	}
	guarded := fallback.New(shared, p.table, fallback.Options{Deny: id.deny, OnError: p.counters.StoreFailed, Debts: &debts})
	return &backend{id: id, store: guarded, redis: shared, limiter: limiter.New(guarded, p.room, func() {
		guarded.Close()
		shared.Close()
	})}, nil
}

func (b *backend) release() error {
	_, err := backends.Delete(b.id)
	return err
}

// Destruct runs when the last config has released the backend.
func (b *backend) Destruct() error {
	if caddy.Exiting() {
		b.limiter.Retire() // the last chance to pay Redis what it is owed
	} else {
		time.AfterFunc(retireDelay, b.limiter.Retire)
	}
	return nil
}

func (b *backend) up() bool {
	return b.redis == nil || !slices.ContainsFunc(b.redis.Health(), func(h redis.Health) bool { return h.Err != nil })
}
