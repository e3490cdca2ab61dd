package meter

import (
	"io"
	"net/http"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/caddysluice/caddy-sluice/internal/llm"
)

// A headerMeter takes the backend's word for what a request has cost.
type headerMeter struct {
	*Set
	tab *tab
}

// answered settles at once if it can, so that the quota headers have the amount. A trailer
// need not be announced.
func (m *headerMeter) answered(_ int, next io.Writer) io.Writer {
	name := m.tab.zone.Meter.Header
	if len(m.header()[name]) > 0 && !httpguts.HeaderValuesContainsToken(m.header()["Trailer"], name) {
		m.read()
	}
	return next
}

func (m *headerMeter) end(bool) {
	if !m.tab.isClosed {
		m.read()
	}
}

// read takes the largest of several values.
func (m *headerMeter) read() {
	name := m.tab.zone.Meter.Header
	values := slices.Concat(m.header()[name], m.header()[http.TrailerPrefix+name])
	amount, isSure := int64(0), len(values) > 0
	for _, value := range values {
		n, ok := llm.ParseCount(value)
		amount = max(amount, n)
		isSure = isSure && ok
	}
	m.tab.close(amount, isSure)
}
