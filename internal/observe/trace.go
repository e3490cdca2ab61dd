package observe

import (
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/caddysluice/caddy-sluice/internal/decide"
)

// shownVar keeps the effect that the span has from an earlier handler. No template can name it, for its brace.
const shownVar = "}rate_limit_outcome"

// markSpan puts on the span of Caddy's tracing handler the zone that has done most to the request.
func markSpan(o *decide.Outcome) {
	ctx := o.Demand.Request.Context()
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	zone, effect := o.Gravest()
	shown, isMarked := caddyhttp.GetVar(ctx, shownVar).(decide.Effect)
	if zone == nil || isMarked && shown >= effect {
		return
	}
	caddyhttp.SetVar(ctx, shownVar, effect)
	span.SetAttributes(attribute.String("rate_limit.zone", zone.Name), attribute.String("rate_limit.outcome", effect.String()))
}
