// Package observe tells operators what became of requests: in logs, metrics and events.
// It reads an outcome, and changes nothing of it.
package observe

import (
	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyevents"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

const refusalEvent = "rate_limit_exceeded"

// An Observer reports for one handler.
type Observer struct {
	ctx    caddy.Context
	events *caddyevents.App
	zones  []zoneObserver // by Index
}

type zoneObserver struct {
	tally *Tally
	log   *zoneLog
}

// New takes the context that the handler is provisioned with.
func New(ctx caddy.Context, p *policy.Policy, counters *Counters) (*Observer, error) {
	events, err := ctx.App("events")
	if err != nil {
		return nil, err
	}
	ob := &Observer{ctx: ctx, events: events.(*caddyevents.App)}
	logger := ctx.Logger()
	for _, zone := range p.Zones {
		ob.zones = append(ob.zones, zoneObserver{counters.Zone(zone.Name), newZoneLog(logger, zone)})
	}
	return ob, nil
}

// Report is called once for each outcome, before anything in it is settled.
func (ob *Observer) Report(o *decide.Outcome) {
	for _, invalid := range o.Demand.Invalid {
		ob.reportInvalid(o, invalid)
	}
	ob.reportZones(o)
	if o.Refusal != nil {
		ob.reportRefusal(o)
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
		switch {
		case gravest.Zone == nil:
			gravest = answer
		case answer.Zone != gravest.Zone:
			ob.reportZone(o, gravest, wasAdmitted)
			gravest = answer
		case effectOf(answer.Result) > effectOf(gravest.Result):
			gravest = answer
		}
	}
	if gravest.Zone != nil {
		ob.reportZone(o, gravest, wasAdmitted)
	}
}

// reportZone leaves out a zone that would have let through what another one refused.
func (ob *Observer) reportZone(o *decide.Outcome, answer decide.Answer, wasAdmitted bool) {
	zone, effect := ob.zones[answer.Zone.Index], effectOf(answer.Result)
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
	case result.Verdict == algorithms.Allowed || result.Verdict == algorithms.Busy:
		return dryRunDelayed // a busy one would have waited for the pending reservations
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
