package sandbox

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/request/reading"
)

// noteStatusOfError keeps the status that a handler in an error route answers with, which a log has in place of the error's.
func (b *builder) noteStatusOfError(status caddyhttp.WeakString) {
	if b.place.InErrorRoute && status != "" && !strings.Contains(string(status), "http.error.status_code") {
		b.place.server.errorStatuses = append(b.place.server.errorStatuses, status)
	}
}

// MayHideStatus reports whether an error route may keep from the log a status that the zone counts.
func (z *Zone) MayHideStatus() bool {
	return z.CountsByStatus() && !z.InErrorRoute && slices.ContainsFunc(z.server.errorStatuses, func(text caddyhttp.WeakString) bool {
		status, _ := strconv.Atoi(string(text)) // a placeholder may be any
		return status != http.StatusTooManyRequests && !z.Counts(status)
	})
}

// addResponseRoutes makes the zones in them known, and leaves the routes themselves out.
func (b *builder) addResponseRoutes(responses []caddyhttp.ResponseHandler) error {
	defer func(wasInside bool) { b.place.InResponseRoute = wasInside }(b.place.InResponseRoute)
	b.place.InResponseRoute = true
	for _, response := range responses {
		if _, err := b.buildRoutes(response.Routes); err != nil {
			return err
		}
	}
	return nil
}

// buildResponses is for a proxy whose own status is known, so that handle_response can act on it.
func (b *builder) buildResponses(responses []caddyhttp.ResponseHandler) (_ caddyhttp.MiddlewareHandler, err error) {
	backend := b.backend(Proxy)
	for i, response := range responses {
		if response.StatusCode != "" {
			responses[i].Routes = caddyhttp.RouteList{b.routeOf(&caddyhttp.StaticResponse{StatusCode: response.StatusCode})}
		} else if responses[i].Routes, err = b.buildRoutes(response.Routes); err != nil {
			return nil, err
		}
	}
	return standIn(func(v *Visit, w http.ResponseWriter, r *http.Request, next caddyhttp.Handler) error {
		answer := v.trial.Answer(Proxy)
		for _, response := range responses {
			if response.Match == nil || response.Match.Match(answer.Status, answer.Header) {
				reading.ReplacerOf(r).Set("http.reverse_proxy.status_code", answer.Status)
				return response.Routes.Compile(next).ServeHTTP(w, r)
			}
		}
		return backend.ServeHTTP(w, r, next)
	}), nil
}
