//go:build monitoring

package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/faultproxy"
	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
	"github.com/caddysluice/caddy-sluice/internal/testkit/process"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// rateSeconds stands for $__rate_interval. It covers the whole test, so a rate is a
// number of requests over it.
const rateSeconds = 300.0

// A dashboard is the part of Grafana's model that holds queries.
type dashboard struct {
	Templating struct {
		List []struct{ Name, Type, Query, AllValue string }
	}
	Panels []dashboardPanel
}

type dashboardPanel struct {
	Title   string
	Targets []struct{ Expr, LegendFormat string }
}

// A monitor is a running Prometheus, seen through the dashboard and the alerts.
type monitor struct {
	t     *testing.T
	api   string
	board dashboard
	// chosen has the variables that are not set to All.
	chosen map[string]string
	// answered has the queries that have given data, and fired the alerts that have fired.
	answered, fired map[string]bool
}

// startMonitor scrapes each address as the instance that its key names.
func startMonitor(t *testing.T, targets map[string]string) *monitor {
	dir, address := t.TempDir(), freeport.Addr(t)
	m := &monitor{t: t, api: "http://" + address + "/api/v1/", answered: map[string]bool{}, fired: map[string]bool{}}
	if err := json.Unmarshal([]byte(readFile(t, "../examples/dashboard.json")), &m.board); err != nil {
		t.Fatal(err)
	}

	// Here alerts fire at once. TestMonitoringAlertsInTime has their waits.
	writeFile(t, filepath.Join(dir, "alerts.yml"), regexp.MustCompile(`(?m)^ +for: .*\n`).ReplaceAllString(readFile(t, "../examples/alerts.yml"), ""))
	settings := "global: {scrape_interval: 400ms, evaluation_interval: 200ms}\nrule_files: [alerts.yml]\nscrape_configs:\n- job_name: caddy\n  static_configs:\n"
	for instance, target := range targets {
		settings += fmt.Sprintf("  - {targets: [%q], labels: {instance: %s}}\n", target, instance)
	}
	writeFile(t, filepath.Join(dir, "prometheus.yml"), settings)

	server, err := process.Start(exec.Command("prometheus", "--config.file="+filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address))
	if err != nil {
		t.Fatalf("%v; scripts/test-monitoring installs it", err)
	}
	t.Cleanup(server.Kill)
	if err := server.AwaitReady(func() bool { return strings.Contains(server.Output(), "Server is ready") }); err != nil {
		t.Fatal(err)
	}
	return m
}

func askPrometheus[Data []string | promVector | promRules](m *monitor, path string, parameters url.Values) Data {
	m.t.Helper()
	response, err := http.Get(m.api + path + "?" + parameters.Encode())
	if err != nil {
		m.t.Fatal(err)
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  Data
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		m.t.Fatalf("%s %v: %s (%v)", path, parameters, answer.Error, err)
	}
	return answer.Data
}

type promVector struct {
	Result []struct {
		Metric map[string]string
		Value  [2]json.RawMessage // a time, and a number in quotes
	}
}

type promRules struct {
	Groups []struct{ Rules []promRule }
}

type promRule struct {
	Name, LastError string
	LastEvaluation  time.Time
	Alerts          []struct {
		Labels      struct{ Instance, Zone string }
		Annotations struct{ Summary, Description string }
	}
}

// expand fills in a query's variables, as Grafana does.
func (m *monitor) expand(query string) string {
	values := map[string]string{"__rate_interval": fmt.Sprint(rateSeconds, "s")}
	for _, variable := range m.board.Templating.List {
		values[variable.Name] = variable.AllValue
	}
	maps.Copy(values, m.chosen)
	return os.Expand(query, func(name string) string {
		if values[name] == "" {
			m.t.Fatalf("%s: $%s has no value", query, name)
		}
		return values[name]
	})
}

// offers wants those choices of all the variables that have a query.
func (m *monitor) offers(want map[string][]string) {
	m.t.Helper()
	labelValues := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	got := map[string][]string{}
	for _, variable := range m.board.Templating.List {
		if variable.Type != "query" {
			continue
		}
		parts := labelValues.FindStringSubmatch(m.expand(variable.Query))
		if parts == nil {
			m.t.Fatalf("$%s has the query %q", variable.Name, variable.Query)
		}
		got[variable.Name] = askPrometheus[[]string](m, "label/"+parts[2]+"/values", url.Values{"match[]": {parts[1]}})
		slices.Sort(got[variable.Name])
	}
	if !maps.EqualFunc(got, want, slices.Equal) {
		m.t.Errorf("the variables offer %v, want %v", got, want)
	}
}

