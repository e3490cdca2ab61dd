package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// current has the latest passwords and certificates. If their files cannot be read,
// as in the middle of a rotation, it has those of the load.
func (t *target) current() *target {
	if t.Reread == nil {
		return t
	}
	if config, err := t.Reread(); err == nil && config != nil {
		if latest, err := config.parse(); err == nil && (latest.url.TLSConfig == nil) == (t.url.TLSConfig == nil) {
			return latest
		}
	}
	return t
}

func (t *target) login() (user, password string) {
	url := t.current().url
	return url.Username, url.Password
}

// ioTimeout is longer than a request's patience, so that a short stall does not
// cost the connection, and short enough to notice a recovery in time.
func (t *target) ioTimeout() time.Duration { return max(t.Timeout, time.Second) }

// client takes only the address and identity from the URL. go-redis's own
// retries could charge twice, so no query parameter may turn them on.
func (t *target) client(address string) *goredis.Client {
	return goredis.NewClient(&goredis.Options{
		Network: t.url.Network, Addr: address, Dialer: t.dial,
		CredentialsProvider: t.login, DB: t.url.DB, ClientName: t.url.ClientName,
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
	latest := t.current()
	client := goredis.NewFailoverClient(&goredis.FailoverOptions{
		MasterName: t.SentinelMaster, SentinelAddrs: t.addresses, Dialer: t.dial,
		SentinelUsername: latest.SentinelUser, SentinelPassword: latest.SentinelPassword,
		CredentialsProvider: t.login, DB: t.url.DB,
		Protocol: 2, DisableIdentity: true, MaxRetries: -1, DialerRetries: 1, PipelinePoolSize: -1,
		ReadTimeout: t.ioTimeout(), WriteTimeout: t.ioTimeout(),
		// One connection is used. After this many failed dials, go-redis tries only once a second.
		PoolSize: 1024,
	})
	// Among the options above, the name would be sent to the Sentinels too.
	client.Options().ClientName = t.url.ClientName
	return client
}

func (t *target) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if network == noNetwork {
		return nil, primaryAt(address)
	}
	ctx, cancel := context.WithTimeout(ctx, t.ioTimeout())
	defer cancel()
	socket, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	conn := &patientConn{Conn: socket}
	if t.url.TLSConfig == nil {
		return conn, nil
	}
	// Servers often announce bare IP addresses, and share the certificate of
	// the name in the URL.
	config := t.current().url.TLSConfig.Clone()
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil || net.ParseIP(config.ServerName) != nil {
		config.ServerName = host
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = socket.Close()
		return nil, err
	}
	return checkedConn{secured}, nil
}

// lastLook is how long a connection is given once its deadline has passed.
const lastLook = 20 * time.Millisecond

// A patientConn tries again after a timeout. If this process was paused, the deadline
// has passed while the reply was waiting in the socket.
type patientConn struct {
	net.Conn
	// These are go-redis's, which uses a connection for one read and one write at a time.
	readBy, writeBy time.Time
}

func (c *patientConn) SetReadDeadline(t time.Time) error {
	c.readBy = t
	return c.Conn.SetReadDeadline(t)
}

func (c *patientConn) SetWriteDeadline(t time.Time) error {
	c.writeBy = t
	return c.Conn.SetWriteDeadline(t)
}

func (c *patientConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && c.Conn.SetReadDeadline(extended(c.readBy)) == nil {
		return c.Conn.Read(b)
	}
	return n, err
}

func (c *patientConn) Write(b []byte) (int, error) {
	n, err := c.Conn.Write(b)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && c.Conn.SetWriteDeadline(extended(c.writeBy)) == nil {
		return c.Conn.Write(b)
	}
	return n, err
}

// extended gives a process that has noticed a deadline late as much again, since it may
// still be short of CPU.
func extended(deadline time.Time) time.Time {
	return time.Now().Add(min(lastLook+time.Since(deadline), time.Second))
}

// SyscallConn shows go-redis the socket. Before each use it then looks whether the
// server has closed it, and dials afresh.
func (c *patientConn) SyscallConn() (syscall.RawConn, error) {
	return c.Conn.(syscall.Conn).SyscallConn()
}

// A checkedConn does the same for the socket under TLS.
type checkedConn struct{ *tls.Conn }

func (c checkedConn) SyscallConn() (syscall.RawConn, error) {
	return c.NetConn().(syscall.Conn).SyscallConn()
}
