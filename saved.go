package sluice

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/statefile"
)

// openState restores the counts and entries of the process before, and says which counts to save.
func (a *App) openState() {
	owner := a.owner()
	a.engine.State.Open(filepath.Join(caddy.AppDataDir(), config.Name), owner)

	for _, name := range owner.Zones {
		if budget := a.zones.Uses(name)[0].Budget; budget.IsDurable() && (budget.PerNode || !owner.Shared) {
			a.engine.Table.MakeDurable(name)
			if budget.NoticeLimit != nil {
				a.engine.Table.MakeDurable(budget.Notices.Name)
			}
		}
	}
}

// owner describes this service. What cannot be found out stays empty, and the rest tells it apart.
func (a *App) owner() statefile.Owner {
	owner := statefile.Owner{Zones: a.zones.Names(), Shared: a.backend.Redis != nil}
	owner.Host, _ = os.Hostname()
	directory, _ := os.Getwd()
	owner.Command = sha256.Sum256(fmt.Append(nil, directory, os.Args))

	var setup []string
	for httpServer := range a.servers {
		owner.Addresses = append(owner.Addresses, httpServer.Listen...)
		setup = append(setup, siteNames(httpServer)...)
	}
	for _, name := range owner.Zones {
		options, _ := json.Marshal(a.zones.Uses(name)[0].Options)
		setup = append(setup, name+string(options))
	}
	slices.Sort(setup)
	owner.Setup = sha256.Sum256(fmt.Append(nil, setup))
	return owner
}

func siteNames(httpServer *caddyhttp.Server) (names []string) {
	for _, route := range httpServer.Routes {
		for _, matcher := range slices.Concat(route.MatcherSets...) {
			if hosts, ok := matcher.(*caddyhttp.MatchHost); ok {
				names = append(names, *hosts...)
			}
		}
	}
	return names
}
