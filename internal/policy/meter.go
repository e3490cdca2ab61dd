package policy

import (
	"cmp"
	"errors"
	"net/http"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/llm"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/store"
)

var (
	errUpgrade   = rejection.New(http.StatusBadRequest, "unmetered_request", "tokens cannot be counted on a WebSocket: use plain HTTP")
	errUnbounded = rejection.New(http.StatusBadRequest, "unmetered_request", "tokens cannot be counted in the background: give max_output_tokens")
	errOptions   = rejection.New(http.StatusBadRequest, "unmetered_request", "stream_options is repeated in the request body")
)

// A Meter has the options of one. It is zero in a zone without.
type Meter struct {
	Header string
	// Reserve is 0 if only the limit caps a reservation.
	Reserve int64
	Prices  llm.Prices
}

func compileMeter(m *config.Meter) Meter {
	if m == nil {
		return Meter{}
	}
	return Meter{Header: http.CanonicalHeaderKey(m.Header), Reserve: m.Unit().Of(m.Reserve), Prices: m.PriceList()}
}

// SettlesAtStatus reports whether a request that is cut short before its status could hide its cost.
func (b *Budget) SettlesAtStatus() bool {
	return b.CountsByStatus() || b.Unit == config.Points || b.Unit == config.Milliseconds
}

// readPrompt sets Prompt, or returns why it cannot be metered. Like a key, it returns
// request.ErrBodyNotLoaded until it has the body.
func (d *Demand) readPrompt(zone *Zone) error {
	r := d.Request
	if r.Method == http.MethodConnect || strings.Contains(strings.ToLower(r.Header.Get("Upgrade")), "websocket") {
		return errUpgrade
	}
	body, err := r.BodyData(llm.MaxBody)
	isLargeFile := buffer.IsTooLarge(err) && !strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "json")
	doesWithout := zone.DryRun && (d.skipsPrompt || !errors.Is(err, request.ErrBodyNotLoaded))
	if err != nil && !isLargeFile && !doesWithout {
		return err
	}
	if d.Prompt == nil {
		d.Prompt = llm.ReadRequest(r.URL.Path, r.ContentLength, body)
	}
	switch {
	case d.Prompt.Ambiguous:
		return errOptions
	case d.Prompt.Unbounded:
		return errUnbounded
	}
	return nil
}

// toReserve is what a check in a metered zone asks for. That always fits an unused key.
func (d *Demand) toReserve(zone *Zone, check *store.Check) int64 {
	cost := check.Cost
	switch r := d.Request; {
	case check.Limit.Algorithm.Queues:
		return 1 // a paced body books its bytes as it goes
	case !zone.Unit.IsLLM():
	case r.Method == http.MethodGet && !buffer.HasBody(r.Request) && llm.IsLookup(r.URL.Path):
		return 0
	case zone.Meter.Prices.AreZeroFor(d.Prompt):
		return 0
	default:
		cost = max(cost, zone.Meter.Prices.Amount(d.Prompt.Estimate, d.Prompt, ""))
	}
	return min(cost, cmp.Or(zone.Meter.Reserve, cost), check.Limit.MaxCost())
}
