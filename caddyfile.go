package sluice

import (
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"

	"github.com/caddysluice/caddy-sluice/internal/audit"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/routecheck"
)

// UnmarshalCaddyfile sets up the handler from Caddyfile tokens. rate_limit_after_auth
// has the same syntax:
//
//	rate_limit [<matcher>] <zone> <events> <window>
//
//	rate_limit [<matcher>] {
//		zone <name> {
//			match <matchers>
//			key <template> [<template>...]
//			events [<placeholder>] <n>
//			window <duration>
//			window day|week|month {
//				time_zone <IANA name>
//				starts_on <day or placeholder>
//			}
//			algorithm <name> {
//				burst <n>
//				max_wait <duration>
//			}
//			role <placeholder> {
//				<role> <events> [<burst>]
//				<role> unlimited
//			}
//			cost ...
//			meter header <name>
//			meter time|bytes
//			meter llm_tokens {
//				reserve <n>
//				price <model pattern> <input> <output> [<cached input>]
//			}
//			delay <duration>...
//			count_status <status>...
//			ban <duration>
//			notify_at <percent>...
//			ipv4_prefix <bits>
//			ipv6_prefix <bits>
//			store memory
//			hide_headers
//			dry_run
//		}
//		zone <name>
//		cost [<default>] {
//			[<METHOD>] <path> <n>
//			@name <n>
//		}
//		exempt <matchers>
//		usage <matchers>
//		quota_headers standard|epoch|draft10|legacy|off
//		json_body [llm]
//		jitter <fraction>
//		log_key
//		disable_metrics
//	}
//
// A dispenser alone has no site around it, so here a matcher cannot be an @name.
func (h *Handler) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return h.unmarshalDirective(httpcaddyfile.Helper{Dispenser: d}, new(policy.Registry))
}

func parseDirective(helper httpcaddyfile.Helper) ([]httpcaddyfile.ConfigValue, error) {
	zones, found := helper.State[config.Name].(*policy.Registry)
	if !found {
		zones = new(policy.Registry)
		helper.State[config.Name] = zones
	}
	h := new(Handler)
	if err := h.unmarshalDirective(helper, zones); err != nil {
		return nil, err
	}
	return helper.NewRoute(nil, h), nil
}

func (h *Handler) unmarshalDirective(helper httpcaddyfile.Helper, zones *policy.Registry) error {
	source, err := config.ParseHandler(helper, &h.HandlerOptions)
	if err != nil {
		return err
	}
	return source.Locate(checkEarly(&h.HandlerOptions, source, zones))
}

// checkEarly runs those of provisioning's checks that it can, while an error can still name its line.
func checkEarly(options *config.HandlerOptions, source config.Source, zones *policy.Registry) error {
	compiled, err := policy.Compile(options)
	if err != nil {
		return err
	}
	for _, zone := range compiled.Zones {
		if err := zones.Add(zone, source.Position(zone.Name)); err != nil {
			return err
		}
		// Imported costs may be meant for other routes, so they wait until the routes are known.
		if err := audit.CheckCosts(zone, options, routecheck.Anywhere()); err != nil && !source.CostIsImported(zone.Name) {
			return config.InZone(zone.Name, err)
		}
	}
	return nil
}

// UnmarshalCaddyfile sets up the app from the tokens of the global option. Syntax:
//
//	rate_limit {
//		store memory|<url> {
//			cluster [<addr>...]
//			sentinel <master> [<addr>...]
//			sentinel_auth [<user>] <password>
//			password <password>
//			tls_ca <file>
//			tls_client_auth <cert> <key>
//			prefix <text>
//			timeout <duration>
//			on_failure local|split|deny
//			leases on|off
//		}
//		max_keys <n>
//		max_waiting <n>
//	}
func (a *App) UnmarshalCaddyfile(d *caddyfile.Dispenser) error {
	return config.ParseApp(d, &a.AppOptions)
}

func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	if earlier != nil {
		d.Next()
		return nil, d.Err("the global option is repeated: merge the two blocks")
	}
	app := new(App)
	if err := app.UnmarshalCaddyfile(d); err != nil {
		return nil, err
	}
	return httpcaddyfile.App{Name: config.Name, Value: caddyconfig.JSON(app, nil)}, nil
}
