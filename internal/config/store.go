package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/store/lease"
	"github.com/caddysluice/caddy-sluice/store/redis"
)

// Memory is the store that needs no Redis.
const Memory = "memory"

const (
	defaultPrefix   = "rl:"
	defaultTimeout  = 250 * time.Millisecond
	maxStoreTimeout = time.Minute
)

// Store says where counts are kept. Its strings may hold global
// placeholders such as {env.*} and {file.*}, which must not be empty.
type Store struct {
	// "memory", or a redis://, rediss:// or unix:// URL. With "memory" the
	// other fields have no effect. Required.
	URL string `json:"url"`

	// If present, even empty, Redis is a Cluster, and these are seeds besides
	// the URL's host.
	Cluster []string `json:"cluster,omitzero"`

	// If present, the URL's host is a Sentinel.
	Sentinel *Sentinel `json:"sentinel,omitempty"`

	// The login at the Sentinels. The URL's is for the data nodes.
	SentinelAuth *Login `json:"sentinel_auth,omitempty"`

	// Replaces the URL's password.
	Password string `json:"password,omitempty"`

	// A PEM file of the authorities to trust, in place of the system's.
	TLSCA string `json:"tls_ca,omitempty"`

	// The certificate to show to Redis.
	TLSClientAuth *KeyPair `json:"tls_client_auth,omitempty"`

	// The start of every key. Default: "rl:".
	Prefix string `json:"prefix,omitempty"`

	// How long a request waits for Redis, from 1ms to 1m. Default: 250ms.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// When Redis fails, "local" limits in this process, within its share of each key, and
	// "deny" answers 503. "split" is "local", but a key that the process has not seen gets
	// only its part of the limit, by the number of nodes. Default: "local".
	OnFailure string `json:"on_failure,omitempty"`

	// "off" makes every request ask Redis. With "on", a node that keeps seeing a key sets
	// aside some of its units, and spends those without asking. Default: "on".
	Leases string `json:"leases,omitempty"`
}

// Sentinel names a primary that Redis Sentinel watches.
type Sentinel struct {
	// The primary's name. Required.
	Master string `json:"master"`
	// Sentinels besides the URL's host, as host:port.
	Addresses []string `json:"addresses,omitempty"`
}

// Login is a password, and the ACL user that it belongs to, if any.
type Login struct {
	// The ACL user. Default: Redis's default user.
	User string `json:"user,omitempty"`
	// The user's password. Required.
	Password string `json:"password"`
}

// KeyPair names the PEM files of a certificate and its key.
type KeyPair struct {
	// The path of the certificate. Required.
	Cert string `json:"cert"`
	// The path of its private key. Required.
	Key string `json:"key"`
}

var failures = map[string]lease.Failure{"": lease.Local, "local": lease.Local, "split": lease.Split, "deny": lease.Deny}

// Failure is what becomes of a request that Redis fails.
func (s *Store) Failure() lease.Failure { return failures[strings.ToLower(s.OnFailure)] }

func isMemory(url string) bool { return strings.EqualFold(strings.TrimSpace(url), Memory) }

// MayBeRedis needs no environment. s may be nil.
func (s *Store) MayBeRedis() bool {
	return s != nil && !isMemory(caddy.NewReplacer().ReplaceKnown(s.URL, ""))
}

func (s *Store) validate() error {
	_, knowsFailure := failures[strings.ToLower(s.OnFailure)]
	switch {
	case strings.TrimSpace(s.URL) == "":
		return errors.New("the URL is empty: write memory or redis://host:port")
	case !knowsFailure:
		return Mistake("on_failure", "must be local, split or deny")
	case !slices.Contains([]string{"", "on", "off"}, strings.ToLower(s.Leases)):
		return Mistake("leases", "must be on or off")
	case s.Sentinel != nil && s.Sentinel.Master == "":
		return Mistake("sentinel", "needs the name of the master")
	case s.Timeout != 0 && !isFromMillisecondTo(s.Timeout, maxStoreTimeout):
		return Mistake("timeout", "must be from 1ms to 1m")
	}
	settings := s.settings()
	hasPlaceholders := strings.Contains(s.URL+strings.Join(settings.Addresses, "")+s.Prefix, "{")
	if isMemory(s.URL) || hasPlaceholders {
		return nil
	}
	return settings.Check()
}

func (s *Store) settings() *redis.Config {
	c := &redis.Config{
		URL: strings.TrimSpace(s.URL), Password: s.Password, Cluster: s.Cluster != nil, Addresses: slices.Clone(s.Cluster),
		Prefix: cmp.Or(s.Prefix, defaultPrefix), Timeout: cmp.Or(time.Duration(s.Timeout), defaultTimeout),
		NoLeases: strings.EqualFold(s.Leases, "off"),
	}
	if s.Sentinel != nil {
		c.SentinelMaster, c.Addresses = s.Sentinel.Master, slices.Clone(s.Sentinel.Addresses)
	}
	if s.SentinelAuth != nil {
		c.SentinelUser, c.SentinelPassword = s.SentinelAuth.User, s.SentinelAuth.Password
	}
	return c
}
