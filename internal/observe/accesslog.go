package observe

import (
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request"
)

// nameInAccessLog says which zone has stopped the request, or would have.
func nameInAccessLog(r *request.Request, zone *policy.Zone) {
	field := "rate_limit_zone"
	if zone.DryRun {
		field = "rate_limit_dry_run_zone"
	}
	setInAccessLog(r, zap.String(field, zone.Name))
}

// waitInAccessLog says how much of the request's duration is not the backend's.
func waitInAccessLog(o *decide.Outcome) {
	if o.Held > 0 {
		setInAccessLog(o.Demand.Request, zap.Duration("rate_limit_wait", o.Trail.Held()))
	}
}

func setInAccessLog(r *request.Request, field zap.Field) {
	if !r.HasAccessLog() {
		return
	}
	if extra, ok := r.Context().Value(caddyhttp.ExtraLogFieldsCtxKey).(*caddyhttp.ExtraLogFields); ok {
		extra.Set(field)
	}
}
