package main

import (
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/caddysluice/caddy-sluice/internal/testkit/freeport"
)

// nodeUse is what Sluice's nodes say of themselves.
type nodeUse struct {
	// decided is the requests in shared zones, and waited those that waited for Redis.
	decided, waited float64
	keys            float64
}

var (
	storeErrors = regexp.MustCompile(`(?m)^caddy_rate_limit_store_errors_total (\S+)`)
	decided     = regexp.MustCompile(`(?m)^caddy_rate_limit_store_decisions_total\S+ (\S+)`)
	waited      = regexp.MustCompile(`(?m)^caddy_rate_limit_store_decisions_total{source="redis"} (\S+)`)
	keysHeld    = regexp.MustCompile(`(?m)^caddy_rate_limit_keys\S+ (\S+)`)
	resident    = regexp.MustCompile(`VmRSS:\s*(\d+) kB`)
)

func sumOf(pattern *regexp.Regexp, text string) (sum float64) {
	for _, match := range pattern.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseFloat(match[1], 64)
		sum += number
	}
	return sum
}

// use fails if Sluice decided requests in memory because Redis had failed, which would
// flatter it and which no status shows.
func (f fleet) use() (use nodeUse, err error) {
	for _, node := range f {
		_, metrics, err := get("http://"+freeport.Loopback(node.adminPort)+"/metrics", "")
		if err != nil {
			return use, err
		}
		if failed := sumOf(storeErrors, metrics); failed > 0 {
			return use, fmt.Errorf("the store failed %v times:\n%s", failed, node.process.Output())
		}
		use.decided, use.waited, use.keys = use.decided+sumOf(decided, metrics), use.waited+sumOf(waited, metrics), use.keys+sumOf(keysHeld, metrics)
	}
	return use, nil
}

// residentBytes is 0 on systems other than Linux.
func (f fleet) residentBytes() (sum float64) {
	for _, node := range f {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", node.process.PID()))
		sum += 1024 * sumOf(resident, string(status))
	}
	return sum
}
