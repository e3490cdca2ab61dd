// Package config is the options as an operator writes them: their JSON, their
// Caddyfile grammar, their ranges, and the messages for their mistakes. Caddy's docs
// site shows the comments on their fields.
package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
)

// The app, the global option, the handler and its first directive share one name.
const (
	Name               = "rate_limit"
	AfterAuthDirective = "rate_limit_after_auth"
)

// HandlerOptions are those of one rate_limit handler.
type HandlerOptions struct {
	// The zones, by name. A name is one budget wherever it is used, so all its uses
	// must give the same limit, or be {} for the one that another handler defines. Required.
	Zones map[string]*Zone `json:"rate_limits,omitempty"`

	// What requests cost, in the zones that have no cost of their own. Default: 1 each.
	Cost *Costs `json:"cost,omitempty"`

	// The requests to limit. Unlike a route's matchers, these see every reading of a
	// request: as sent, as cleaned and as rewritten. Any one is enough. Default: all.
	MatchRaw caddyhttp.RawMatcherSets `json:"match,omitempty" caddy:"namespace=http.matchers"`

	// The requests to leave alone. These must match in every reading. Default: none.
	ExemptRaw caddyhttp.RawMatcherSets `json:"exempt,omitempty" caddy:"namespace=http.matchers"`

	// The requests to answer with the caller's own standing in the zones, in JSON and at
	// no cost. Default: none.
	UsageRaw caddyhttp.RawMatcherSets `json:"usage,omitempty" caddy:"namespace=http.matchers"`

	// The headers that tell clients where they stand: "standard", "epoch", "draft10",
	// "legacy" or "off". Default: "standard".
	QuotaHeaders string `json:"quota_headers,omitempty"`

	// Answers refusals with a JSON body, rather than leave them to error routes: true, or
	// "llm" for the shape that the SDKs of OpenAI and Anthropic read.
	JSONBody BodyStyle `json:"json_body,omitempty"`

	// Adds a random part of up to this fraction, from 0 to 1, to Retry-After, so that
	// refused clients do not return together. Default: 0.
	Jitter float64 `json:"jitter,omitempty"`

	// Puts the key in the log line of a refusal. It is off by default, since keys may be secrets.
	LogKey bool `json:"log_key,omitempty"`

	// Leaves this handler's zones out of the Prometheus metrics.
	DisableMetrics bool `json:"disable_metrics,omitempty"`

	// An option of mholt/caddy-ratelimit. It has no effect, and loads only if the
	// rate_limit app has a Redis store, which shares all counts.
	Distributed json.RawMessage `json:"distributed,omitempty"`

	// An option of mholt/caddy-ratelimit. It has no effect.
	Storage json.RawMessage `json:"storage,omitempty"`

	// An option of mholt/caddy-ratelimit. It has no effect.
	SweepInterval json.RawMessage `json:"sweep_interval,omitempty"`
}

// A QuotaStyle is a family of quota headers.
type QuotaStyle string

// The styles, by their words in a config.
const (
	Standard QuotaStyle = "standard"
	Epoch    QuotaStyle = "epoch"
	Draft10  QuotaStyle = "draft10"
	Legacy   QuotaStyle = "legacy"
	Off      QuotaStyle = "off"
)

var quotaStyles = []QuotaStyle{Standard, Epoch, Draft10, Legacy, Off}

// Options returns h. The module that embeds these options is recognised by this method.
func (h *HandlerOptions) Options() *HandlerOptions { return h }

// QuotaStyle is what QuotaHeaders stands for.
func (h *HandlerOptions) QuotaStyle() QuotaStyle {
	return cmp.Or(QuotaStyle(strings.ToLower(h.QuotaHeaders)), Standard)
}

// ZoneNames are in the order in which zones are checked and decided.
func (h *HandlerOptions) ZoneNames() []string { return slices.Sorted(maps.Keys(h.Zones)) }

// Validate finds the options that are missing, out of range, or at odds with each other.
func (h *HandlerOptions) Validate() error {
	isFraction := h.Jitter >= 0 && h.Jitter <= 1 // and so not NaN
	switch {
	case !slices.Contains(quotaStyles, h.QuotaStyle()):
		return Mistake("quota_headers", "must be one of %v, not %q", quotaStyles, h.QuotaHeaders)
	case !isFraction:
		return Mistake("jitter", "%s, not %v", mustBeFraction, h.Jitter)
	case len(h.Zones) == 0:
		return errors.New(`no zone: add one, or write "rate_limit <zone> <events> <window>"`)
	}
	if err := h.Cost.validate(Requests); err != nil {
		return err
	}
	for _, name := range h.ZoneNames() {
		if h.Zones[name] == nil || strings.TrimSpace(name) == "" {
			return fmt.Errorf("zone %q needs a name and a limit", name)
		}
		if h.Zones[name].IsReference() {
			continue
		}
		if err := h.Zones[name].validate(); err != nil {
			return InZone(name, err)
		}
	}
	return nil
}

const mustBeFraction = "must be a fraction from 0 to 1, such as 0.1 for 10%"
