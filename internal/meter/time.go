package meter

import (
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

// A timeMeter counts the milliseconds for which the backend has had all of a request, and
// has not begun to answer. A slow client pays neither for its upload nor for its download.
type timeMeter struct {
	*Set
	tab   *tab
	began time.Time
	// body is nil if the time counts from the start.
	body *timedBody
}

// startTime ignores the body of a GET. So do backends, and a client could hold back its
// last byte until the page is ready.
func startTime(s *Set, t *tab) *timeMeter {
	m := &timeMeter{Set: s, tab: t, began: s.Now()}
	r := s.Demand.Request.Request
	if buffer.HasBody(r) && r.Method != http.MethodGet && r.Method != http.MethodHead {
		m.body = &timedBody{ReadCloser: r.Body, now: s.Now}
		r.Body = m.body
	}
	return m
}

func (m *timeMeter) answered(_ int, next io.Writer) io.Writer {
	m.end(false)
	return next
}

// end counts from the start if the backend has not waited for the body's end.
func (m *timeMeter) end(bool) {
	if m.tab.isClosed {
		return
	}
	starts := []time.Time{m.began, m.HeldUntil()}
	if m.body != nil && m.body.ended.Load() != nil {
		starts = append(starts, *m.body.ended.Load())
	}
	took := max(0, m.Now().Sub(slices.MaxFunc(starts, time.Time.Compare)))
	m.tab.close(int64((took+time.Millisecond-1)/time.Millisecond), true)
}

// A timedBody notes when it ends. A proxy reads it in a goroutine of its own.
type timedBody struct {
	io.ReadCloser
	now   func() time.Time
	ended atomic.Pointer[time.Time]
}

func (b *timedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.ended.CompareAndSwap(nil, new(b.now()))
	}
	return n, err
}