func (m *monitor) panel(title string) dashboardPanel {
	m.t.Helper()
	i := slices.IndexFunc(m.board.Panels, func(p dashboardPanel) bool { return p.Title == title && len(p.Targets) > 0 })
	if i < 0 {
		m.t.Fatalf("no panel is called %q", title)
	}
	return m.board.Panels[i]
}

// figures are a panel's values by their legend.
type figures map[string]float64

// positive is wanted of a figure that depends on timing.
const positive = -1

var legendLabel = regexp.MustCompile(`{{(\w+)}}`)

func (m *monitor) read(panel dashboardPanel) figures {
	m.t.Helper()
	got := figures{}
	for _, target := range panel.Targets {
		for _, sample := range askPrometheus[promVector](m, "query", url.Values{"query": {m.expand(target.Expr)}}).Result {
			legend := legendLabel.ReplaceAllStringFunc(target.LegendFormat, func(label string) string { return sample.Metric[strings.Trim(label, "{}")] })
			value, err := strconv.ParseFloat(strings.Trim(string(sample.Value[1]), `"`), 64)
			if _, twice := got[legend]; err != nil || twice || math.IsNaN(value) || math.IsInf(value, 0) {
				m.t.Fatalf("%s: %q is %s, beside %v", panel.Title, legend, sample.Value[1], got)
			}
			got[legend], m.answered[target.Expr] = value, true
		}
	}
	return got
}

// shows waits until each panel, by its title, has those figures and no others.
func (m *monitor) shows(panels map[string]figures) {
	m.t.Helper()
	// Prometheus extrapolates a rate from the last scrape to now.
	near := func(got, want float64) bool {
		return want == positive && got > 0 || math.Abs(got-want) <= 0.08*want
	}
	for title, want := range panels {
		var got figures
		if !await.Poll(faultPatience, func() bool { got = m.read(m.panel(title)); return maps.EqualFunc(got, want, near) }) {
			m.t.Fatalf("%q shows %v, want %v", title, got, want)
		}
	}
}

