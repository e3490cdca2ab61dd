package redis

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/store"
)

// Config says where Redis is and how to speak to it.
type Config struct {
	// URL is redis://, rediss:// or unix://. Its host is also the first seed
	// of a Cluster, or the first Sentinel.
	URL string
	// Password replaces the URL's.
	Password string

	Cluster bool
	// SentinelMaster is the name under which Sentinel knows the primary.
	SentinelMaster                 string
	SentinelUser, SentinelPassword string
	// Addresses are further seeds or Sentinels.
	Addresses []string

	// CA, Certificate and CertificateKey are PEM.
	CA, Certificate, CertificateKey []byte

	Prefix  string
	Timeout time.Duration
	// NoLeases keeps the store from listening for recalls, and so from lending.
	NoLeases bool

	// Reread gives the config as it would be loaded now, so that each dial uses the
	// latest passwords and certificates.
	Reread func() (*Config, error) `json:"-"`
	// Clock replaces the server's clock.
	Clock store.Clock `json:"-"`
	// Steady is the node's own clock, by which replies say when they were asked for.
	Steady store.Clock `json:"-"`
	// Crowded reports whether a zone is among those that have filled the server.
	Crowded func(zone string) bool `json:"-"`
	// Log is asked each time, since a store outlives any one config's logger.
	Log func() *zap.Logger `json:"-"`
	// Observe is told how long each round trip took.
	Observe func(time.Duration) `json:"-"`
}

// A target is a checked Config.
type target struct {
	Config
	url       *goredis.Options
	addresses []string // the URL's host, then Config.Addresses
	// sharded is set once it is known that no script may span keys.
	sharded atomic.Bool

	holder      int64 // names this store in its leases
	listener    store.Listener
	listening   atomic.Int64 // lanes
	toldOfRules atomic.Bool
}

// The parsers' own errors quote the URL, and so its password.
var errBadURL = errors.New("the URL cannot be read: write memory, redis://[[user]:password@]host[:port][/db], " +
	"the same with rediss://, or unix:///path[?db=n]; percent-encode / ? # % in a password, or use the password option")

// Check reports the mistakes that New would.
func (c Config) Check() error {
	_, err := c.parse()
	return err
}

func (c Config) parse() (*target, error) {
	parts, err := url.Parse(c.URL)
	if err != nil || parts.Opaque != "" || parts.Fragment != "" {
		return nil, errBadURL
	}
	options, err := goredis.ParseURL(c.URL)
	if err != nil {
		return nil, errBadURL
	}
	options.Password = cmp.Or(c.Password, options.Password)
	if c.SentinelMaster != "" && parts.Port() == "" {
		options.Addr = net.JoinHostPort(parts.Hostname(), "26379")
	}
	if c.Log == nil {
		c.Log = zap.NewNop
	}
	t := &target{Config: c, url: options, addresses: append([]string{options.Addr}, c.Addresses...), holder: store.RandomID()}
	t.sharded.Store(c.Cluster)
	if err := t.checkTopology(); err != nil {
		return nil, err
	}
	return t, t.loadCertificates()
}

func (t *target) checkTopology() error {
	switch sentinel := t.SentinelMaster != ""; {
	case t.Cluster && sentinel:
		return errors.New("cluster and sentinel exclude each other: keep one")
	case (t.Cluster || sentinel) && t.url.Network == "unix":
		return errors.New("cluster and sentinel need a redis:// or rediss:// URL")
	case !sentinel && t.SentinelPassword != "":
		return errors.New("sentinel_auth needs sentinel: add it, or use password for the server itself")
	case t.Cluster && t.url.DB != 0:
		return errors.New("a cluster has only database 0: remove the number from the URL")
	case t.Cluster && strings.ContainsAny(t.Prefix, "{}"):
		return errors.New("a brace in prefix would put all keys on one shard: remove it")
	}
	for i, address := range t.Addresses {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.ContainsAny(address, "/@") {
			return fmt.Errorf("address %d of cluster or sentinel cannot be read: write host:port", i+1)
		}
	}
	return nil
}

func (t *target) loadCertificates() error {
	config := t.url.TLSConfig
	if config == nil && (t.CA != nil || t.Certificate != nil) {
		return errors.New("tls_ca and tls_client_auth need TLS: start the URL with rediss://")
	}
	if t.CA != nil {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(t.CA) {
			return errors.New("tls_ca holds no certificate: give a PEM file")
		}
	}
	if t.Certificate != nil {
		pair, err := tls.X509KeyPair(t.Certificate, t.CertificateKey)
		if err != nil {
			return fmt.Errorf("tls_client_auth: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return nil
}

// name is how logs speak of the primary.
func (t *target) name() string {
	if t.SentinelMaster != "" {
		return t.SentinelMaster + " via " + t.url.Addr
	}
	return t.url.Addr
}
