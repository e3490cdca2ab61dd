package meter

import (
	"io"
	"net/http"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
)

const (
	// turnTime is how much of the rate one turn takes. Its bytes go at once.
	turnTime = 25 * time.Millisecond
	// leastTurn is in bytes.
	leastTurn = 256
	// A body of unknown length books a sixteenth of what it has sent, so that its last turn wastes little.
	bookedPart = 16
)

// A pacer is the bytes meter of a leaky bucket. A body goes in turns that it books in the
// bucket, which spaces those of all of a key's downloads, on all nodes.
type pacer struct {
	*Set
	progress
	flow *limiter.Flow
	next io.Writer

	perSecond float64
	// credit may be sent now. booked is the size of the latest turn.
	credit, booked int64
	roundTrip      time.Duration
}

func newPacer(s *Set, t *tab) *pacer {
	limit := s.Reservation.Results[t.results[0]].Limit
	return &pacer{Set: s, flow: s.Reservation.Flow(t.results), credit: t.reserved, perSecond: float64(limit.Events) / limit.Window.Duration().Seconds()}
}

func (m *pacer) answered(_ int, next io.Writer) io.Writer {
	if !m.sendsBody() {
		return next
	}
	m.next = next
	return m
}

func (m *pacer) Write(p []byte) (written int, err error) {
	m.begin(m.header())
	for written < len(p) && err == nil {
		rest := int64(len(p) - written)
		if m.credit < min(rest, leastTurn) && !m.awaitTurn(rest) {
			return written, m.Client.Err()
		}
		var n int
		n, err = m.next.Write(p[written:][:min(rest, m.credit)])
		written += n
		m.sent += int64(n)
		m.credit -= int64(n)
	}
	return written, err
}

// awaitTurn reports false if the client has left. A turn has to outlast the trip to the store,
// or the bucket would stand idle until the next is booked.
func (m *pacer) awaitTurn(atHand int64) bool {
	worth := func(d time.Duration) int64 { return int64(m.perSecond * d.Seconds()) }
	ahead := max(m.sent/bookedPart, worth(2*m.roundTrip))
	if m.length > m.sent {
		ahead = m.length - m.sent
	}
	m.booked = min(max(atHand, ahead)-m.credit, max(leastTurn, worth(turnTime), worth(2*m.roundTrip)))
	m.credit += m.booked

	asked := m.Now()
	turn := m.flow.Book(m.booked)
	answered := m.Now()
	m.roundTrip = answered.Sub(asked)
	if turn.Sub(answered) < time.Millisecond {
		return true
	}
	request := m.Demand.Request
	_ = http.NewResponseController(request.Writer).Flush() // the next write fails too
	defer request.PauseTimeouts()()
	return m.flow.Await(m.Client, turn)
}

func (m *pacer) end(bool) {
	if unused := min(m.credit, m.booked); unused > 0 {
		m.flow.GiveBack(unused)
	}
}
