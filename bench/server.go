package main

import (
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
)

// product is a web server that can limit requests.
type product interface {
	// command writes a config into the site's directory and returns the
	// command that serves it.
	command(s site) (*exec.Cmd, error)
}

// site is a server that gives a trivial answer to every request within its limits.
type site struct {
	limits
	dir             string
	port, adminPort int
	redisAddr       string // empty to count in memory
	backend         string // empty to answer by itself
}

func (s site) writeFile(name, content string) (path string, err error) {
	path = filepath.Join(s.dir, name)
	return path, os.WriteFile(path, []byte(content), 0o600)
}

func (s site) url() string {
	return "http://" + freeport.Loopback(s.port) + "/"
}

type server struct {
	site
	process *process.Process
	// served is how many requests wrk has sent it.
	served int
}

func startServer(p product, site site, work string) (_ *server, err error) {
	s := &server{site: site}
	if s.dir, err = os.MkdirTemp(work, "site"); err != nil {
		return nil, err
	}
	if s.port, err = freeport.Port(); err != nil {
		return nil, err
	}
	if s.adminPort, err = freeport.Port(); err != nil {
		return nil, err
	}
	cmd, err := p.command(s.site)
	if err != nil {
		return nil, err
	}
	if s.process, err = process.Start(cmd); err != nil {
		return nil, err
	}
	err = s.process.AwaitReady(func() bool {
		status, _, _ := get(s.url(), "ready")
		return status == http.StatusOK
	})
	if err == nil && s.entries > 0 {
		err = s.loadEntries()
	}
	if err != nil {
		s.stop()
		return nil, err
	}
	return s, nil
}

// stop asks first, since killing nginx would leave its workers running.
func (s *server) stop() {
	s.process.Signal(syscall.SIGTERM)
	s.process.WaitOrKill(5 * time.Second)
}

var client = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}

func get(url, key string) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set(keyHeader, key)
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	return response.StatusCode, string(read), err
}
