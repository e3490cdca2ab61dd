package caddytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// Each load replaces the admin server, so a kept connection would go stale.
var adminClient = &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true}}

// Reload loads the prepared Caddyfile, even if nothing in it has changed.
func (n *Node) Reload(caddyfile string) {
	n.t.Helper()
	if err := n.TryReload(caddyfile); err != nil {
		n.t.Fatalf("reload: %v", err)
	}
}

// TryReload is Reload for a Caddyfile that Caddy may refuse.
func (n *Node) TryReload(caddyfile string) error {
	return n.load("text/caddyfile", Prepare(caddyfile))
}

// LoadJSON loads config as it is. It should listen on "127.0.0.1:{env.PORT}"
// and disable automatic HTTPS.
func (n *Node) LoadJSON(config string) error {
	return n.load("application/json", config)
}

// Metrics returns the node's metrics in Prometheus's text format.
func (n *Node) Metrics() string {
	n.t.Helper()
	return n.get("/metrics")
}

// Goroutines returns how many goroutines the node has.
func (n *Node) Goroutines() int {
	n.t.Helper()
	var total int
	if _, err := fmt.Sscanf(n.get("/debug/pprof/goroutine?debug=1"), "goroutine profile: total %d", &total); err != nil {
		n.t.Fatalf("reading the goroutine profile: %v", err)
	}
	return total
}

// load reads the whole answer: an adapter's warnings come first and settle the
// status as 200, and an error may still follow them.
func (n *Node) load(contentType, config string) error {
	defer n.AwaitHandover()
	status, body, err := n.call(http.MethodPost, "/load", contentType, config)
	if err != nil {
		return err
	}
	for values := json.NewDecoder(strings.NewReader(body)); ; {
		var value json.RawMessage
		if values.Decode(&value) != nil {
			break
		}
		var failure struct{ Error string }
		if json.Unmarshal(value, &failure) == nil && failure.Error != "" {
			return errors.New(failure.Error)
		}
	}
	if status != http.StatusOK {
		return fmt.Errorf("status %d: %s", status, body)
	}
	return nil
}

func (n *Node) get(path string) string {
	n.t.Helper()
	status, body, err := n.call(http.MethodGet, path, "", "")
	if status != http.StatusOK {
		n.t.Fatalf("GET %s: status %d, %v: %s", path, status, err, body)
	}
	return body
}

// call sends again when the connection went to the admin server that the last
// load is still closing.
func (n *Node) call(method, path, contentType, content string) (status int, body string, err error) {
	await.Poll(patience, func() bool {
		status, body, err = n.send(method, path, contentType, content)
		return err == nil || n.process.Exited()
	})
	return status, body, err
}

func (n *Node) send(method, path, contentType, content string) (status int, body string, err error) {
	request, err := http.NewRequest(method, "http://"+n.Admin+path, strings.NewReader(content))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", contentType)
	request.Header.Set("Cache-Control", "must-revalidate")
	response, err := adminClient.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	read, err := io.ReadAll(response.Body)
	return response.StatusCode, string(read), err
}
