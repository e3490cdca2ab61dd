package meter

import (
	"io"
	"slices"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
)

const (
	// PieceSize is the most that is written without a look at the count.
	PieceSize = 64 << 10
	// A download is charged each second, and sooner once it has sent another hundredth of the
	// quota and has grown by an eighth. So a fast one makes few calls to the store.
	chargeInterval, quotaPart, sentPart = time.Second, 100, 8
)

// A bytesMeter charges a body as it flows, and never stops it.
type bytesMeter struct {
	*Set
	progress
	tab  *tab
	flow *limiter.Flow
	next io.Writer

	charged, step int64
	chargedAt     time.Time
}

func newBytes(s *Set, t *tab) *bytesMeter {
	m := &bytesMeter{Set: s, tab: t, flow: s.Reservation.Flow(t.results), chargedAt: s.Now()}
	for _, i := range t.results {
		m.step = s.Reservation.Results[i].Limit.Quota() / quotaPart
	}
	if t.zone.Limit.Algorithm.Queues {
		m.charged = t.reserved // the dry run of a pacer, whose reservation is final
		t.close(0, true)
	}
	return m
}

func (m *bytesMeter) answered(status int, next io.Writer) io.Writer {
	if !m.sendsBody() || !m.tab.zone.Counts(status) {
		return next
	}
	m.next = next
	return m
}

func (m *bytesMeter) Write(p []byte) (written int, err error) {
	m.begin(m.header())
	for piece := range slices.Chunk(p, PieceSize) {
		if m.endsWith(piece) {
			m.charge(m.length)
		}
		n, err := m.next.Write(piece)
		written += n
		m.sent += int64(n)
		if err != nil {
			return written, err
		}
		if m.isDue() {
			m.charge(m.sent)
		}
	}
	return written, nil
}

// isDue leaves the reservation standing until the body has outgrown it.
func (m *bytesMeter) isDue() bool {
	owed := m.sent - m.charged
	if owed <= 0 || m.sent < m.tab.reserved {
		return false
	}
	return owed >= max(m.step, m.sent/sentPart) || m.Now().Sub(m.chargedAt) >= chargeInterval
}

func (m *bytesMeter) charge(total int64) {
	wasClosed := m.tab.isClosed
	m.tab.close(total, true)
	if !wasClosed {
		m.settle()
	} else if total > m.charged {
		m.flow.Charge(total - m.charged)
	}
	m.charged, m.chargedAt = max(m.charged, total), m.Now()
}

func (m *bytesMeter) end(bool) { m.charge(m.sent) }
