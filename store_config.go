package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/store/redis"
)

const (
	memoryStore     = "memory"
	defaultPrefix   = "rl:"
	defaultTimeout  = 250 * time.Millisecond
	maxStoreTimeout = time.Minute
)

// StoreConfig says where counts are kept. Its strings may hold global
// placeholders such as {env.*} and {file.*}, which must not be empty.
type StoreConfig struct {
	// "memory", or a redis://, rediss:// or unix:// URL. With "memory" the
	// other fields have no effect.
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

	// How long a request waits for Redis. Default: 250ms.
	Timeout caddy.Duration `json:"timeout,omitempty"`

	// When Redis fails, "local" limits in this process and "deny" answers 503.
	// Default: "local".
	OnFailure string `json:"on_failure,omitempty"`
}

// Sentinel names a primary that Redis Sentinel watches.
type Sentinel struct {
	// The primary's name.
	Master string `json:"master"`
	// Sentinels besides the URL's host, as host:port.
	Addresses []string `json:"addresses,omitempty"`
}

// Login is a password, and the ACL user that it belongs to, if any.
type Login struct {
	User     string `json:"user,omitempty"`
	Password string `json:"password"`
}

// KeyPair names the PEM files of a certificate and its key.
type KeyPair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

func (s *StoreConfig) denies() bool { return strings.EqualFold(s.OnFailure, "deny") }

func isMemory(url string) bool { return strings.EqualFold(strings.TrimSpace(url), memoryStore) }

// check finds the mistakes that show without the environment.
func (s *StoreConfig) check() error {
	switch {
	case strings.TrimSpace(s.URL) == "":
		return errors.New("the URL is empty: write memory or redis://host:port")
	case s.OnFailure != "" && !s.denies() && !strings.EqualFold(s.OnFailure, "local"):
		return mistake("on_failure", "must be local or deny")
	case s.Sentinel != nil && s.Sentinel.Master == "":
		return mistake("sentinel", "needs the name of the master")
	case s.Timeout != 0 && !between(s.Timeout, time.Millisecond, maxStoreTimeout):
		return mistake("timeout", "must be from 1ms to 1m")
	}
	settings := s.settings()
	if isMemory(s.URL) || strings.Contains(s.URL+strings.Join(settings.Addresses, "")+s.Prefix, "{") {
		return nil
	}
	return settings.Check()
}

func (s *StoreConfig) settings() *redis.Config {
	c := &redis.Config{
		URL: strings.TrimSpace(s.URL), Password: s.Password, Cluster: s.Cluster != nil, Addresses: slices.Clone(s.Cluster),
		Prefix: cmp.Or(s.Prefix, defaultPrefix), Timeout: cmp.Or(time.Duration(s.Timeout), defaultTimeout),
	}
	if s.Sentinel != nil {
		c.SentinelMaster, c.Addresses = s.Sentinel.Master, slices.Clone(s.Sentinel.Addresses)
	}
	if s.SentinelAuth != nil {
		c.SentinelUser, c.SentinelPassword = s.SentinelAuth.User, s.SentinelAuth.Password
	}
	return c
}

// resolve fills in placeholders and reads files. It returns nil for memory.
func (s *StoreConfig) resolve() (*redis.Config, error) {
	if s == nil {
		return nil, nil
	}
	c := s.settings()
	if err := expand(&c.URL); err != nil {
		return nil, fmt.Errorf("%w: set it to a Redis URL, or to memory", err)
	}
	if c.URL = strings.TrimSpace(c.URL); isMemory(c.URL) {
		return nil, nil
	}

	err := expand(&c.Password, &c.Prefix, &c.SentinelMaster, &c.SentinelUser, &c.SentinelPassword)
	for i := range c.Addresses {
		err = errors.Join(err, expand(&c.Addresses[i]))
	}
	if s.TLSCA != "" {
		err = errors.Join(err, readPEM("tls_ca", s.TLSCA, &c.CA))
	}
	if pair := s.TLSClientAuth; pair != nil {
		err = errors.Join(err, readPEM("tls_client_auth", pair.Cert, &c.Certificate), readPEM("tls_client_auth", pair.Key, &c.CertificateKey))
	}
	return c, err
}

// expand leaves unknown placeholders alone: they may be part of a password.
func expand(values ...*string) (err error) {
	for _, value := range values {
		if *value, err = caddy.NewReplacer().ReplaceOrErr(*value, true, false); err != nil {
			return err
		}
	}
	return nil
}

func readPEM(option, path string, into *[]byte) error {
	err := expand(&path)
	if err == nil && strings.Contains(path, "-----BEGIN") {
		err = errors.New("give the path of the file, not its content")
	}
	if err == nil {
		*into, err = os.ReadFile(path)
	}
	return within(option, err)
}
