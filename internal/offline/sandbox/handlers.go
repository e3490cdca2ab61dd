package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/caddyauth"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/fileserver"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/headers"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/intercept"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/logging"
	maphandler "github.com/caddyserver/caddy/v2/modules/caddyhttp/map"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/requestbody"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp/rewrite"

	"github.com/caddysluice/caddy-sluice/internal/audit"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/key"
)

// isCaddys reports whether a module is Caddy's own. What any other does as it is provisioned is not known.
func isCaddys(id string) bool {
	info, err := caddy.GetModule(id)
	return err == nil && !audit.IsPlugin(info.New())
}

// buildHandler returns nil for one that has no bearing on a limit.
func (b *builder) buildHandler(raw json.RawMessage) (caddyhttp.MiddlewareHandler, error) {
	var fields map[string]json.RawMessage
	var name string
	if json.Unmarshal(raw, &fields) != nil || json.Unmarshal(fields["handler"], &name) != nil {
		return nil, errors.New(`a handler has no name in "handler"`)
	}
	delete(fields, "handler")
	id, settings := "http.handlers."+name, caddyconfig.JSON(fields, nil)
	if name == config.Name {
		return b.buildLimit(settings)
	}
	if !isCaddys(id) {
		b.note("The plugin %s is not run: every request passes it unchanged.", name)
		b.hasPlugins = true
		return plugin(), nil
	}

	info, _ := caddy.GetModule(id)
	written := info.New()
	if err := caddy.StrictUnmarshalJSON(settings, written); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return b.buildCaddys(name, written, func() (caddyhttp.MiddlewareHandler, error) {
		b.noteClientIP(settings)
		loaded, err := b.ctx.LoadModuleByID(id, settings)
		handler, _ := loaded.(caddyhttp.MiddlewareHandler)
		return handler, err
	})
}

// A loader provisions a handler that may run as it is.
type loader func() (caddyhttp.MiddlewareHandler, error)

func (b *builder) buildCaddys(name string, written caddy.Module, load loader) (caddyhttp.MiddlewareHandler, error) {
	switch h := written.(type) {
	case *caddyhttp.Subroute:
		routes, err := b.buildRoutes(h.Routes)
		if err != nil {
			return nil, err
		}
		onError, err := b.buildErrorRoutes(h.Errors)
		return &caddyhttp.Subroute{Routes: routes, Errors: onError}, err
	case *caddyhttp.Invoke:
		return b.buildInvoked(h.Name)
	case *reverseproxy.Handler:
		return b.buildProxy(h)
	case *intercept.Intercept:
		if !b.options.Logged {
			b.note("The directive intercept is not run, and changes no status.")
		}
		return nil, b.addResponseRoutes(h.HandleResponse)
	case *fileserver.FileServer:
		return b.buildFileServer(h), nil
	case *caddyauth.Authentication:
		return b.buildAuthentication(h, load), nil
	case *caddyhttp.StaticResponse:
		b.noteStatusOfError(h.StatusCode)
		if b.options.Logged && h.StatusCode != audit.EarlyHints {
			return b.backend(Static), nil
		}
		handler, err := load()
		return b.afterBackendTime(handler), err
	case *logging.LogAppend:
		if placeholder := wholePlaceholder.FindStringSubmatch(h.Value); placeholder != nil && !h.Early {
			b.logAs(canonical(placeholder[1]), h.Key)
		}
	}
	switch {
	case name == "acme_server" || name == "metrics":
		return b.backend(Static), nil
	case b.readHarmless(written):
		return load()
	}
	return nil, nil
}

// readHarmless reports whether a handler only changes the request or fails it, and notes what it reads for that.
func (b *builder) readHarmless(written caddy.Module) bool {
	switch h := written.(type) {
	case *headers.Handler:
		if h.Request == nil {
			return !b.options.Logged // a log has the response's headers already
		}
		for _, changes := range []http.Header{h.Request.Set, h.Request.Add} {
			for header, values := range changes {
				b.define(key.HeaderPrefix+header, strings.Join(values, " "))
			}
		}
	case *maphandler.Handler:
		for _, destination := range h.Destinations {
			b.define(strings.Trim(destination, "{}"), string(caddyconfig.JSON(h, nil)))
		}
	case *caddyhttp.VarsMiddleware:
		if (*h)[caddyhttp.LogSkipVar] != nil && b.options.Logged {
			b.note("The config has %s. A limit counts those requests too, so its peaks may be higher than the log shows.", caddyhttp.LogSkipVar)
		}
		for variable, value := range *h {
			b.define(key.VarsPrefix+variable, fmt.Sprint(value))
		}
	case *rewrite.Rewrite:
		b.readText(string(caddyconfig.JSON(h, nil)))
	case *caddyhttp.StaticError, *requestbody.RequestBody:
	default:
		return false
	}
	return true
}

func (b *builder) buildFileServer(h *fileserver.FileServer) caddyhttp.MiddlewareHandler {
	b.noteStatusOfError(h.StatusCode)
	switch {
	case h.PassThru:
		b.note("Every request passes file_server with pass_thru, as if it had no such file.")
		return nil
	case b.place.InErrorRoute && h.StatusCode != "":
		return &caddyhttp.StaticResponse{StatusCode: h.StatusCode}
	}
	return b.backend(Files)
}

func (b *builder) buildProxy(h *reverseproxy.Handler) (caddyhttp.MiddlewareHandler, error) {
	if onSuccess, isForwardAuth := audit.ForwardAuthRoutes(h); isForwardAuth {
		b.place.AfterForwardAuth = true
		copied := copiedHeaders(onSuccess)
		for _, name := range copied {
			b.read(Input{Kind: Header, Name: name})
		}
		return forwardAuth(copied), b.addResponseRoutes(h.HandleResponse)
	}
	b.noteStatusOfError("any")
	if len(h.HandleResponse) > 0 && !b.options.Logged {
		return b.buildResponses(h.HandleResponse)
	}
	return b.backend(Proxy), b.addResponseRoutes(h.HandleResponse)
}

func (b *builder) logAs(placeholder, field string) {
	if !slices.Contains(b.LogFields[placeholder], field) {
		b.LogFields[placeholder] = append(b.LogFields[placeholder], field)
	}
}

// copiedHeaders are those that the routes after a forward_auth's 2xx set or delete.
func copiedHeaders(routes caddyhttp.RouteList) (names []string) {
	for _, route := range routes {
		for _, handler := range audit.HandlersOf(route) {
			if h, ok := handler.(*headers.Handler); ok && h.Request != nil {
				names = slices.AppendSeq(append(names, h.Request.Delete...), maps.Keys(h.Request.Set))
			}
		}
	}
	for i := range names {
		names[i] = http.CanonicalHeaderKey(names[i])
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// buildAuthentication checks passwords only where a request has one. A log has none.
func (b *builder) buildAuthentication(h *caddyauth.Authentication, load loader) caddyhttp.MiddlewareHandler {
	isBasic := len(h.ProvidersRaw) == 1 && h.ProvidersRaw["http_basic"] != nil
	if isBasic && !b.options.Logged {
		if handler, err := load(); err == nil {
			return handler
		}
		b.TakesAnyPassword = true
		b.note("The accounts of basic_auth cannot be loaded here, so any password passes.")
	}
	return authentication(!isBasic)
}
