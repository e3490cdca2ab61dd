package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/llm"
)

// Meter counts what a request turns out to cost. Its cost is reserved first, and replaced
// by the real amount when that is known.
type Meter struct {
	// What to count: "header", "time", "bytes" or "llm_tokens". Required.
	Type string `json:"type"`

	// For "header": the response header or trailer that has the amount. Required there.
	Header string `json:"header,omitempty"`

	// For "llm_tokens": the most that one request reserves, written like max_events.
	// Default: the whole limit.
	Reserve Amount `json:"reserve,omitempty"`

	// For "llm_tokens": with prices, the zone counts money. The first that matches a model
	// applies, and a model that none matches costs the highest.
	Prices []Price `json:"prices,omitempty"`
}

// Price is what a million tokens of some models cost.
type Price struct {
	// The models' name, in which * stands for any text. Required.
	Model string `json:"model"`
	// The price of input. Required.
	Input Amount `json:"input"`
	// The price of output. Required.
	Output Amount `json:"output"`
	// The price of input that is read from a cache. Default: that of other input.
	CachedInput Amount `json:"cached_input,omitempty"`
}

var meterUnits = map[string]Unit{"header": Points, "time": Milliseconds, "bytes": Bytes, "llm_tokens": Tokens}

const meterUsage = `write "meter header <name>", "meter time", "meter bytes" or "meter llm_tokens"`

// Unit is Requests for no meter, as m may be.
func (m *Meter) Unit() Unit {
	if m == nil {
		return Requests
	}
	unit := meterUnits[strings.ToLower(m.Type)]
	if unit == Tokens && len(m.Prices) > 0 {
		return Money
	}
	return unit
}

// PriceList is for a meter that has been validated.
func (m *Meter) PriceList() (prices llm.Prices) {
	for _, p := range m.Prices {
		rates := llm.Rates{Input: Money.Of(p.Input), Output: Money.Of(p.Output), Cached: Money.Of(cmp.Or(p.CachedInput, p.Input))}
		prices = append(prices, llm.Price{Pattern: p.Model, Rates: rates})
	}
	return prices
}

func priceLabel(model string) string { return "price " + model }

func (m *Meter) validate(algorithm *algorithms.Algorithm) error {
	if m == nil {
		return nil
	}
	unit := m.Unit()
	switch {
	case m.Type == "":
		return Mistake("type", "is required: write header, time, bytes or llm_tokens")
	case unit == Requests:
		return fmt.Errorf("%.64q is unknown: %s", m.Type, meterUsage)
	case algorithm.Queues && unit != Bytes:
		return fmt.Errorf("%s can only pace bytes: choose token_bucket for this meter", algorithm.Name)
	case unit == Points && !httpguts.ValidHeaderFieldName(m.Header):
		return errors.New(`needs the name of a response header, as in "meter header X-Cost"`)
	case unit != Points && m.Header != "":
		return Mistake("header", "only the meter header has one: remove it")
	case !unit.IsLLM() && (m.Reserve != "" || len(m.Prices) > 0):
		return errors.New(`only llm_tokens takes reserve and price: remove them; other meters reserve the zone's "cost"`)
	}
	return cmp.Or(unit.checkLimit("reserve", m.Reserve), m.checkPrices())
}

func (m *Meter) checkPrices() error {
	for i, p := range m.Prices {
		covers := func(earlier Price) bool { return llm.Price{Pattern: earlier.Model}.Matches(p.Model) }
		err := cmp.Or(Money.check("input", p.Input, 0), Money.check("output", p.Output, 0), Money.check("cached input", cmp.Or(p.CachedInput, "0"), 0))
		if p.Model == "" || p.Input == "" || p.Output == "" {
			err = errors.New("needs a model, an input and an output")
		} else if earlier := slices.IndexFunc(m.Prices[:i], covers); earlier >= 0 {
			err = fmt.Errorf("never applies, since %s comes first: move it up, or remove it", m.Prices[earlier].Model)
		}
		if err != nil {
			return Within(priceLabel(p.Model), err)
		}
	}
	return nil
}
