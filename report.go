package sluice

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/metrics"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// The access log's fields.
const zoneField, dryRunField = "rate_limit_zone", "rate_limit_dry_run_zone"

// A logSampler belongs to one zone, so that a flood in one hides no other's lines.
type logSampler struct {
	limiter *rate.Limiter
	skipped atomic.Int64
}

func newLogSampler() *logSampler { return &logSampler{limiter: rate.NewLimiter(5, 20)} }

func (s *logSampler) admits() bool {
	if s.limiter.Allow() {
		return true
	}
	s.skipped.Add(1)
	return false
}

// count tallies one outcome for each zone that had a say in the decision.
func (p *passage) count() {
	admitted := p.decision.Admitted() || p.decision.Abandoned
	for i := 0; i < len(p.claims); {
		zone, gravest, at := p.claims[i].zone, metrics.Allowed, i
		for ; i < len(p.claims) && p.claims[i].zone == zone; i++ {
			if outcome := p.outcome(i); outcome > gravest {
				gravest, at = outcome, i
			}
		}
		if admitted || gravest >= metrics.DryRunRefused {
			zone.tally.Count(gravest)
		}
		if gravest == metrics.DryRunRefused {
			p.nameInAccessLog(dryRunField, zone)
			p.logCheck("rate limit would be exceeded (dry run)", at)
		}
	}
}

func (p *passage) outcome(i int) metrics.Outcome {
	result, dry := &p.decision.Results[i], p.checks[i].Dry
	switch refused := result.Verdict != algorithms.Allowed; {
	case result.Err != nil:
		return metrics.Unavailable
	case dry && result.Verdict == algorithms.Busy:
		return metrics.DryRunDelayed // it would have waited for the attempts in flight
	case refused && dry:
		return metrics.DryRunRefused
	case refused:
		return metrics.Refused
	case p.decision.Hold(i) == 0:
		return metrics.Allowed
	case dry:
		return metrics.DryRunDelayed
	default:
		return metrics.Delayed
	}
}

func (p *passage) reportRefusal() {
	h, zone := p.handler, p.claims[p.refusal.check].zone
	p.nameInAccessLog(zoneField, zone)
	p.logCheck("rate limit exceeded", p.refusal.check)
	if h.events.ShouldEmit("rate_limit_exceeded") {
		h.events.Emit(h.ctx, "rate_limit_exceeded", map[string]any{
			"zone": zone.name, "wait": p.refusal.wait.Duration(),
			"remote_ip": p.lookUp(requestPrefix + "remote.host"), "client_ip": p.clientIPText(),
		})
	}
}

func (p *passage) reportInvalid(zone *Zone, invalid *rejection.Error) {
	message, field, outcome := "request has no readable key", zoneField, metrics.Invalid
	if zone.DryRun {
		message, field, outcome = message+" (dry run)", dryRunField, metrics.DryRunRefused
	}
	zone.tally.Count(outcome)
	p.nameInAccessLog(field, zone)
	if zone.sampler.admits() {
		p.log(message, zone, zap.String("cause", invalid.Message))
	}
}

func (p *passage) logCheck(message string, i int) {
	c, result := p.claims[i], &p.decision.Results[i]
	if !c.zone.sampler.admits() {
		return
	}
	cause := "quota"
	switch {
	case result.Verdict == algorithms.TooCostly:
		cause = "cost"
	case result.Ban > 0:
		cause = "ban"
	case p.decision.NoRoom && !c.zone.DryRun:
		cause = "cannot_wait"
	case result.Verdict == algorithms.Busy:
		cause = "attempts_in_flight"
	}
	key := zap.Skip()
	if p.handler.LogKey {
		key = clientText("key", c.zone.describe(c.key.template, c.key.values))
	}
	p.log(message, c.zone, zap.String("cause", cause), zap.Duration("wait", result.RetryAfter().Duration()), key)
}

func (p *passage) log(message string, zone *Zone, details ...zap.Field) {
	fields := []zap.Field{zap.String("zone", zone.name), zap.String("client_ip", p.clientIPText()), clientText("path", p.URL.Path)}
	if zone.DryRun {
		fields = append(fields, zap.Bool("dry_run", true))
	}
	if skipped := zone.sampler.skipped.Swap(0); skipped > 0 {
		fields = append(fields, zap.Int64("skipped", skipped))
	}
	p.handler.log.Info(message, append(fields, details...)...)
}

// forLog copies no more of a key's values than a log line shows.
func forLog(values []value) []value {
	values = slices.Clone(values)
	for i := range values {
		values[i].text = fmt.Sprintf("%.512s", values[i].text)
	}
	return values
}

// clientText is cut short, since a key may be as long as a body.
func clientText(field, text string) zap.Field { return zap.String(field, fmt.Sprintf("%.512s", text)) }

func (p *passage) nameInAccessLog(field string, zone *Zone) {
	if extra, ok := p.Context().Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
		extra.Set(zap.String(field, zone.name))
	}
}

func (p *passage) clientIPText() string {
	if address := p.clientIP(); address.IsValid() {
		return address.String()
	}
	return noAddress
}
