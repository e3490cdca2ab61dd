// Package sandbox runs a config's routes, matchers and limits with nothing behind them, on a
// clock of its own. It opens no port, contacts nothing and writes nothing: whatever would is
// left out, or has a stand-in.
package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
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

// A Factory provisions a handler that counts in memory by a clock, and reports to a witness alone.
type Factory func(caddy.Context, limiter.Clock, *config.HandlerOptions, *Witness) (Limit, error)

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
	// LogFields are the names under which log_append writes placeholders.
	LogFields map[string]string
	// DurationUnit is that of the config's logs, or 0.
	DurationUnit time.Duration
	// TakesAnyPassword is set if basic_auth has a stand-in where requests have passwords.
	TakesAnyPassword bool
	// Notes say what of the config is not run as it is written.
	Notes []string

	servers []*server
	sites   siteCache
}

// Open takes Caddy's log away from stderr for good.
func Open(options Options) (*Sandbox, error) {
	caddy.BufferedLog()
	text, file, _, err := caddycmd.LoadConfig(options.Config, options.Adapter)
	if err != nil {
		return nil, err
	} else if file == "" {
		return nil, errors.New("no config: give --config, or run this beside a Caddyfile")
	}
	written, app, err := decode(caddy.RemoveMetaFields(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}

	s := &Sandbox{Clock: timeline.New(), LogFields: map[string]string{}, DurationUnit: durationUnitIn(text)}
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
func decode(text []byte) (*caddyhttp.App, *config.AppOptions, error) {
	var whole caddy.Config
	written, app := new(caddyhttp.App), new(config.AppOptions)
	err := caddy.StrictUnmarshalJSON(text, &whole)
	if raw := whole.AppsRaw["http"]; err == nil && raw != nil {
		err = caddy.StrictUnmarshalJSON(raw, written)
	}
	if raw := whole.AppsRaw[config.Name]; err == nil && raw != nil {
		err = cmp.Or(caddy.StrictUnmarshalJSON(raw, app), app.Validate())
	}
	maps.DeleteFunc(written.Servers, func(_ string, s *caddyhttp.Server) bool { return s == nil })
	return written, app, err
}

var durationFormat = regexp.MustCompile(`"duration_format":\s*"([mn])`)

func durationUnitIn(text []byte) time.Duration {
	found := durationFormat.FindSubmatch(text)
	switch {
	case found == nil:
		return 0
	case found[1][0] == 'm':
		return time.Millisecond
	}
	return time.Nanosecond
}

// audit checks the routes as they are written, since it could make nothing of the stand-ins.
func (b *builder) audit(written *caddyhttp.App) error {
	var trees []*audit.Tree
	for _, name := range slices.Sorted(maps.Keys(written.Servers)) {
		trees = append(trees, audit.ReadTree(written.Servers[name]))
		trees[len(trees)-1].AddDefinitions(b.definitions)
	}
	warnings := audit.NewWarnings(b.options.Warnings)
	for _, tree := range trees {
		if err := tree.Check(warnings, b.defined); err != nil {
			return err
		}
	}
	return nil
}

// Caddy compiles a server's routes as it provisions it, and looks up a named route for each request.
// So a server starts with these names alone, and gets its routes once their handlers can be provisioned.
const mainRoutes, errorRoutes = "\x00main", "\x00errors"

func invoking(name string) caddyhttp.RouteList {
	return caddyhttp.RouteList{{HandlersRaw: []json.RawMessage{caddyconfig.JSONModuleObject(caddyhttp.Invoke{Name: name}, "handler", "invoke", nil)}}}
}

// bareServer keeps of a server what decides whom a request is from, and which headers it has.
func (b *builder) bareServer(written *caddyhttp.Server) *caddyhttp.Server {
	bare := &caddyhttp.Server{
		Routes: invoking(mainRoutes), AutoHTTPS: &caddyhttp.AutoHTTPSConfig{Disabled: true},
		ClientIPHeaders: written.ClientIPHeaders, TrustedProxiesStrict: written.TrustedProxiesStrict, TrustedProxiesUnix: written.TrustedProxiesUnix,
		ExpectedUnderscoreHeaders: written.ExpectedUnderscoreHeaders, ExpectedDotHeaders: written.ExpectedDotHeaders,
	}
	if written.Errors != nil && len(written.Errors.Routes) > 0 {
		bare.Errors = &caddyhttp.HTTPErrorConfig{Routes: invoking(errorRoutes)}
	}

	var proxies struct{ Source string }
	_ = json.Unmarshal(written.TrustedProxiesRaw, &proxies) // there may be none
	switch proxies.Source {
	case "":
	case "static", "cloudflare_static":
		bare.TrustedProxiesRaw = written.TrustedProxiesRaw
	default:
		b.note("trusted_proxies %s is not asked, since it may download its list.", proxies.Source)
	}
	if bare.TrustedProxiesRaw != nil || bare.TrustedProxiesUnix {
		for _, name := range append([]string{"X-Forwarded-For", "Cf-Connecting-Ip", "Cf-Connecting-Ipv6"}, bare.ClientIPHeaders...) {
			b.read(Input{Kind: Header, Name: http.CanonicalHeaderKey(name)})
		}
	}
	return bare
}

func (b *builder) build(written *caddyhttp.App) error {
	bare := caddyhttp.App{Servers: map[string]*caddyhttp.Server{}}
	for name, each := range written.Servers {
		bare.Servers[name] = b.bareServer(each)
	}
	silence := &caddy.CustomLog{BaseLog: caddy.BaseLog{WriterRaw: json.RawMessage(`{"output": "discard"}`)}}
	ctx, err := caddy.ProvisionContext(&caddy.Config{
		Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{caddy.DefaultLoggerName: silence}},
		AppsRaw: caddy.ModuleMap{"http": caddyconfig.JSON(bare, nil)},
	})
	if err != nil {
		return err
	}
	provisioned, err := ctx.App("http")
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(written.Servers)) {
		httpServer := provisioned.(*caddyhttp.App).Servers[name]
		b.ctx = ctx.WithValue(caddyhttp.ServerCtxKey, httpServer)
		if err := b.addServer(httpServer, written.Servers[name], written); err != nil {
			return fmt.Errorf("server %s: %w", name, err)
		}
	}
	b.resolveInputs()
	for _, s := range b.servers {
		b.compile(s)
	}
	return nil
}
