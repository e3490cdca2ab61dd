package caddytest

import (
	"bufio"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// AwaitHandover waits until a replaced config has stopped listening. Caddy does
// not, and until then a new connection may meet the old config, or be reset.
func (n *Node) AwaitHandover() {
	port := netip.MustParseAddrPort(strings.TrimPrefix(n.URL, "http://")).Port()
	await.Poll(5*time.Second, func() bool { return listeners(port) <= 1 })
}

// listeners counts on Linux only, which lists the listening sockets first.
func listeners(port uint16) (count int) {
	table, err := os.Open("/proc/net/tcp")
	if err != nil {
		return 0
	}
	defer table.Close()
	const listening = "0A"
	lines := bufio.NewScanner(table)
	lines.Scan() // the headings
	for lines.Scan() {
		columns := strings.Fields(lines.Text())
		if len(columns) < 4 || columns[3] != listening {
			break
		}
		if strings.HasSuffix(columns[1], fmt.Sprintf(":%04X", port)) {
			count++
		}
	}
	return count
}
