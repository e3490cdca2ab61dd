// Package observe tells operators what became of requests: in logs, metrics, events and traces.
// It reads an outcome, and changes nothing of it.
package observe

import (
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

const refusalEvent = "rate_limit_exceeded"

// An Observer reports for one handler.
type Observer struct {
	ctx     caddy.Context
	events  *caddyevents.App
	backend *engine.Backend
	zones   []zoneObserver // by Index

	logsKeys bool
	rechecks rechecks
}

type zoneObserver struct {
	tally *Tally
	// The logs each have a rate, so that a backend's bad values hide no refusal.
	log, ignoredLog *zoneLog
}

// New takes the context that the handler is provisioned with.
func New(ctx caddy.Context, p *policy.Policy, counters *Counters, backend *engine.Backend) (*Observer, error) {
	events, err := ctx.App("events")
	if err != nil {
		return nil, err
	}
	ob := &Observer{ctx: ctx, events: events.(*caddyevents.App), backend: backend, logsKeys: p.Options.LogKey}
	ob.rechecks.byKey = map[store.Key]*recheck{}
	logger := ctx.Logger()
	for _, zone := range append(slices.Clip(p.Zones), p.AddressZone) {
		ob.zones = append(ob.zones, zoneObserver{counters.Zone(zone.Name), newZoneLog(logger, zone), newZoneLog(logger, zone)})
	}
	return ob, nil
}

// Report is called once for each outcome, before anything in it is settled.
func (ob *Observer) Report(o *decide.Outcome) {
	for _, invalid := range o.Demand.Invalid {
		ob.reportInvalid(o, invalid)
	}
	for _, ignored := range o.Demand.Ignored {
		ob.zones[ignored.Zone.Index].ignoredLog.ignored(ignored)
	}
	for i := range o.Demand.Bans {
		if ban := &o.Demand.Bans[i]; ban.Zone.DryRun {
			result := store.Result{Check: ban.Check, Result: algorithms.Result{Verdict: algorithms.Refused, Wait: ban.Left, Ban: ban.Left}}
			ob.reportZone(o, decide.Answer{Origin: &ban.Origin, Result: &result}, decide.DryRunRefused)
		}
	}
	for answer := range o.Answers {
		ob.reportKey(o, answer)
	}
	for answer, effect := range o.Effects {
		ob.reportZone(o, answer, effect)
	}
	waitInAccessLog(o)
	markSpan(o)
	if o.Refusal != nil {
		ob.reportRefusal(o)
	}
}

// ReportSettled is called after the response, for what only that has made count.
func (ob *Observer) ReportSettled(o *decide.Outcome) {
	for answer := range o.Answers {
		if spent := answer.Result.Spent; spent > 0 {
			ob.reportSpent(o, answer, spent, ob.backend.Now()) // a download may have taken hours
		}
	}
	waitInAccessLog(o)
}

// reportKey is for each of a zone's keys, where the rest is for the zone.
func (ob *Observer) reportKey(o *decide.Outcome, answer decide.Answer) {
	switch result, ranks := answer.Result, &ob.zones[answer.Zone.Index].tally.Top; {
	case result.Reserved && result.Limit.Reserves != algorithms.Pending:
		ob.reportSpent(o, answer, result.Cost, o.At)
	case result.Err == nil && result.Verdict != algorithms.Allowed && !answer.Name.IsZero():
		ranks.Refused.Add(o.At, &result.Check, &answer.Name, 1)
		if result.Ban > 0 && result.Limit.Ban > 0 {
			ranks.Banned.Keep(o.At, result.Key, &answer.Name, result.Ban.Duration())
		}
		ob.reportThresholds(o.At, answer) // a limit may have been lowered
	}
}

func (ob *Observer) reportSpent(o *decide.Outcome, answer decide.Answer, units int64, at time.Time) {
	ob.zones[answer.Zone.Index].tally.Top.Spent.Add(at, &answer.Result.Check, &answer.Name, units)
	if len(answer.Zone.NotifyAt) > 0 {
		ob.reportThresholds(o.At, answer)
	}
}

func (ob *Observer) reportInvalid(o *decide.Outcome, in policy.Invalid) {
	zone := ob.zones[in.Zone.Index]
	zone.tally.count(decide.EffectOfInvalid(in.Zone))
	nameInAccessLog(o.Demand.Request, in.Zone)
	zone.log.invalid(o.Demand.Request, in.Cause)
}

func (ob *Observer) reportZone(o *decide.Outcome, answer decide.Answer, effect decide.Effect) {
	zone := ob.zones[answer.Zone.Index]
	zone.tally.count(effect)
	if effect == decide.DryRunRefused {
		nameInAccessLog(o.Demand.Request, answer.Zone)
		zone.log.exceeded(o, answer)
	}
}

func (ob *Observer) reportRefusal(o *decide.Outcome) {
	r, refusal := o.Demand.Request, o.Refusal
	nameInAccessLog(r, refusal.Zone)
	if refusal.Result.Err != nil {
		return // no limit was exceeded, and the store logs its own outage
	}
	zone := ob.zones[refusal.Zone.Index]
	if o.CouldNotWait {
		zone.tally.notHeld.Add(1)
	}
	zone.log.exceeded(o, refusal.Answer)
	if ob.events.ShouldEmit(refusalEvent) {
		ob.events.Emit(ob.ctx, refusalEvent, map[string]any{
			"zone": refusal.Zone.Name, "wait": refusal.RetryAfter.Duration(),
			"remote_ip": r.Placeholder("http.request.remote.host"), "client_ip": r.ClientIPText(),
		})
	}
}
