package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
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
		fmt.Fprintf(&b, "rate_limit {\nstore redis://%s {\ntimeout 5s\n}\n}\n", s.redisAddr)
	}
	fmt.Fprintf(&b, "}\nhttp://:%d {\n", s.port)
	if s.zones > 0 {
		b.WriteString("rate_limit {\n")
		for i := range s.zones {
			fmt.Fprintf(&b, "zone zone%d {\nkey {header.%s}\nevents %d\n", i, keyHeader, s.events)
			if s.window > 0 {
				fmt.Fprintf(&b, "window %v\n", s.window)
			}
			if s.algorithm != "" {
				fmt.Fprintf(&b, "algorithm %s\n", s.algorithm)
			}
			b.WriteString("}\n")
		}
		b.WriteString("}\n")
	}
	b.WriteString("respond ok\n}\n")
	return caddytest.Prepare(b.String())
}

var storeErrors = regexp.MustCompile(`(?m)^caddy_rate_limit_store_errors_total\S* [1-9].*`)

// checkNoFallback fails if Sluice decided requests in memory because Redis had
// failed, which would flatter it and which no status shows.
func checkNoFallback(s *server) error {
	_, metrics, err := get("http://"+freeport.Loopback(s.adminPort)+"/metrics", "")
	if err != nil {
		return err
	}
	if line := storeErrors.FindString(metrics); line != "" {
		return fmt.Errorf("the store failed (%s):\n%s", line, s.process.Output())
	}
	return nil
}
