//go:build parsers

// Package parsers_test holds Sluice's reading of requests to that of real
// backends. scripts/test-parsers installs them and runs it.
package parsers_test

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	_ "github.com/caddysluice/caddy-sluice"
	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
)

var (
	seed     = flag.Uint64("seed", 1, "the seed of the generated requests")
	requests = flag.Int("requests", 6000, "how many odd requests each backend gets")
)

func TestMain(m *testing.M) { caddytest.Main(m, caddycmd.Main) }

var backends = map[string][]string{
	"PHP":     {"php", "-d", "display_errors=0", "-q", "-S", "{address}", "backends/app.php"},
	"Rack":    {"ruby", "backends/app.rb"},
	"Express": {"node", "backends/app.js"},
	"Django":  {"/usr/bin/python3", "backends/app.py", "django"},
	"Flask":   {"/usr/bin/python3", "backends/app.py", "flask"},
}

// Each path names a field to the backend, and is the name of the zone for it.
var keys = map[string]string{
	"/body/email":      "{body.email}",
	"/body/user_id":    "{body.user_id}",
	"/body/user/email": "{body.user.email}",
	"/query/api_key":   "{query.api_key}",
	"/cookie/sess_id":  "{cookie.sess_id}",
	"/basic":           "{header.Authorization}",
}

// A request goes out byte for byte, which net/http would not allow.
type request struct {
	path, query string
	headers     []string
	body        string
}

type site struct {
	*caddytest.Node
	t *testing.T
}

func start(t *testing.T, command []string) site {
	address := freeport.Addr(t)
	_, port, _ := net.SplitHostPort(address)
	cmd := exec.Command(command[0], strings.Fields(strings.ReplaceAll(strings.Join(command[1:], " "), "{address}", address))...)
	cmd.Env = append(os.Environ(), "PORT="+port, "NODE_PATH=/usr/share/nodejs")
	backend, err := process.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(backend.Kill)
	err = backend.AwaitReady(func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
	if err != nil {
		t.Fatal(err)
	}

	routes := "reverse_proxy " + address + " {\ntransport http {\nkeepalive off\n}\n}\n"
	for path, key := range keys {
		routes += fmt.Sprintf("rate_limit %s {\nzone %[1]s {\nkey %s\nevents 1000000\nwindow 1d\n}\n}\n", path, key)
	}
	return site{caddytest.Start(t, "{\nlog {\nlevel fatal\n}\n}\n{$SITE} {\n"+routes+"}"), t}
}

// send returns the accounts that the backend saw.
func (s site) send(r request) (status int, accounts []string) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	if err != nil {
		s.t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	headers := append([]string{"Host: 127.0.0.1", fmt.Sprint("Content-Length: ", len(r.body))}, r.headers...)
	fmt.Fprintf(conn, "POST %s?%s HTTP/1.1\r\n%s\r\n\r\n%s", r.path, r.query, strings.Join(headers, "\r\n"), r.body)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		s.t.Fatalf("%q: %v", r, err)
	}
	answer, _ := io.ReadAll(response.Body)
	for line := range strings.FieldsSeq(string(answer)) {
		if account, err := hex.DecodeString(line); err == nil && response.StatusCode == http.StatusOK {
			accounts = append(accounts, string(account))
		}
	}
	return response.StatusCode, accounts
}

// charged asks as an operator would, who has the account from the backend's log.
func (s site) charged(zone, account string) bool {
	typed := []string{account}
	switch zone {
	case "/basic":
		typed = []string{"Basic " + base64.StdEncoding.EncodeToString([]byte(account))}
	case "/cookie/sess_id":
		typed = append(typed, url.PathEscape(account))
	}
	return slices.ContainsFunc(typed, func(value string) bool {
		query, _ := json.Marshal(struct {
			Zone   string   `json:"zone"`
			Values []string `json:"values"`
		}{zone, []string{value}})
		response, err := http.Post("http://"+s.Admin+"/rate_limit/inspect", "application/json", bytes.NewReader(query))
		if err != nil {
			s.t.Fatal(err)
		}
		defer response.Body.Close()
		var state struct{ Used int }
		return json.NewDecoder(response.Body).Decode(&state) == nil && state.Used > 0
	})
}

func TestBackends(t *testing.T) {
	for name, command := range backends {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, command)
			t.Run("ordinary requests pass", func(t *testing.T) { testOrdinary(site{s.Node, t}) })
			t.Run("what it sees is charged", func(t *testing.T) { testOdd(site{s.Node, t}) })
		})
	}
}

func testOrdinary(s site) {
	g := generator{Rand: rand.New(rand.NewPCG(*seed, 0))}
	for n := range *requests / 10 {
		account := fmt.Sprintf("ann%d@example.com", n)
		r := g.ordinary(account)
		status, seen := s.send(r)
		found := slices.IndexFunc(seen, func(value string) bool { return strings.HasPrefix(value, account) })
		if status != http.StatusOK || found < 0 || !s.charged(r.path, seen[found]) {
			s.t.Errorf("status %d, and the backend saw %q, for %.600q", status, seen, r)
		}
	}
}

func testOdd(s site) {
	g := generator{Rand: rand.New(rand.NewPCG(*seed, 1))}
	defer http.DefaultClient.CloseIdleConnections()
	var refused, charged int
	for n := range *requests {
		// The number makes each account new, so that no earlier charge can cover for it.
		number := fmt.Sprintf("%07d", n)
		r := g.odd("v" + number + "@example.com")
		status, seen := s.send(r)
		if status/100 == 4 {
			refused++
		}
		for _, account := range seen {
			// What a backend could not decode is nobody's account.
			if !strings.Contains(account, number) || !utf8.ValidString(account) || strings.ContainsRune(account, utf8.RuneError) {
				continue
			}
			if charged++; !s.charged(r.path, account) {
				s.t.Errorf("the backend saw %q, which was not charged, in %q", account, r)
			}
		}
	}
	s.t.Logf("%d of %d requests were refused, and %d accounts that the backend saw were charged", refused, *requests, charged)
	if charged < *requests/10 {
		s.t.Error("too few requests reached the backend to show anything")
	}
}
