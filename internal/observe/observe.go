// Package observe tells operators what became of requests: in logs, metrics and events.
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
			ob.reportZone(o, decide.Answer{Origin: &ban.Origin, Result: &result}, false)
		}
	}
	ob.reportZones(o)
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
	zone, effect := ob.zones[in.Zone.Index], invalid
	if in.Zone.DryRun {
		effect = dryRunRefused
	}
	zone.tally.count(effect)
	nameInAccessLog(o.Demand.Request, in.Zone)
	zone.log.invalid(o.Demand.Request, in.Cause)
}

// reportZones reports each zone once, by the gravest of its answers.
func (ob *Observer) reportZones(o *decide.Outcome) {
	wasAdmitted := o.Admitted() || o.Abandoned
	var gravest decide.Answer
	for answer := range o.Answers {
		ob.reportKey(o, answer)
		switch {
		case gravest.Origin == nil:
			gravest = answer
		case answer.Zone != gravest.Zone:
			ob.reportZone(o, gravest, wasAdmitted)
			gravest = answer
		case effectOf(answer.Result) > effectOf(gravest.Result):
			gravest = answer
		}
	}
	if gravest.Origin != nil {
		ob.reportZone(o, gravest, wasAdmitted)
	}
}

// reportZone leaves out a zone that would have let through what another one refused.
func (ob *Observer) reportZone(o *decide.Outcome, answer decide.Answer, wasAdmitted bool) {
	zone, effect := ob.zones[answer.Zone.Index], effectOf(answer.Result)
	if effect == allowed && o.Queued && answer.Result.Limit.QueuesForSlots() {
		effect = delayed
	}
	if wasAdmitted || effect >= dryRunRefused {
		zone.tally.count(effect)
	}
	if effect == dryRunRefused {
		nameInAccessLog(o.Demand.Request, answer.Zone)
		zone.log.exceeded(o, answer)
	}
}

func effectOf(result *store.Result) effect {
	switch dry := result.Zone.DryRun; {
	case result.Err != nil:
		return unavailable
	case result.Verdict == algorithms.Allowed && result.Delay() == 0:
		return allowed
	case result.Verdict == algorithms.Allowed && !dry:
		return delayed
	case !dry:
		return refused
	case result.Verdict == algorithms.Allowed || result.Verdict == algorithms.Busy || result.Ban == 0 && result.Limit.QueuesForSlots():
		return dryRunDelayed // it would have waited for the pending reservations, or for a slot
	}
	return dryRunRefused
}

func (ob *Observer) reportRefusal(o *decide.Outcome) {
	r, refusal := o.Demand.Request, o.Refusal
	nameInAccessLog(r, refusal.Zone)
	if refusal.Result.Err != nil {
		return // no limit was exceeded, and the store logs its own outage
	}
	ob.zones[refusal.Zone.Index].log.exceeded(o, refusal.Answer)
	if ob.events.ShouldEmit(refusalEvent) {
		ob.events.Emit(ob.ctx, refusalEvent, map[string]any{
			"zone": refusal.Zone.Name, "wait": refusal.RetryAfter.Duration(),
			"remote_ip": r.Placeholder("http.request.remote.host"), "client_ip": r.ClientIPText(),
		})
	}
}
