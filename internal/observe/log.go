package observe

import (
	"fmt"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/time/rate"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request"
)

const linesPerSecond, linesAtOnce = 5, 20

// A zoneLog has a rate of its own, so that a flood in one zone hides no other's lines.
type zoneLog struct {
	logger  *zap.Logger
	zone    *policy.Zone
	rate    *rate.Limiter
	skipped atomic.Int64 // lines since the last that was written
	// silentUntil, from started, spares a flood the rate's lock.
	silentUntil atomic.Int64
	started     time.Time
}

func newZoneLog(logger *zap.Logger, zone *policy.Zone) *zoneLog {
	return &zoneLog{logger: logger, zone: zone, rate: rate.NewLimiter(linesPerSecond, linesAtOnce), started: time.Now()}
}

func (l *zoneLog) skips() bool {
	now := time.Since(l.started)
	if now >= time.Duration(l.silentUntil.Load()) {
		if l.rate.Allow() {
			return false
		}
		l.silentUntil.Store(int64(now + time.Second/linesPerSecond/4))
	}
	l.skipped.Add(1)
	return true
}

func (l *zoneLog) invalid(r *request.Request, cause *rejection.Error) {
	if l.skips() {
		return
	}
	message := "request has no readable key"
	if l.zone.DryRun {
		message += " (dry run)"
	}
	l.write(message, r, zap.String("cause", cause.Message))
}

func (l *zoneLog) exceeded(o *decide.Outcome, answer decide.Answer) {
	if l.skips() {
		return
	}
	message, name := "rate limit exceeded", zap.Skip()
	if l.zone.DryRun {
		message = "rate limit would be exceeded (dry run)"
	}
	if o.Demand.Policy.Options.LogKey && !answer.Name.IsZero() {
		name = clientText("key", answer.Name.Short().String())
	}
	l.write(message, o.Demand.Request, zap.String("cause", causeOf(o, answer)), zap.Duration("wait", answer.Result.RetryAfter().Duration()), name)
}

// threshold is never skipped: the store has already made it rare.
func (l *zoneLog) threshold(percent config.Percent, used, limit int64, name zap.Field) {
	unit := l.zone.Unit
	fields := []zap.Field{zap.String("zone", l.zone.Name), zap.Int("percent", int(percent)), zap.Reflect("used", unit.Number(used)), zap.Reflect("limit", unit.Number(limit)), name}
	if l.zone.DryRun {
		fields = append(fields, zap.Bool("dry_run", true))
	}
	l.logger.Info("rate limit threshold reached", fields...)
}

func (l *zoneLog) ignored(in policy.Ignored) {
	if l.skips() {
		return
	}
	want := fmt.Sprint("a whole number from 1 to ", algorithms.MaxEvents)
	if unit := l.zone.Unit; unit != config.Requests {
		want = fmt.Sprintf("%s from %s to %s", unit, unit.Format(1), unit.Format(algorithms.MaxEvents))
	}
	if in.Option == "starts_on" {
		want = "a day from 1 to 31 for a month, or a weekday for a week"
	}
	l.logger.Warn("a placeholder's value cannot be used, and counts as absent", zap.String("zone", l.zone.Name),
		zap.String("option", in.Option), clientText("value", in.Value), zap.String("want", want))
}

func causeOf(o *decide.Outcome, answer decide.Answer) string {
	switch result := answer.Result; {
	case result.Verdict == algorithms.TooCostly:
		return "cost"
	case result.Ban > 0:
		return "ban"
	case o.CouldNotWait && !answer.Zone.DryRun:
		return "cannot_wait"
	case result.Verdict == algorithms.Busy:
		return "attempts_in_flight"
	case result.Limit.QueuesForSlots():
		return "max_wait"
	}
	return "quota"
}

func (l *zoneLog) write(message string, r *request.Request, details ...zap.Field) {
	fields := []zap.Field{zap.String("zone", l.zone.Name), zap.String("client_ip", r.ClientIPText()), clientText("path", r.URL.Path)}
	if l.zone.DryRun {
		fields = append(fields, zap.Bool("dry_run", true))
	}
	if skipped := l.skipped.Swap(0); skipped > 0 {
		fields = append(fields, zap.Int64("skipped", skipped))
	}
	l.logger.Info(message, append(fields, details...)...)
}

// clientText is cut short, since a client chooses its length.
func clientText(field, text string) zap.Field {
	return zap.String(field, fmt.Sprintf("%.*s", key.MaxShown, text))
}
