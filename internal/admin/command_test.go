package admin

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
)

// If this fails after an upgrade of Caddy, its client words its errors differently.
func TestMessageIsFoundInTheErrorOfCaddysClient(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error":"give one for each placeholder of {a}"}`, http.StatusBadRequest)
	}))
	failure := func() string {
		_, err := caddycmd.AdminAPIRequest(api.Listener.Addr().String(), http.MethodGet, "/", nil, nil)
		return plainAdminError(err).Error()
	}
	if got := failure(); got != "give one for each placeholder of {a}" {
		t.Errorf("got %q", got)
	}
	api.Close()
	if got := failure(); !strings.Contains(got, "is Caddy running?") {
		t.Errorf("without a server: %q", got)
	}
}
