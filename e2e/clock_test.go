package e2e_test

import (
	"net/http"
	"os"
	"time"

	"github.com/caddyserver/caddy/v2"
	caddycmd "github.com/caddyserver/caddy/v2/cmd"

	sluice "github.com/caddysluice/caddy-sluice"
	"github.com/caddysluice/caddy-sluice/internal/testkit/testclock"
)

// stillClock, in a node's environment, makes its time and its Redis's stand at midnight
// until the test advances it.
const stillClock = stillClockVariable + "=1"

const stillClockVariable = "SLUICE_TEST_STILL_CLOCK"

// caddyMain is the main function of every node.
func caddyMain() {
	if os.Getenv(stillClockVariable) != "" {
		clock := new(testclock.Clock)
		caddy.RegisterModule(clockAPI{clock})
		if err := (&sluice.App{Clock: clock}).Provision(caddy.Context{}); err != nil {
			panic(err)
		}
	}
	caddycmd.Main()
}

// clockAPI is the admin endpoint through which a test reaches its node's clock.
type clockAPI struct{ clock *testclock.Clock }

func (api clockAPI) CaddyModule() caddy.ModuleInfo {
	return caddy.ModuleInfo{ID: "admin.api.test_clock", New: func() caddy.Module { return &api }}
}

func (api clockAPI) Routes() []caddy.AdminRoute {
	advance := func(_ http.ResponseWriter, r *http.Request) error {
		d, err := time.ParseDuration(r.URL.RawQuery)
		api.clock.Advance(d)
		return err
	}
	return []caddy.AdminRoute{{Pattern: "/advance", Handler: caddy.AdminHandlerFunc(advance)}}
}

func (s *site) advance(d time.Duration) {
	s.t.Helper()
	s.admin("POST", "/advance?"+d.String(), "").is(200)
}
