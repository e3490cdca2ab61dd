// Package admin is what an operator asks a running node: the admin API, and the
// commands that call it.
package admin

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/engine"
	"github.com/caddysluice/caddy-sluice/internal/observe"
	"github.com/caddysluice/caddy-sluice/internal/policy"
)

const (
	pathPrefix     = "/rate_limit/"
	maxRequestSize = 64 << 10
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
		route(find, http.MethodPost, "inspect", withQuery((*Node).inspect)),
		route(find, http.MethodPost, "reset", withQuery((*Node).reset)),
	}
}

func route[T any](find Finder, method, name string, answer func(*Node, *http.Request) (T, error)) caddy.AdminRoute {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != method {
			w.Header().Set("Allow", method)
			return apiError(http.StatusMethodNotAllowed, "use %s", method)
		}
		node, err := find()
		if errors.Is(err, caddy.ErrNotConfigured) {
			return apiError(http.StatusNotFound, "the running config has no rate limit")
		} else if err != nil {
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

func withQuery(answer func(*Node, keyQuery) (keyReport, error)) func(*Node, *http.Request) (keyReport, error) {
	return func(n *Node, r *http.Request) (keyReport, error) {
		decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxRequestSize))
		decoder.DisallowUnknownFields()
		var query keyQuery
		if err := decoder.Decode(&query); err != nil {
			return keyReport{}, apiError(http.StatusBadRequest, `%v: send JSON such as {"zone":"api","values":["203.0.113.7"]}`, err)
		}
		return answer(n, query)
	}
}

func apiError(status int, format string, values ...any) error {
	return caddy.APIError{HTTPStatus: status, Err: fmt.Errorf(format, values...)}
}
