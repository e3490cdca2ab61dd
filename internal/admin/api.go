// Package admin is what an operator asks a running node: the admin API, and the
// commands that call it.
package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/observe"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

const (
	pathPrefix                  = "/rate_limit/"
	maxRequestSize, maxListSize = 64 << 10, 64 << 20

	keyExample      = `{"zone":"api","values":["203.0.113.7"]}`
	banExample      = `{"zone":"api","values":["ann"],"for":"1h"}`
	overrideExample = `{"zone":"api","values":["ann"],"times":5}`
)

// A Node is what the API answers from.
type Node struct {
	Zones    *policy.Registry
	Engine   *engine.Engine
	Backend  *engine.Backend
	Counters *observe.Counters
	Log      *zap.Logger
}

// A Finder returns the node of the running config, or caddy.ErrNotConfigured. It is
// asked each time, since the endpoints outlive a config.
type Finder func() (*Node, error)

// Routes returns the endpoints. Values travel in the body, since Caddy logs admin URLs.
func Routes(find Finder) []caddy.AdminRoute {
	return []caddy.AdminRoute{
		route(find, http.MethodGet, "status", func(n *Node, _ *http.Request) (statusReport, error) { return n.status(), nil }),
		route(find, http.MethodPost, "inspect", withBody((*Node).inspect, maxRequestSize, keyExample)),
		route(find, http.MethodPost, "reset", withBody((*Node).reset, maxRequestSize, keyExample)),
		route(find, http.MethodGet, "top", (*Node).top),
		route(find, http.MethodGet, "list", (*Node).list),
		route(find, http.MethodPost, "ban", withBody((*Node).ban, maxRequestSize, banExample)),
		route(find, http.MethodPost, "override", withBody((*Node).override, maxRequestSize, overrideExample)),
		route(find, http.MethodPost, "load", withBody((*Node).load, maxListSize, "["+overrideExample+"]")),
		route(find, http.MethodPost, "lift", withBody((*Node).lift, maxRequestSize, `{"id":"0123456789abcdef"}`)),
	}
}

func route[T any](find Finder, method, name string, answer func(*Node, *http.Request) (T, error)) caddy.AdminRoute {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != method {
			w.Header().Set("Allow", method)
			return apiError(http.StatusMethodNotAllowed, "use %s", method)
		}
		node, err := find()
		switch {
		case err != nil && caddy.Exiting():
			return apiError(http.StatusServiceUnavailable, "this node is shutting down: ask another")
		case errors.Is(err, caddy.ErrNotConfigured):
			return apiError(http.StatusNotFound, "the running config has no rate limit")
		case err != nil:
			return err
		}
		report, err := answer(node, r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(report)
	}
	return caddy.AdminRoute{Pattern: pathPrefix + name, Handler: caddy.AdminHandlerFunc(serve)}
}

func withBody[Q, T any](answer func(*Node, Q) (T, error), maxSize int64, example string) func(*Node, *http.Request) (T, error) {
	return func(n *Node, r *http.Request) (report T, err error) {
		query, err := decodeStrictly[Q](http.MaxBytesReader(nil, r.Body, maxSize), example)
		if err != nil {
			return report, err
		}
		return answer(n, query)
	}
}

func decodeStrictly[Q any](text io.Reader, example string) (query Q, err error) {
	decoder := json.NewDecoder(text)
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&query); err == nil && decoder.More() {
		err = errors.New("more follows the first value")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("%w, at byte %d", err, syntax.Offset)
	}
	if err != nil {
		return query, apiError(http.StatusBadRequest, "%v: send JSON such as %s", config.ExplainJSONType(err), example)
	}
	return query, nil
}

func flagOf(r *http.Request, name string) (bool, error) {
	isSet, err := strconv.ParseBool(cmp.Or(r.FormValue(name), "false"))
	if err != nil {
		return false, apiError(http.StatusBadRequest, "%s must be true or false", name)
	}
	return isSet, nil
}

// badRequest returns nil for nil.
func badRequest(err error) error {
	if err == nil {
		return nil
	}
	return caddy.APIError{HTTPStatus: http.StatusBadRequest, Err: err}
}

func apiError(status int, format string, values ...any) error {
	return caddy.APIError{HTTPStatus: status, Err: fmt.Errorf(format, values...)}
}
