package sluice

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/caddyserver/caddy/v2"
)

const (
	adminPath       = "/rate_limit/"
	maxAdminRequest = 64 << 10
)

// adminAPI serves
//
//	GET  /rate_limit/status
//	POST /rate_limit/inspect  {"zone": "...", "values": ["..."], "role": "..."}
//	POST /rate_limit/reset    the same
//
// Values travel in the body, since Caddy logs admin URLs.
type adminAPI struct{}

// CaddyModule returns the Caddy module information.
func (adminAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api." + moduleName, New: func() caddy.Module { return new(adminAPI) }}
}

// Routes implements caddy.AdminRouter.
func (adminAPI) Routes() []caddy.AdminRoute {
	return []caddy.AdminRoute{
		adminRoute(http.MethodGet, "status", func(a *App, _ *http.Request) (statusReport, error) { return a.status(), nil }),
		adminRoute(http.MethodPost, "inspect", withQuery((*App).inspect)),
		adminRoute(http.MethodPost, "reset", withQuery((*App).reset)),
	}
}

func adminRoute[T any](method, name string, answer func(*App, *http.Request) (T, error)) caddy.AdminRoute {
	serve := func(w http.ResponseWriter, r *http.Request) error {
		if r.Method != method {
			w.Header().Set("Allow", method)
			return apiError(http.StatusMethodNotAllowed, "use %s", method)
		}
		// The endpoint outlives a config, so it finds the app anew each time.
		app, err := caddy.ActiveContext().AppIfConfigured(moduleName)
		if errors.Is(err, caddy.ErrNotConfigured) {
			return apiError(http.StatusNotFound, "the running config has no rate limit")
		} else if err != nil {
			return err
		}
		report, err := answer(app.(*App), r)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", "application/json")
		return json.NewEncoder(w).Encode(report)
	}
	return caddy.AdminRoute{Pattern: adminPath + name, Handler: caddy.AdminHandlerFunc(serve)}
}

func withQuery(answer func(*App, keyQuery) (keyReport, error)) func(*App, *http.Request) (keyReport, error) {
	return func(a *App, r *http.Request) (keyReport, error) {
		decoder := json.NewDecoder(http.MaxBytesReader(nil, r.Body, maxAdminRequest))
		decoder.DisallowUnknownFields()
		var query keyQuery
		if err := decoder.Decode(&query); err != nil {
			return keyReport{}, apiError(http.StatusBadRequest, `%v: send JSON such as {"zone":"api","values":["203.0.113.7"]}`, err)
		}
		return answer(a, query)
	}
}

func apiError(status int, format string, values ...any) error {
	return caddy.APIError{HTTPStatus: status, Err: fmt.Errorf(format, values...)}
}

var _ caddy.AdminRouter = adminAPI{}
