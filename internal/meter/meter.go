// Package meter measures what an admitted request costs, and settles its reservations at
// that. Each meter has a file.
package meter

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

// A meter follows one response.
type meter interface {
	// answered is called just before the status goes out. It returns the writer that the body
	// is to pass on its way to next.
	answered(status int, next io.Writer) io.Writer
	// end is called last. After a panic, broken is set, and answered may not have been called.
	end(broken bool)
}

// An Exchange is an admitted request, as its meters need it.
type Exchange struct {
	Demand      *policy.Demand
	Reservation *limiter.Reservation
	// Client ends when the client leaves.
	Client context.Context
	Now    func() time.Time
	// HeldUntil is when a limit has last let the request go on.
	HeldUntil func() time.Time
}

// A Set is the meters of one request in one handler.
type Set struct {
	Exchange
	tabs []*tab
	// meters are in the order in which they get the body.
	meters []meter
}

// A tab is what the request owes one zone, on each of its keys.
type tab struct {
	zone *policy.Zone
	// results are the indexes of its reservations, and reserved is the largest.
	results  []int
	reserved int64

	isClosed bool
	amount   int64
	// isSure is false if the amount is only the least that the request has cost.
	isSure bool
}

func (t *tab) close(amount int64, isSure bool) { t.isClosed, t.amount, t.isSure = true, amount, isSure }

// Start is called just before the request goes on, which it may change. It returns nil if
// there is nothing to measure, and otherwise a set that must be ended.
func Start(e Exchange) *Set {
	s := &Set{Exchange: e}
	for i := range e.Reservation.Results {
		if result := &e.Reservation.Results[i]; result.Reserved && result.Limit.Metered {
			t := s.openTab(e.Demand.Origins[i].Zone)
			t.results = append(t.results, i)
			t.reserved = max(t.reserved, result.Cost)
		}
	}
	// A dry run whose key is in a slow body reserves afterwards, and is then told the amount.
	for zone := range e.Demand.AwaitingBody {
		if zone.Limit.Metered {
			s.openTab(zone)
		}
	}
	if len(s.tabs) == 0 {
		return nil
	}

	var llmTabs []*tab
	for _, t := range s.tabs {
		switch unit := t.zone.Unit; {
		case unit.IsLLM():
			llmTabs = append(llmTabs, t)
		case unit == config.Points:
			s.meters = append(s.meters, &headerMeter{Set: s, tab: t})
		case unit == config.Milliseconds:
			s.meters = append(s.meters, startTime(s, t))
		case t.zone.Limit.Algorithm.Queues && !t.zone.DryRun:
			s.meters = slices.Insert(s.meters, 0, meter(newPacer(s, t)))
		default:
			s.meters = append(s.meters, newBytes(s, t))
		}
	}
	if len(llmTabs) > 0 {
		s.meters = slices.Insert(s.meters, 0, meter(startLLM(s, llmTabs)))
	}
	return s
}

func (s *Set) tabOf(zone *policy.Zone) *tab {
	for _, t := range s.tabs {
		if t.zone == zone {
			return t
		}
	}
	return nil
}

func (s *Set) openTab(zone *policy.Zone) *tab {
	t := s.tabOf(zone)
	if t == nil {
		t = &tab{zone: zone}
		s.tabs = append(s.tabs, t)
	}
	return t
}

// Answered is called once, just before the status goes out, and may change the headers. It
// returns the writer for the body. The caller settles the amounts that are known by now.
func (s *Set) Answered(status int) io.Writer {
	body := io.Writer(s.Demand.Request.Writer)
	for _, m := range slices.Backward(s.meters) {
		body = m.answered(status, body)
	}
	return body
}

// End settles all. broken says that a panic has ended the response, as a proxy's does when its stream breaks.
func (s *Set) End(broken bool) {
	for _, m := range s.meters {
		m.end(broken)
	}
	s.settle()
}

// Amount is what a zone's reservation is to be settled at. s may be nil.
func (s *Set) Amount(zone *policy.Zone, reserved int64) (amount int64, known bool) {
	if s == nil {
		return 0, false
	}
	switch t := s.tabOf(zone); {
	case t == nil || !t.isClosed:
		return 0, false
	case t.isSure:
		return t.amount, true
	default:
		return max(t.amount, reserved), true
	}
}

func (s *Set) settle() {
	s.Reservation.Settle(func(i int) (int64, bool) { return s.Amount(s.Demand.Origins[i].Zone, s.Reservation.Results[i].Cost) })
}

func (s *Set) header() http.Header { return s.Demand.Request.Writer.Header() }

// sendsBody is false where the server would drop what is written.
func (s *Set) sendsBody() bool { return s.Demand.Request.Method != http.MethodHead }

// A progress is how far a body has got.
type progress struct {
	// length is the declared one, or 0.
	sent, length int64
}

// begin is called at each write, since a meter further in may yet remove the length.
func (p *progress) begin(header http.Header) {
	if p.sent == 0 {
		p.length, _ = strconv.ParseInt(header.Get("Content-Length"), 10, 64)
	}
}

// endsWith reports whether some bytes are the last. Once it has those, a client may send
// its next request, so the amount has to be settled before they go.
func (p *progress) endsWith(piece []byte) bool { return p.sent+int64(len(piece)) == p.length }
