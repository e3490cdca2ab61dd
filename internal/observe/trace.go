package observe

import (
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/caddysluice/caddy-sluice/internal/decide"
)

// shownName keeps the effect that the span has from an earlier handler. No template can name it, for its brace.
// It is a placeholder, since Caddy's variables have no lock, and forward_auth's dialer may still be reading them.
const shownName = "}rate_limit_outcome"

// markSpan puts on the span of Caddy's tracing handler the zone that has done most to the request.
func markSpan(o *decide.Outcome) {
	r := o.Demand.Request
	span := trace.SpanFromContext(r.Context())
	if !span.IsRecording() {
		return
	}
	zone, effect := o.Gravest()
	shown, isMarked := r.Replacer().Get(shownName)
	if zone == nil || isMarked && shown.(decide.Effect) >= effect {
		return
	}
	r.Replacer().Set(shownName, effect)
	span.SetAttributes(attribute.String("rate_limit.zone", zone.Name), attribute.String("rate_limit.outcome", effect.String()))
}
