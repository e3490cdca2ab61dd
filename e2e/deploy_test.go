package e2e_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/caddysluice/caddy-sluice/internal/testkit/caddytest"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// replaced changes each old text to the new one after it. It fails the test if one is
// absent, so that a test cannot drift from its file.
func replaced(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("no %q in:\n%s", pairs[i], text)
		}
		text = strings.ReplaceAll(text, pairs[i], pairs[i+1])
	}
	return text
}

// durationOption reads a global option that must be set.
func durationOption(t *testing.T, caddyfile, name string) time.Duration {
	t.Helper()
	found := regexp.MustCompile(`(?m)^\s*` + name + ` (\S+)$`).FindStringSubmatch(caddyfile)
	if found == nil {
		t.Fatalf("the Caddyfile sets no %s", name)
	}
	duration, err := time.ParseDuration(found[1])
	if err != nil {
		t.Fatal(err)
	}
	return duration
}

type composeService struct {
	Entrypoint      []string
	Command         string
	Ports           []string
	StopGracePeriod time.Duration `yaml:"stop_grace_period"`
}

// startComposeRedis runs the service's entrypoint and command, with dir for its volumes.
// A script stands in for the image's entrypoint, and keeps the server on loopback.
func startComposeRedis(t *testing.T, service composeService, dir, address string) *process.Process {
	t.Helper()
	binary, err := redistest.Binary()
	if err != nil {
		t.Fatal(err)
	}
	_, port, _ := net.SplitHostPort(address)
	standIn := filepath.Join(dir, "entrypoint")
	writeFile(t, standIn, fmt.Sprintf(`shift; exec %q "$@" --bind 127.0.0.1 --port %s --dir %q`, binary, port, dir))

	words := replaced(t, strings.Join(service.Entrypoint, "\x00"), "$$", "$", "/run/redis", dir, "docker-entrypoint.sh", "sh "+standIn)
	args := append(strings.Split(words, "\x00"), strings.Fields(service.Command)...)
	server, err := process.Start(exec.Command(args[0], args[1:]...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Kill)
	if err := server.AwaitReady(func() bool { return strings.Contains(server.Output(), "Ready to accept connections") }); err != nil {
		t.Fatal(err)
	}
	return server
}

func TestComposeSharesOneLimit(t *testing.T) {
	t.Parallel()
	var compose struct{ Services map[string]composeService }
	if err := yaml.Unmarshal([]byte(readFile(t, "../deploy/compose/compose.yaml")), &compose); err != nil {
		t.Fatal(err)
	}
	caddyfile := readFile(t, "../deploy/compose/Caddyfile")
	for _, name := range []string{"node1", "node2"} {
		node := compose.Services[name]
		if len(node.Ports) != 1 || !strings.HasPrefix(node.Ports[0], "127.0.0.1:") || !strings.HasSuffix(node.Ports[0], ":8080") {
			t.Errorf("%s publishes %v, want its site on loopback", name, node.Ports)
		}
		if node.StopGracePeriod <= durationOption(t, caddyfile, "grace_period") {
			t.Errorf("%s is killed after %v, before it gives its leases back", name, node.StopGracePeriod)
		}
	}
	service := compose.Services["redis"]
	if len(service.Ports) > 0 {
		t.Errorf("Redis publishes %v", service.Ports)
	}

	dir, address := t.TempDir(), freeport.Addr(t)
	redis := startComposeRedis(t, service, dir, address)
	caddyfile = replaced(t, caddyfile,
		"redis:6379 {", address+" {\ntimeout 20s", "/run/redis", dir, "\n:8080 {", "\n:{$PORT} {", "5 1m", "5 1h")
	nodes := []*site{start(t, caddyfile), start(t, caddyfile)}

	nodes[0].admits(get("/"), 3, 3)
	nodes[1].admits(get("/"), 3, 2)
	nodes[0].expect(get("/"), 429)
	if output, code := nodes[0].Command("rate-limit", "status", "--json"); code != 0 || strings.Contains(output, `"warning"`) {
		t.Errorf("status exits with %d:\n%s", code, output)
	}

	// Only Redis's files can tell a new node what was spent before the crash.
	nodes[0].Kill()
	nodes[1].Kill()
	redis.Kill()
	startComposeRedis(t, service, dir, address)
	start(t, caddyfile).expect(get("/"), 429)
	start(t, replaced(t, caddyfile, "password {file.", "# {file.")).AwaitLog("NOAUTH")
}

type httpProbe struct {
	HTTPGet struct{ Path, Port string } `yaml:"httpGet"`
}

// A manifest has the fields of all its documents, of which no two set the same.
type manifest struct {
	Data struct {
		Caddyfile string `yaml:"Caddyfile"`
	}
	Spec struct {
		Ports []struct {
			Target string `yaml:"targetPort"`
		}
		Template struct {
			Spec struct {
				GraceSeconds int `yaml:"terminationGracePeriodSeconds"`
				Containers   []struct {
					Env   []struct{ Name string }
					Ports []struct {
						Name   string
						Number int `yaml:"containerPort"`
					}
					Readiness httpProbe `yaml:"readinessProbe"`
					Liveness  httpProbe `yaml:"livenessProbe"`
				}
			}
		}
	}
}

func readManifest(t *testing.T) (m manifest) {
	t.Helper()
	documents := yaml.NewDecoder(strings.NewReader(readFile(t, "../deploy/kubernetes/sluice.yaml")))
	for {
		if err := documents.Decode(&m); errors.Is(err, io.EOF) {
			return m
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

// startPod runs caddyfile with the container's variable, and returns a client for the
// Service's port and one for the probes'.
func startPod(t *testing.T, m manifest, caddyfile string, redis *redistest.Server) (public, probes *site) {
	t.Helper()
	container := m.Spec.Template.Spec.Containers[0]
	sites := map[string]string{}
	for _, port := range container.Ports {
		sites[port.Name] = fmt.Sprintf("\n:%d {", port.Number)
	}
	if len(m.Spec.Ports) != 1 || container.Liveness.HTTPGet.Port != container.Readiness.HTTPGet.Port {
		t.Fatal("want one port in the Service, and one for both probes")
	}
	address := freeport.Addr(t)
	public = start(t, replaced(t, caddyfile,
		sites[m.Spec.Ports[0].Target], "\n:{$PORT} {", sites[container.Readiness.HTTPGet.Port], "\nhttp://"+address+" {",
		"app:80", "{$APP}", "100 1m", "100 1h", "store {env.REDIS_URL}", patientStore("{env.REDIS_URL}"),
		"shutdown_delay ", "shutdown_delay 1h # ", // so that a busy machine still finds it serving
	), container.Env[0].Name+"="+redis.URL(), startBackend(t, echo))
	t.Cleanup(public.Kill)

	return public, &site{Node: &caddytest.Node{URL: "http://" + address}, t: t, client: public.client}
}

func TestKubernetesManifest(t *testing.T) {
	t.Parallel()
	m := readManifest(t)
	pod, caddyfile := m.Spec.Template.Spec, m.Data.Caddyfile
	if needed := durationOption(t, caddyfile, "shutdown_delay") + durationOption(t, caddyfile, "grace_period"); float64(pod.GraceSeconds) <= needed.Seconds() {
		t.Errorf("a pod is killed after %d s, and may need %v before it gives its leases back", pod.GraceSeconds, needed)
	}

	redis := redistest.Start(t)
	first, _ := startPod(t, m, caddyfile, redis)
	second, probes := startPod(t, m, caddyfile, redis)
	first.admits(get("/"), 60, 60)
	second.admits(get("/", from("192.0.2.1")), 60, 40)
	second.expect(get("/metrics"), 429)
	probes.send(get("/metrics")).is(200).says("caddy_rate_limit_store_up 1")
	probes.send(get("/config/")).is(404)

	redis.Kill()
	second.awaitMetric("store_up", 0)
	for _, probe := range []httpProbe{pod.Containers[0].Readiness, pod.Containers[0].Liveness} {
		probes.admits(get(probe.HTTPGet.Path), 101, 101)
	}

	second.Signal(syscall.SIGTERM)
	second.AwaitLog("shutdown scheduled")
	second.expect(get("/"), 429)
}

func TestKubernetesManifestBehindAProxy(t *testing.T) {
	t.Parallel()
	m := readManifest(t)
	caddyfile := replaced(t, m.Data.Caddyfile, "# servers {", "servers {", "# \t", "\t", "# }", "}", "10.0.0.0/24", "127.0.0.1")
	s, _ := startPod(t, m, caddyfile, redistest.Start(t))
	s.admits(get("/", from("192.0.2.1")), 101, 100)
	s.expect(get("/", from("192.0.2.2")), 200)
}
