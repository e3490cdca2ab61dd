package sluice

import (
	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
)

// newOfflineLimit gives replay and explain the very handler that a server has. Its app is
// never started, so it neither reads the saved state nor writes it.
func newOfflineLimit(ctx caddy.Context, setup sandbox.Setup) (sandbox.Limit, error) {
	state := takeOverState(setup.Clock)
	h := &Handler{HandlerOptions: setup.Options}
	if err := h.Provision(ctx); err != nil {
		return sandbox.Limit{}, err
	}
	h.app.started.Do(func() {})
	h.policy.Witness, h.observer = setup.Witness, setup.Witness
	return sandbox.Limit{Handler: h, Policy: h.policy, Engine: state.engine}, nil
}
