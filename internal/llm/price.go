package llm

import (
	"math/big"
	"path"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Rates are what a million tokens cost, in millionths.
type Rates struct{ Input, Output, Cached int64 }

// Cost is in millionths, rounded up.
func (r Rates) Cost(t Tokens) int64 {
	const million = 1_000_000
	cached, sum := min(t.Cached, t.Input), big.NewInt(million-1)
	for _, part := range [][2]int64{{t.Input - cached, r.Input}, {cached, r.Cached}, {t.Output, r.Output}} {
		sum.Add(sum, new(big.Int).Mul(big.NewInt(part[0]), big.NewInt(part[1])))
	}
	sum.Quo(sum, big.NewInt(million))
	if !sum.IsInt64() {
		return algorithms.MaxEvents
	}
	return min(sum.Int64(), algorithms.MaxEvents)
}

func (r Rates) orHigher(other Rates) Rates {
	return Rates{max(r.Input, other.Input), max(r.Output, other.Output), max(r.Cached, other.Cached)}
}

// A Price is that of the models whose names match a pattern.
type Price struct {
	Pattern string
	Rates
}

// plain leaves only the star its meaning, and lets that match the slash in "meta/llama".
var plain = strings.NewReplacer("/", "\x00", "?", "\x01", "[", "\x02", `\`, "\x03")

// Matches ignores letter case.
func (p Price) Matches(model string) bool {
	matches, _ := path.Match(plain.Replace(strings.ToLower(p.Pattern)), plain.Replace(strings.ToLower(model))) // no pattern is malformed now
	return matches
}

// Prices are tried in order. Without any, a zone counts tokens.
type Prices []Price

func (ps Prices) find(model string) (_ Rates, found bool) {
	for _, price := range ps {
		if model != "" && price.Matches(model) {
			return price.Rates, true
		}
	}
	return Rates{}, false
}

func (ps Prices) highest() (rates Rates) {
	for _, price := range ps {
		rates = rates.orHigher(price.Rates)
	}
	return rates
}

// AreZeroFor reports whether no kind of token costs a request anything.
func (ps Prices) AreZeroFor(r *Request) bool {
	return ps.Amount(Tokens{Input: 2, Output: 1, Cached: 1}, r, "") == 0
}

// Amount is what some tokens of a request count for. A backend may not be running the model
// that was asked for, so the one that has answered counts too, if it is known and has a price.
func (ps Prices) Amount(t Tokens, r *Request, answeredBy string) int64 {
	if len(ps) == 0 {
		return t.Total()
	}
	rates, isKnown := ps.find(answeredBy)
	if !isKnown && len(r.models) == 0 {
		return ps.highest().Cost(t)
	}
	for _, model := range r.models {
		asked, found := ps.find(model)
		if !found {
			asked = ps.highest()
		}
		rates = rates.orHigher(asked)
	}
	return rates.Cost(t)
}
