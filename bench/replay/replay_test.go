package replay

import (
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/logtest"
)

const million = 1_000_000

func site(directives string) string {
	return "example.com {\n" + directives + "\nreverse_proxy localhost:1\n}\n"
}

func zone(options string) string {
	return "rate_limit {\nzone z {\nkey {client_ip}\n" + options + "\n}\n}\n"
}

func repeat(n int, text func(i int) string) string {
	var all strings.Builder
	for i := range n {
		all.WriteString(text(i))
	}
	return all.String()
}

func writeLog(b *testing.B, options logtest.Options, compressed bool) string {
	file, err := os.Create(filepath.Join(b.TempDir(), "access.log"))
	if err == nil && compressed {
		archive := gzip.NewWriter(file)
		err = errors.Join(logtest.Write(archive, options), archive.Close())
	} else if err == nil {
		err = logtest.Write(file, options)
	}
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		b.Fatal(err)
	}
	return file.Name()
}

// measure reports the median of three runs, and the most memory of any.
func measure(b *testing.B, caddy, caddyfile, log string, lines int) {
	config := filepath.Join(b.TempDir(), "Caddyfile")
	if err := os.WriteFile(config, []byte(caddyfile), 0o600); err != nil {
		b.Fatal(err)
	}
	var rates []float64
	var kilobytes int64
	for range 3 {
		cmd, began := exec.Command(caddy, "rate-limit", "replay", "--config", config, "--suggest", "--json", log), time.Now()
		if output, err := cmd.CombinedOutput(); err != nil || !strings.HasPrefix(string(output), fmt.Sprintf(`{"requests":%d,`, lines)) {
			b.Fatalf("%v: %s", err, output)
		}
		rates, kilobytes = append(rates, float64(lines)/time.Since(began).Seconds()), max(kilobytes, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
	}
	b.ReportMetric(slices.Sorted(slices.Values(rates))[1], "lines/s")
	b.ReportMetric(float64(kilobytes)/1000, "MB-resident")
}

func BenchmarkReplay(b *testing.B) {
	caddy := filepath.Join(b.TempDir(), "caddy")
	if output, err := exec.Command("go", "build", "-o", caddy, "../../cmd/caddy").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	oneZone := site("rate_limit z 100 1m")
	for _, lines := range []int{million, 10 * million} {
		for _, tt := range []struct {
			name                 string
			clients              int
			combined, compressed bool
		}{{"json", 50_000, false, false}, {"gzip", 50_000, false, true}, {"combined", 50_000, true, false}, {"new-clients", 0, true, false}} {
			b.Run(fmt.Sprintf("%dM/%s", lines/million, tt.name), func(b *testing.B) {
				log := writeLog(b, logtest.Options{Lines: lines, VisitsAMinute: 1000, Clients: tt.clients, Combined: tt.combined}, tt.compressed)
				measure(b, caddy, oneZone, log, lines)
			})
		}
	}

	b.Run("proxy", func(b *testing.B) {
		log := writeLog(b, logtest.Options{Lines: million, VisitsAMinute: 1000, Clients: 50_000, Proxy: "10.0.0.1"}, false)
		measure(b, caddy, "{\nservers {\ntrusted_proxies static 10.0.0.0/8\n}\n}\n"+oneZone, log, million)
	})
	b.Run("configs", func(b *testing.B) {
		log := writeLog(b, logtest.Options{Lines: million, VisitsAMinute: 1000, Clients: 50_000}, false)
		for _, tt := range [][2]string{
			{"token_bucket", site(zone("events 100\nwindow 1m\nalgorithm token_bucket"))},
			{"leaky_bucket", site(zone("events 10\nwindow 1s\nalgorithm leaky_bucket"))},
			{"concurrency", site(zone("events 6\nalgorithm concurrency"))},
			{"meter-bytes", site(zone("events 50MB\nwindow 1h\nmeter bytes"))},
			{"most-refused", site("rate_limit z 1 1m")},
			{"long-window", site("rate_limit z 100 30d")},
			{"path", site("rate_limit /products/* z 100 1m")},
			{"200-sites", repeat(200, func(i int) string { return fmt.Sprintf("a%d.example.com {\nrate_limit a%[1]d 9 1m\n}\n", i) }) + oneZone},
			{"5-zones", site(repeat(5, func(i int) string { return fmt.Sprintf("rate_limit z%d 100 %dm\n", i, i+1) }))},
		} {
			b.Run(tt[0], func(b *testing.B) { measure(b, caddy, tt[1], log, million) })
		}
	})
}
