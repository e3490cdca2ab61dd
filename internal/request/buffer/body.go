// Package buffer reads request bodies ahead of the backend, within a cap for the
// process and a share of it for each client.
package buffer

import (
	"errors"
	"io"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"time"
)

const (
	// MaxSize is the size of the largest body that a key is read from, in bytes.
	MaxSize = 1 << 20
	// FreeSize is how much of a body needs no room in the pool. It is what Caddy
	// lets the headers of any request take, and no flood keeps a login from it.
	FreeSize = 16 << 10
)

// A Body stands in for a request's own. A goroutine fills it, and the next
// handler reads every byte from it, whether or not that has ended.
type Body struct {
	source   io.ReadCloser
	declared int64 // -1 if the length is not known
	pool     *Pool
	client   netip.Addr

	mu     sync.Mutex
	grown  sync.Cond
	data   []byte
	offset int
	pace   pace
	room   []func() // each gives back some of what data has in the pool
	// filled is closed when the goroutine ends. It is nil while there is none.
	filled chan struct{}
	// end is how the source ended. A stream need not report an error twice, and a
	// cut-off body must not pass for a whole one.
	end error
	// noRoom is why the last goroutine stopped short.
	noRoom  error
	onEnd   func()
	owners  int  // the handlers that have not released it
	kept    bool // one of them will look at it after the backend has
	started bool // the next handler has begun to read
}

// HasBody reports whether r may have a body. Caddy wraps even an empty one.
func HasBody(r *http.Request) bool {
	return r.Body != nil && r.Body != http.NoBody && r.ContentLength != 0
}

// Attach makes r's body a Body, unless an earlier handler has. It returns nil if r
// has no body. The caller must Release it.
func (p *Pool) Attach(r *http.Request, client netip.Addr) *Body {
	if !HasBody(r) {
		return nil
	}
	b, attached := r.Body.(*Body)
	if !attached || !b.join() {
		b = &Body{source: r.Body, declared: r.ContentLength, pool: p, client: client, owners: 1}
		b.grown.L = &b.mu
		r.Body = b
	}
	return b
}

func (b *Body) join() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.started || b.owners == 0 {
		return false
	}
	b.owners++
	return true
}

// Release gives back the body's room. An error route can still read it.
func (b *Body) Release() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owners--
	b.freeIfUnused()
}

// Keep makes Whole work after the backend has read the body.
func (b *Body) Keep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept = true
}

// freeIfUnused does not wait for the response, which may take long.
func (b *Body) freeIfUnused() {
	consumed := b.started && b.offset == len(b.data) && !b.kept
	if b.filled != nil || !consumed && b.owners > 0 {
		return
	}
	// Of a body that was cut off, only the error is of any use.
	cutOff := b.owners == 0 && b.end != nil && !errors.Is(b.end, io.EOF)
	if array := b.data; cutOff && len(b.room) > 0 && cap(array) <= MaxSize+1 {
		b.pool.spare.Put(&array)
	}
	if consumed || cutOff {
		b.data, b.offset = nil, 0
	}
	for _, release := range b.room {
		release()
	}
	b.room = nil
}

// Whole returns the body if all of it is here, and it has no more than most bytes. Given
// neither that nor an error, it is still on its way, or found no room. The next handler
// reads the same bytes, so the caller must not change them.
func (b *Body) Whole(most int64) (data []byte, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, overOuterLimit := errors.AsType[*http.MaxBytesError](b.end)
	switch {
	case max(b.declared, int64(len(b.data))) > most:
		return nil, TooLarge(most)
	case b.end == nil || b.noRoom != nil:
		return nil, nil
	case overOuterLimit:
		return nil, errOverOuterLimit
	case errors.Is(b.end, os.ErrDeadlineExceeded):
		return nil, errTooSlow
	case !errors.Is(b.end, io.EOF):
		return nil, errInterrupted
	}
	return b.data, nil
}

// Ended reports whether nothing of the body is left on the connection.
func (b *Body) Ended() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return errors.Is(b.end, io.EOF)
}

// SetDeadline bounds what is left to receive. A deadline that outlasted the body
// would make HTTP/1 cancel the request.
func (b *Body) SetDeadline(connection *http.ResponseController, deadline time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.end == nil {
		_ = connection.SetReadDeadline(deadline) // every server of Caddy's can
		b.onEnd = func() {
			if errors.Is(b.end, io.EOF) && b.owners > 0 {
				_ = connection.SetReadDeadline(time.Time{})
			}
		}
	}
}

// Read yields what was read ahead, and then goes on as the source would have.
func (b *Body) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.started = true
	for b.offset == len(b.data) && b.filled != nil {
		b.grown.Wait()
	}
	defer b.freeIfUnused()
	if b.offset < len(b.data) {
		n := copy(p, b.data[b.offset:])
		b.offset += n
		return n, nil
	}
	if b.end != nil {
		return 0, b.end
	}
	b.mu.Unlock()
	n, err := b.source.Read(p)
	b.mu.Lock()
	b.ended(err)
	return n, err
}

// Close closes the source.
func (b *Body) Close() error { return b.source.Close() }
