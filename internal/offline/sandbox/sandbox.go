// Package sandbox runs a config's routes, matchers and limits with nothing behind them, on a
// clock of its own. It opens no port, contacts nothing and writes nothing: whatever would is
// left out, or has a stand-in.
package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/audit"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/offline/timeline"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

// A Limit is a rate_limit handler.
type Limit struct {
	Handler caddyhttp.MiddlewareHandler
	Policy  *policy.Policy
	Engine  *engine.Engine
}

// A Setup is what a limit is made from. It counts in memory by the clock, and reports to the witness alone.
type Setup struct {
	Options config.HandlerOptions
	Clock   limiter.Clock
	Witness *Witness
}

// A Factory provisions a limit.
type Factory func(caddy.Context, Setup) (Limit, error)

// Options are those of Open.
type Options struct {
	// Config is a file, and Adapter may be empty.
	Config, Adapter string
	NewLimit        Factory
	// Warnings gets those that a server would log at load.
	Warnings *zap.Logger
	// Logged is set if requests come with their answers, which then replace those of the config.
	Logged bool
}

// A Sandbox is one config. A process can have only one, as it has only one engine.
type Sandbox struct {
	Clock  *timeline.Clock
	Engine *engine.Engine
	// Zones has each use of a zone, in the config's order.
	Zones []*Zone
	// Handlers is how many rate_limit handlers there are.
	Handlers int
	// Reads has all that the config may ask of a request.
	Reads []Input
	// LogFields are the names under which log_append writes each placeholder.
	LogFields map[string][]string
	// Logging is the config's, which is not set up. It may be nil.
	Logging *caddy.Logging
	// TakesAnyPassword is set if basic_auth has a stand-in where requests have passwords.
	TakesAnyPassword bool
	// Notes say what of the config is not run as it is written.
	Notes []string

	servers []*server
	sites   siteCache
}

// Open builds the sandbox of a config. From then on, Caddy's log no longer goes to stderr.
func Open(options Options) (*Sandbox, error) {
	caddy.BufferedLog()
	text, file, _, err := caddycmd.LoadConfig(options.Config, options.Adapter)
	if err != nil {
		return nil, err
	} else if file == "" {
		return nil, errors.New("no config: give --config, or run this beside a Caddyfile")
	}
	var whole caddy.Config
	written, app, err := decode(caddy.RemoveMetaFields(text), &whole)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	s := &Sandbox{Clock: timeline.New(), LogFields: map[string][]string{}, Logging: whole.Logging}
	b := &builder{Sandbox: s, options: options, isShared: app.Store.MayBeRedis(), definitions: config.Definitions{}, sources: sources{}}
	if err := cmp.Or(b.audit(written), b.build(written)); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if len(s.Zones) == 0 {
		return nil, fmt.Errorf("%s has no rate_limit, so there is nothing to try", file)
	}
	// Beside Redis, the node's table is only a copy, and its cap loses no count.
	if b.isShared {
		app.MaxKeys = math.MaxInt32
	}
	s.Engine.SetCaps(app.MaxKeys, app.MaxWaiting)
	return s, nil
}

// decode passes over all other apps, so their modules need not be built in.
func decode(text []byte, whole *caddy.Config) (*caddyhttp.App, *config.AppOptions, error) {
	written, app := new(caddyhttp.App), new(config.AppOptions)
	err := caddy.StrictUnmarshalJSON(text, whole)
	if raw := whole.AppsRaw["http"]; err == nil && raw != nil {
		err = caddy.StrictUnmarshalJSON(raw, written)
	}
	if raw := whole.AppsRaw[config.Name]; err == nil && raw != nil {
		err = cmp.Or(caddy.StrictUnmarshalJSON(raw, app), app.Validate())
	}
	maps.DeleteFunc(written.Servers, func(_ string, s *caddyhttp.Server) bool { return s == nil })
	return written, app, err
}

// audit checks the routes as they are written, since it could make nothing of the stand-ins.
func (b *builder) audit(written *caddyhttp.App) error {
	var trees []*audit.Tree
	for _, name := range slices.Sorted(maps.Keys(written.Servers)) {
		tree := audit.ReadTree(written.Servers[name])
		tree.AddDefinitions(b.definitions)
		trees = append(trees, tree)
	}
	warnings := audit.NewWarnings(b.options.Warnings)
	for _, tree := range trees {
		if err := tree.Check(warnings, b.defined); err != nil {
			return err
		}
	}
	return nil
}