func (m *monitor) rules() (rules []promRule) {
	m.t.Helper()
	for _, group := range askPrometheus[promRules](m, "rules", nil).Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// fires waits until those alerts fire and no others. Each is its name without
// RateLimit, then its instance and zone if it has them.
func (m *monitor) fires(want ...string) {
	m.t.Helper()
	now := time.Now()
	await.Until(m.t, faultPatience, "the rules to run", func() bool {
		return !slices.ContainsFunc(m.rules(), func(rule promRule) bool { return rule.LastEvaluation.Before(now) })
	})
	var got []string
	if !await.Poll(faultPatience, func() bool { got = m.firing(); return slices.Equal(got, slices.Sorted(slices.Values(want))) }) {
		m.t.Fatalf("the alerts are %q, want %q", got, want)
	}
	for _, alert := range want {
		m.fired["RateLimit"+strings.Fields(alert)[0]] = true
	}
}

func (m *monitor) firing() (alerts []string) {
	m.t.Helper()
	for _, rule := range m.rules() {
		if rule.LastError != "" {
			m.t.Fatalf("%s: %s", rule.Name, rule.LastError)
		}
		for _, alert := range rule.Alerts {
			where, text := strings.Fields(alert.Labels.Instance+" "+alert.Labels.Zone), alert.Annotations
			if text.Description == "" || slices.ContainsFunc(where, func(name string) bool { return !strings.Contains(text.Summary, name) }) {
				m.t.Fatalf("%s of %v says %+v", rule.Name, where, text)
			}
			alerts = append(alerts, strings.TrimPrefix(rule.Name, "RateLimit")+" "+strings.Join(where, " "))
		}
	}
	slices.Sort(alerts)
	return alerts
}

// hasUsedAll fails for a panel or an alert that the test has not brought to life.
func (m *monitor) hasUsedAll() {
	m.t.Helper()
	for _, panel := range m.board.Panels {
		for _, target := range panel.Targets {
			if !m.answered[target.Expr] {
				m.t.Errorf("%q never had data from %s", panel.Title, target.Expr)
			}
		}
	}
	for _, rule := range m.rules() {
		if !m.fired[rule.Name] {
			m.t.Errorf("%s never fired", rule.Name)
		}
	}
}

func TestMonitoringAlertsInTime(t *testing.T) {
	t.Parallel()
	if output, err := exec.CommandContext(t.Context(), "promtool", "test", "rules", "testdata/monitoring/alerts_test.yml").CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

// The nodes busy and calm share a Redis, and solo has none. Faults add up, because rates
// and alerts look back further than the test lasts.
func TestMonitoringRealNodes(t *testing.T) {
	t.Parallel()
	const byKey = "key {header.X-Key}"
	keyed := func(path string, n int) call { return get(path, fmt.Sprint("X-Key: ", n)) }
	shared := limited("api", byKey, "events 100", noRefill) + limited("keys", byKey, "events 5", noRefill) +
		limited("wide", "key static", "events 1000000", noRefill) + "respond ok"
	own := limited("trial", "key static", "events 1", noRefill, "dry_run") + limited("slow", "key static", "events 1", noRefill, "delay 1ms 1ms") +
		limited("held", "key {client_ip}", "events 1", noRefill, "delay 1h 1h 1h") + limited("few", byKey, "events 5", noRefill) + "respond ok"

	redis := redistest.Start(t)
	link := faultproxy.Start(t, redis.Addr)
	busy := faultStart(t, faultStore("redis://"+link.Addr)+"\nmax_keys 1100", shared)
	calm := faultStart(t, faultStore(redis.URL()), shared)
	data, stateFile := dataDirectory(t)
	metricsSite := freeport.Addr(t)
	solo := start(t, config("max_keys 12\nmax_waiting 10", own)+"http://"+metricsSite+" {\nmetrics /metrics\n}\n", data)
	m := startMonitor(t, map[string]string{"busy": busy.Admin, "calm": calm.Admin, "solo": metricsSite})

	t.Log("Idle nodes show no fault and no NaN.")
	for _, instance := range []string{"busy", "calm", "solo"} {
		m.chosen = map[string]string{"instance": instance}
		m.shows(map[string]figures{"Turned away": {"": 0}, "Nodes": {"": 1}})
		for _, panel := range m.board.Panels {
			m.read(panel)
		}
	}
	m.shows(map[string]figures{"Redis": {"": 0}, "Redis p99": {}, "Decisions, by source": {}, "Leases": {}, "Down, full or crowded": {"down": 0}})
	m.offers(map[string][]string{"job": {"caddy"}, "instance": {"busy", "calm", "solo"}, "zone": {"few", "held", "slow", "trial"}})
	m.chosen = nil
	m.shows(map[string]figures{
		"Nodes": {"": 3}, "Redis": {"": 1}, "State on disk": {"": 1}, "Entries": {"": 0},
		"Turned away, share of each zone": {}, "Share that waits for Redis": {}, "Store errors": {}, "Evictions": {}, "Could not wait": {},
	})

	t.Log("Ordinary traffic fires nothing.")
	busy.admits(keyed("/api", 1), 110, 100)
	calm.admits(keyed("/api", 2), 40, 40)
	solo.admits(get("/trial"), 5, 5)
	solo.admits(get("/slow"), 3, 3)
	calm.makes("ban", "api", "9", "--for", "1h")
	source := func(name string) float64 {
		series := fmt.Sprintf("store_decisions_total{source=%q}", name)
		return busy.metric(series) + calm.metric(series)
	}
	m.shows(map[string]figures{
		"Turned away":                     {"": 10 / rateSeconds},
		"Turned away, share of each zone": {"api": 10.0 / 150},
		"Turned away, by zone":            {"api refused": 10 / rateSeconds},
		"Allowed, by zone":                {"api": 140 / rateSeconds, "trial": 1 / rateSeconds, "slow": 1 / rateSeconds, "keys": 0, "wide": 0, "held": 0, "few": 0},
		"Delayed, by zone":                {"slow": 2 / rateSeconds},
		"Dry runs":                        {"trial dry_run_refused": 4 / rateSeconds},
		"Decisions, by source":            {"lease": positive, "repeat": source("repeat") / rateSeconds, "redis": source("redis") / rateSeconds, "fallback": 0},
		"Share that waits for Redis":      {"waits": source("redis") / 150},
		"Redis":                           {"": 1},
		"Redis p99":                       {"": positive},
		"Round trips":                     {"p50": positive, "p99": positive},
		"Entries":                         {"": 1},
	})
	m.chosen = map[string]string{"instance": "calm"}
	m.shows(map[string]figures{"Turned away": {"": 0}})
	// A lease lasts only while its key is in use.
	await.Until(t, faultPatience, "the dashboard to show a lease", func() bool {
		calm.expect(get("/wide"), http.StatusOK)
		return m.read(m.panel("Leases"))["calm"] > 0
	})
	m.chosen = map[string]string{"zone": "slow"}
	m.shows(map[string]figures{"Turned away": {"": 0}, "Keys": {"slow": 1}})
	m.chosen = nil
	m.fires()

	t.Log("Refusals, full tables, a greedy client, a disk that fails and connections that break.")
	busy.admits(keyed("/api", 1), 350, 0)
	// A zone needs 1,000 keys to be crowded out of a full Redis.
	var flood sync.WaitGroup
	for worker := range 8 {
		flood.Go(func() {
			for n := range 140 {
				busy.send(keyed("/keys", 140*worker+n))
			}
		})
	}
	flood.Wait()
	for n := range 20 {
		solo.expect(keyed("/few", n), http.StatusOK)
	}
	hold := func(client, requests int) {
		address := from(fmt.Sprint("192.0.2.", client))
		solo.expect(get("/held", address), http.StatusOK)
		for range requests {
			solo.open("/held", address, "Content-Length: 0")
		}
	}
	hold(1, 3)
	if err := os.MkdirAll(stateFile+".new", 0o700); err != nil {
		t.Fatal(err)
	}
	solo.command([]string{"ban", "few", "1", "--for", "1h"}, 0, "a restart will lose this change")
	fresh := 2000
	await.Until(t, faultPatience, "store errors", func() bool {
		link.CutNextReply()
		fresh++
		busy.expect(keyed("/api", fresh), http.StatusOK)
		return busy.metric("store_errors_total") >= 5
	})
	m.shows(map[string]figures{
		"Redis":          {"": 2},
		"Store errors":   {"busy": positive},
		"Evictions":      {"few": 8 / rateSeconds, "keys": busy.metric(`evictions_total{zone="keys"}`) / rateSeconds},
		"Wait queue":     {"busy": 0, "calm": 0, "solo": 0.2},
		"Could not wait": {"held": 1 / rateSeconds},
		"State on disk":  {"": 0},
	})
	lasting := []string{"RefusalSurge api", "TableFull solo few", "TableFullWithRedis busy keys", "StateNotSaved solo"}
	m.fires(append(lasting, "StoreErrors busy", "CannotWait solo held")...)

	t.Log("An outage takes the place of store errors, and a full queue that of the greedy client.")
	redis.Kill()
	for client := range 7 {
		hold(2+client, 1)
	}
	busy.expect(keyed("/api", 4), http.StatusOK)
	calm.expect(keyed("/api", 4), http.StatusOK)
	m.shows(map[string]figures{"Redis": {"": 4}, "Down, full or crowded": {"down": 2, "full": 0}, "Wait queue": {"busy": 0, "calm": 0, "solo": 0.9}})
	lasting = append(lasting, "QueueFull solo")
	m.fires(append(lasting, "StoreDown busy", "StoreDown calm")...)

	t.Log("So does a full Redis.")
	redis.Start()
	redis.Do("CONFIG", "SET", "maxmemory", "1")
	await.Until(t, faultPatience, "both nodes to find Redis full", func() bool {
		fresh++
		busy.expect(keyed("/keys", fresh), http.StatusOK)
		calm.expect(keyed("/keys", fresh), http.StatusOK)
		return busy.metric("store_full") == 1 && calm.metric("store_full") == 1
	})
	m.shows(map[string]figures{"Redis": {"": 3}, "Down, full or crowded": {"down": 0, "full": 2, "keys crowded out": 1}})
	m.fires(append(lasting, "StoreFull busy", "StoreFull calm")...)

	m.hasUsedAll()
}
