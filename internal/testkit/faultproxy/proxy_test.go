package faultproxy_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

const (
	patience = 10 * time.Second
	ping     = "PING\r\n"
	pong     = "+PONG\r\n"
	incr     = "INCR n\r\n"
)

func TestDelayHoldsRepliesSideBySide(t *testing.T) {
	const delay, requests = 300 * time.Millisecond, 20
	server := redistest.Start(t)
	proxy := faultproxy.Start(t, server.Addr)
	proxy.SetDelay(delay)
	c := dial(t, proxy)

	start := time.Now()
	for i := range requests {
		c.send(incr)
		awaitIncrs(t, server, i+1)
	}
	c.expect(":1\r\n")
	if took := time.Since(start); took < delay {
		t.Errorf("the first reply took %v, want at least %v", took, delay)
	}
	for n := 2; n <= requests; n++ {
		c.expect(fmt.Sprintf(":%d\r\n", n))
	}
	if took := time.Since(start); took >= requests*delay {
		t.Errorf("the replies took %v: their delays added up", took)
	}
}

func TestBlackholeForwardsNothing(t *testing.T) {
	server := redistest.Start(t)
	proxy := faultproxy.Start(t, server.Addr)
	older := dial(t, proxy)
	older.roundTrip()

	proxy.Blackhole(true)
	for _, c := range []client{older, dial(t, proxy)} {
		c.send(incr)
		c.expectSilence()
	}
	proxy.Blackhole(false)
	dial(t, proxy).roundTrip()
	if calls := server.Calls("incr"); calls != 0 {
		t.Errorf("%d requests got through", calls)
	}
}

func TestDroppedReplyStillRanTheRequest(t *testing.T) {
	server := redistest.Start(t)
	proxy := faultproxy.Start(t, server.Addr)
	proxy.DropReplies(true)
	c := dial(t, proxy)
	c.send(incr)
	awaitIncrs(t, server, 1)
	c.expectSilence()
}

func TestOnlyTheNextReplyIsCut(t *testing.T) {
	proxy := faultproxy.Start(t, redistest.Start(t).Addr)
	proxy.CutNextReply()
	c := dial(t, proxy)
	c.send(ping)
	if got, err := io.ReadAll(c); !errors.Is(err, syscall.ECONNRESET) || len(got) > len(pong)/2 {
		t.Errorf("read %q, %v; want half a reply and a reset", got, err)
	}
	dial(t, proxy).roundTrip()
}

func TestNewTargetGetsOnlyNewConnections(t *testing.T) {
	first, second := redistest.Start(t), redistest.Start(t)
	proxy := faultproxy.Start(t, first.Addr)
	older := dial(t, proxy)
	older.roundTrip()

	proxy.SetTarget(second.Addr)
	older.send(incr)
	dial(t, proxy).send(incr)
	awaitIncrs(t, first, 1)
	awaitIncrs(t, second, 1)
}

func TestConnectionsAreCountedUntilClosed(t *testing.T) {
	proxy := faultproxy.Start(t, redistest.Start(t).Addr)
	leaves, stays := dial(t, proxy), dial(t, proxy)
	leaves.roundTrip()
	stays.roundTrip()
	_ = leaves.Close()
	await.Until(t, patience, "one connection to be left", func() bool { return proxy.Connections() == 1 })

	proxy.CloseConnections()
	if _, err := io.ReadAll(stays); err != nil || proxy.Connections() != 0 {
		t.Errorf("read: %v, with %d connections open", err, proxy.Connections())
	}
}

func awaitIncrs(t *testing.T, server *redistest.Server, want int) {
	t.Helper()
	await.Until(t, patience, "the request to arrive", func() bool { return server.Calls("incr") == want })
}

type client struct {
	net.Conn
	t *testing.T
}

func dial(t *testing.T, proxy *faultproxy.Proxy) client {
	t.Helper()
	conn, err := net.Dial("tcp", proxy.Addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	return client{conn, t}
}

func (c client) send(request string) {
	c.t.Helper()
	if _, err := io.WriteString(c, request); err != nil {
		c.t.Fatal(err)
	}
}

func (c client) expect(want string) {
	c.t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != want {
		c.t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func (c client) roundTrip() {
	c.t.Helper()
	c.send(ping)
	c.expect(pong)
}

func (c client) expectSilence() {
	c.t.Helper()
	_ = c.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	if got, err := io.ReadAll(c); len(got) > 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("read %q, %v; want a timeout", got, err)
	}
}
