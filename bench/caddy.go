package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
)

// sluice is Caddy with this plugin.
type sluice struct{ binary string }

// otherCaddy is Caddy with mholt/caddy-ratelimit, whose grammar is part of ours.
type otherCaddy struct{ binary string }

func (p sluice) command(s site) (*exec.Cmd, error)     { return caddyCommand(p.binary, s) }
func (p otherCaddy) command(s site) (*exec.Cmd, error) { return caddyCommand(p.binary, s) }

func caddyCommand(binary string, s site) (*exec.Cmd, error) {
	path, err := s.writeFile("Caddyfile", caddyfile(s))
	cmd := exec.Command(binary, "run", "--config", path)
	cmd.Env = append(os.Environ(), "XDG_CONFIG_HOME="+s.dir, "XDG_DATA_HOME="+s.dir)
	return cmd, err
}

func caddyfile(s site) string {
	var b strings.Builder
	fmt.Fprintf(&b, "{\nadmin %s\n", freeport.Loopback(s.adminPort))
	if s.redisAddr != "" {
		// A long timeout, so that a stall of the machine is not taken for an outage.
		fmt.Fprintf(&b, "rate_limit {\nstore redis://%s {\ntimeout 5s\n%s\n}\n}\n", s.redisAddr, s.storeOption)
	}
	fmt.Fprintf(&b, "}\nhttp://:%d {\n", s.port)
	if s.zones > 0 {
		b.WriteString("rate_limit {\n")
		key := "{header." + keyHeader + "}"
		if s.keyInBody {
			key = "{body.user}"
		}
		for i := range s.zones {
			fmt.Fprintf(&b, "zone zone%d {\nkey %s\n%s\n", i, key, s.zoneOption)
			if s.plan {
				fmt.Fprintf(&b, "events {header.X-Limit} %d\nwindow month {\ntime_zone America/New_York\nstarts_on {header.X-Day}\n}\nnotify_at 80%% 100%%\n", s.events)
			} else {
				fmt.Fprintf(&b, "events %d\n", s.events)
			}
			if s.window > 0 && !s.plan {
				fmt.Fprintf(&b, "window %v\n", s.window)
			}
			if s.algorithm != "" {
				fmt.Fprintf(&b, "algorithm %s\n", s.algorithm)
			}
			b.WriteString("}\n")
		}
		b.WriteString("}\n")
	}
	if s.backend != "" {
		fmt.Fprintf(&b, "reverse_proxy %s {\ntransport http {\nkeepalive_idle_conns_per_host %d\n}\n}\n}\n", s.backend, manyConnections)
	} else {
		b.WriteString("respond ok\n}\n")
	}
	return caddytest.Prepare(b.String())
}
