// Package cutoff ends some requests just before the process does. When its grace period is
// over, Caddy exits under those that still run, and their meters would never settle.
package cutoff

import (
	"context"
	"net"
	"sync"
	"time"
)

// patience is for a handler that does not notice that its client is gone.
const patience = 3 * time.Second

type connKey struct{}

// WithConn is for a server's ConnContext.
func WithConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// A List has the requests that are running. The zero value is empty.
type List struct {
	running sync.Map // of *request
}

type request struct {
	// conn is nil over HTTP/3, whose server closes its connections itself.
	conn  net.Conn
	ended chan struct{}
}

// Add takes a request's context.
func (l *List) Add(ctx context.Context) (end func()) {
	r := &request{ended: make(chan struct{})}
	r.conn, _ = ctx.Value(connKey{}).(net.Conn)
	l.running.Store(r, nil)
	return func() {
		l.running.Delete(r)
		close(r.ended)
	}
}

// CutOff closes the requests' connections, and waits for their ends.
func (l *List) CutOff() {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var all sync.WaitGroup
	for key := range l.running.Range {
		r := key.(*request)
		if r.conn != nil {
			go r.conn.Close() // TLS may wait for a client that does not read
		}
		all.Go(func() {
			select {
			case <-r.ended:
			case <-ctx.Done():
			}
		})
	}
	all.Wait()
}
