package buffer

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/request/rawwriter"
)

const (
	// A body falls behind while less than a KiB a second arrives, and may be this
	// far behind.
	bytesPerSecond = 1 << 10
	maxLag         = 20 * time.Second
	// While others wait for room, those who have it must use it.
	crowdedLag = time.Second
	crowdedAge = 10 * time.Second

	roomPatience = 10 * time.Second
	// The unread bodies of HTTP/2 and HTTP/3 use up their connection's window, and
	// so hold up the very bodies that they wait for.
	multiplexedRoomPatience = 2 * time.Second

	checkInterval = 250 * time.Millisecond
)

// A pace says how well a body is arriving.
type pace struct {
	began, paidUntil time.Time
	queued           bool // for room, which is no fault of the client's
}

func (p *pace) begin(now time.Time) { *p = pace{began: now, paidUntil: now} }

// received gives no credit for the future: a quick start does not pay for a stall.
func (p *pace) received(bytes int, now time.Time) {
	p.paidUntil = p.paidUntil.Add(min(time.Duration(bytes)*time.Second/bytesPerSecond, now.Sub(p.paidUntil)))
}

func (p *pace) tooSlow(now time.Time, crowded bool) bool {
	lag := now.Sub(p.paidUntil)
	return !p.queued && (lag > maxLag || crowded && (lag > crowdedLag || now.Sub(p.began) > crowdedAge))
}

// Load waits for a whole body of up to most bytes, and returns it or an error. w is the
// request's response writer, through which a stalled read is ended.
func (b *Body) Load(w http.ResponseWriter, r *http.Request, most int64) ([]byte, error) {
	patience := roomPatience
	if r.ProtoMajor > 1 {
		patience = multiplexedRoomPatience
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	checks := time.NewTicker(checkInterval)
	defer checks.Stop()

	// A goroutine that was only reading ahead may stop short, for a second to go on.
	for range 2 {
		filled := b.start(plan{most: most, patience: ctx})
		for done := false; !done; {
			select {
			case <-filled:
				done = true
			case now := <-checks.C:
				if b.tooSlow(now) {
					b.SetDeadline(http.NewResponseController(w), now)
					return nil, errTooSlow
				}
			}
		}
		if data, err := b.Whole(most); data != nil || err != nil {
			return data, err
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return nil, cmp.Or[error](b.noRoom, errInterrupted)
}

func (b *Body) tooSlow(now time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.end == nil && b.pace.tooSlow(now, len(b.room) > 0 && b.poolFor(int64(cap(b.data)-1)).wanted.Load() > 0)
}

// LeaveUnread makes an HTTP/1 server answer without waiting for the rest of the
// body, and then close the connection. A Connection header would close it so
// abruptly that a client which is still sending could miss the answer. Only a
// MaxBytesReader can ask for the gentle way.
func LeaveUnread(w http.ResponseWriter) {
	_, _ = io.ReadAll(http.MaxBytesReader(rawwriter.Of(w), io.NopCloser(strings.NewReader("more")), 0))
}
