package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// programs holds the paths of the binaries. A peer without one is left out.
type programs struct {
	caddy, redis          string
	other, traefik, nginx string
}

// complete finds or builds what no flag has named.
func (p *programs) complete(work string) (err error) {
	if onPath("wrk") == "" {
		return errors.New("wrk is not on PATH: install it with apt-get or brew")
	}
	if p.redis == "" {
		if p.redis, err = redistest.Binary(); err != nil {
			return err
		}
	}
	if p.caddy == "" {
		log.Print("building ./cmd/caddy")
		p.caddy = filepath.Join(work, "caddy")
		if output, err := exec.Command("go", "build", "-o", p.caddy, "./cmd/caddy").CombinedOutput(); err != nil {
			return fmt.Errorf("building Caddy: %w\n%s", err, output)
		}
	}
	return nil
}

func (p *programs) versions() string {
	var versions []string
	for _, program := range []struct{ name, path, flag string }{
		{"Caddy", p.caddy, "version"},
		{filepath.Base(p.redis), p.redis, "--version"},
		{"the other plugin's Caddy", p.other, "version"},
		{"Traefik", p.traefik, "version"},
		{"nginx", p.nginx, "-v"},
		{"wrk", "wrk", "-v"},
	} {
		if program.path != "" {
			output, _ := exec.Command(program.path, program.flag).CombinedOutput() // wrk -v exits with 1
			// Caddy names the version that go.mod requires, and after an arrow the one that replaces it.
			if _, replacement, found := bytes.Cut(output, []byte("=>")); found {
				output = replacement
			}
			versions = append(versions, program.name+" "+string(versionNumber.Find(output)))
		}
	}
	return strings.Join(versions, ", ")
}

var (
	versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)
	cpuModel      = regexp.MustCompile(`model name\s*: (.+)`)
)

func machine() string {
	description := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	if match := cpuModel.FindSubmatch(cpuinfo); match != nil {
		description += " of " + string(match[1])
	}
	return description
}

func onPath(name string) string {
	path, _ := exec.LookPath(name)
	return path
}
