package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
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

	// Clock replaces the server's clock.
	Clock store.Clock `json:"-"`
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
	t := &target{Config: c, url: options, addresses: append([]string{options.Addr}, c.Addresses...)}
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

func (t *target) deadline() time.Time { return time.Now().Add(t.Timeout) }

// ioTimeout is longer than a request's patience, so that a short stall does not
// cost the connection, and short enough to notice a recovery in time.
func (t *target) ioTimeout() time.Duration { return max(t.Timeout, time.Second) }

// client takes only the address and identity from the URL. go-redis's own
// retries could charge twice, so no query parameter may turn them on.
func (t *target) client(address string) *goredis.Client {
	return goredis.NewClient(&goredis.Options{
		Network: t.url.Network, Addr: address, Dialer: t.dial,
		Username: t.url.Username, Password: t.url.Password, DB: t.url.DB, ClientName: t.url.ClientName,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, PipelinePoolSize: -1,
		ReadTimeout: t.ioTimeout(), WriteTimeout: t.ioTimeout(),
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
}

// primary reaches the server at address, or the one that Sentinel names.
func (t *target) primary(address string) *goredis.Client {
	if t.SentinelMaster == "" {
		return t.client(address)
	}
	return goredis.NewFailoverClient(&goredis.FailoverOptions{
		MasterName: t.SentinelMaster, SentinelAddrs: t.addresses, Dialer: t.dial,
		SentinelUsername: t.SentinelUser, SentinelPassword: t.SentinelPassword,
		Username: t.url.Username, Password: t.url.Password, DB: t.url.DB, ClientName: t.url.ClientName,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, PipelinePoolSize: -1,
		ReadTimeout: t.ioTimeout(), WriteTimeout: t.ioTimeout(),
		// One connection is used. After this many failed dials, go-redis tries only once a second.
		PoolSize: 1024,
	})
}

func (t *target) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: t.ioTimeout()}
	if t.url.TLSConfig == nil {
		return dialer.DialContext(ctx, network, address)
	}
	// Servers often announce bare IP addresses, and share the certificate of
	// the name in the URL.
	config := t.url.TLSConfig.Clone()
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil || net.ParseIP(config.ServerName) != nil {
		config.ServerName = host
	}
	return (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext(ctx, network, address)
}
