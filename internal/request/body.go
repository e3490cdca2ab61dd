package request

import (
	"errors"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/internal/request/timeouts"
)

// promptBody is long enough for a body that was sent with its headers.
const promptBody = 10 * time.Millisecond

// ErrBodyNotLoaded is what BodyData says until the body has been loaded.
var ErrBodyNotLoaded = errors.New("the body has not been read yet")

// A body has neither data nor an error until it is loaded.
type body struct {
	buffer *buffer.Body
	data   []byte
	err    error
}

// BodyData returns a loaded body of up to most bytes, which is nil if the request has none.
func (r *Request) BodyData(most int64) ([]byte, error) {
	switch {
	case !r.body.isLoaded() && buffer.HasBody(r.Request):
		return nil, ErrBodyNotLoaded
	case int64(len(r.body.data)) > most:
		return nil, buffer.TooLarge(most)
	}
	return r.body.data, r.body.err
}

func (b *body) isLoaded() bool { return b.data != nil || b.err != nil }

// buffered puts a buffer in the body's place, once. It returns nil if there is no body.
func (r *Request) buffered() *buffer.Body {
	if r.body.buffer == nil && buffer.HasBody(r.Request) {
		r.body.buffer = r.route.Bodies.Attach(r.Request, r.Subscriber())
		timeouts.Unpin(r.Writer, r.Request, r.body.buffer)
	}
	return r.body.buffer
}

// LoadBody waits for all of the body. Like the next two methods, it is for a request
// whose BodyData has returned ErrBodyNotLoaded.
func (r *Request) LoadBody(most int64) {
	r.body.data, r.body.err = r.buffered().Load(r.Writer, r.Request, most)
}

// LoadBodyIfPrompt keeps no slow body from the backend. It then reports false, and keeps
// the bytes as they pass, for LoadBodyIfWhole.
func (r *Request) LoadBodyIfPrompt() bool {
	select {
	case <-r.buffered().ReadAheadForWhole():
	case <-time.After(promptBody):
	}
	loaded := r.LoadBodyIfWhole()
	if !loaded {
		r.body.buffer.Keep()
	}
	return loaded
}

// LoadBodyIfWhole does not wait, and reports whether the body had ended.
func (r *Request) LoadBodyIfWhole() bool {
	r.body.data, r.body.err = r.body.buffer.Whole(buffer.MaxSize)
	return r.body.isLoaded()
}

// UnloadBody lets the bytes go as soon as the backend has them.
func (r *Request) UnloadBody() { r.body.data = nil }

// BodyHasArrived reports whether it is known that nothing of the body is left on the connection.
func (r *Request) BodyHasArrived() bool {
	return r.ContentLength == 0 || r.body.buffer != nil && r.body.buffer.Ended()
}

// Release gives back the memory that the body has taken.
func (r *Request) Release() {
	if r.body.buffer != nil {
		r.body.buffer.Release()
	}
}
