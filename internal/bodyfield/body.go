// Package bodyfield finds the values of a named field in an HTTP request, for
// use as rate limit keys.
//
// Backends disagree on how to read an unusual request, and a client could use
// that to show the limiter one account and the backend another. So the package
// does not pick a reading. It returns the value from each reading that common
// backends use, and refuses a request whose readings it cannot list.
package bodyfield

import (
	"errors"
	"io"
	"net/http"
)

// MaxSize is the size of the largest body that Read accepts, in bytes.
const MaxSize = 1 << 20

// Body is the buffered body of a request.
type Body struct {
	request *http.Request
	raw     []byte
}

// Read buffers r.Body and replaces it, so that the next handler gets it byte
// for byte. That holds when Read fails too. A second call shares the first
// one's buffer. Errors are *Error.
func Read(r *http.Request) (*Body, error) {
	if r.Body == nil || r.Body == http.NoBody {
		return &Body{request: r}, nil
	}
	if earlier, ok := r.Body.(*replay); ok && earlier.holdsWholeBody() {
		return &Body{request: r, raw: earlier.unread}, nil
	}
	if r.ContentLength > MaxSize {
		return nil, errTooLarge
	}

	raw, err := io.ReadAll(io.LimitReader(r.Body, MaxSize+1))
	next := &replay{unread: raw, original: r.Body, end: err}
	r.Body = next

	var outerLimit *http.MaxBytesError
	switch {
	case len(raw) > MaxSize:
		return nil, errTooLarge
	case errors.As(err, &outerLimit):
		return nil, errOverOuterLimit
	case err != nil:
		return nil, errInterrupted
	}
	next.end = io.EOF
	return &Body{request: r, raw: raw}, nil
}

// Raw returns the body as it was sent. The next handler reads the same bytes,
// so the caller must not change them.
func (b *Body) Raw() []byte { return b.raw }

// replay yields what Read took from a stream, and then goes on as the stream
// would have.
type replay struct {
	unread   []byte
	original io.ReadCloser

	// end is how the stream ended, or nil if it has more. A stream need not
	// report an error twice, and a cut-off body must not pass for a whole one.
	end error
}

func (r *replay) Read(p []byte) (int, error) {
	switch {
	case len(r.unread) > 0:
		n := copy(p, r.unread)
		r.unread = r.unread[n:]
		return n, nil
	case r.end != nil:
		return 0, r.end
	}
	return r.original.Read(p)
}

func (r *replay) Close() error { return r.original.Close() }

func (r *replay) holdsWholeBody() bool { return errors.Is(r.end, io.EOF) }
