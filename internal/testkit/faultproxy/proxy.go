// Package faultproxy is a TCP proxy on loopback that misbehaves on demand.
//
// TCP never delivers a stream with a hole in it, and neither does the proxy:
// once it has discarded bytes, that direction of that connection stays silent
// even after the fault is lifted.
package faultproxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Proxy forwards connections to a target. Its methods are safe for concurrent use.
type Proxy struct {
	// Addr is the host:port that clients connect to.
	Addr string

	listener net.Listener
	running  sync.WaitGroup

	target       atomic.Pointer[string]
	delay        atomic.Int64
	blackhole    atomic.Bool
	dropReplies  atomic.Bool
	cutNextReply atomic.Bool

	mu      sync.Mutex
	clients map[net.Conn]context.CancelFunc
	closed  bool
}

// Start returns a proxy to target that is closed when the test ends.
func Start(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := Listen(target)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

// Listen returns a proxy to target, which the caller must close.
func Listen(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{
		Addr:     listener.Addr().String(),
		listener: listener,
		clients:  map[net.Conn]context.CancelFunc{},
	}
	p.SetTarget(target)
	p.running.Go(p.accept)
	return p, nil
}

// SetTarget sends new connections to addr. Open ones stay where they are.
func (p *Proxy) SetTarget(addr string) { p.target.Store(&addr) }

// SetDelay makes every reply arrive d late. It adds latency and leaves
// throughput alone.
func (p *Proxy) SetDelay(d time.Duration) { p.delay.Store(int64(d)) }

// Blackhole makes the proxy accept connections and forward nothing either way.
func (p *Proxy) Blackhole(on bool) { p.blackhole.Store(on) }

// DropReplies lets requests reach the target and discards what it answers.
func (p *Proxy) DropReplies(on bool) { p.dropReplies.Store(on) }

// CutNextReply forwards half of the next reply, on whichever connection it
// comes, and then resets that connection.
func (p *Proxy) CutNextReply() { p.cutNextReply.Store(true) }

// Connections returns how many client connections are open.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.clients)
}

// CloseConnections closes the open connections. New ones are still accepted.
func (p *Proxy) CloseConnections() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for client, cancel := range p.clients {
		_ = client.Close()
		cancel()
	}
	clear(p.clients)
}

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	_ = p.listener.Close()
	p.CloseConnections()
	p.running.Wait()
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			defer p.forget(client)
			if p.track(client, cancel) {
				p.relay(ctx, client)
			}
		})
	}
}

func (p *Proxy) track(client net.Conn, cancel context.CancelFunc) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clients[client] = cancel
	return !p.closed
}

func (p *Proxy) forget(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = client.Close()
	delete(p.clients, client)
}
