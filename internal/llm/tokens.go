package llm

import (
	"math"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// bytesPerToken is the usual figure for English, and about right for most scripts in UTF-8.
const bytesPerToken = 4

// Tokens are those of one request. Cached is a part of Input.
type Tokens struct{ Input, Output, Cached int64 }

// Total is what a zone without prices counts.
func (t Tokens) Total() int64 { return min(t.Input+t.Output, algorithms.MaxEvents) }

func tokensIn(bytes int64) int64 { return (bytes + bytesPerToken - 1) / bytesPerToken }

// ParseCount reads an amount that a backend has written, and rounds it up. It
// reports false for one that is negative, beyond any limit, or no number.
func ParseCount(text string) (count int64, ok bool) {
	x, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if isInRange := x >= 0 && x <= algorithms.MaxEvents; err != nil || !isInRange {
		return 0, false
	}
	return int64(math.Ceil(x)), true
}
