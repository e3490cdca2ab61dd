package respond

import (
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var quotaHeaders = []string{
	limitHeader, remainingHeader, resetHeader, policyHeader, draft10Header,
	legacyLimitHeader, legacyRemainingHeader, legacyResetHeader,
}

// The IETF drafts have called it remaining=, then r=, and then a=.
var remainingParameter = regexp.MustCompile(`(?:^|[;,])\s*(?:a|r|remaining)=(\d+)`)

func hasQuota(h http.Header) bool {
	for name := range h {
		if strings.HasPrefix(strings.TrimPrefix(name, "X-"), draft10Header) {
			return true
		}
	}
	return false
}

func removeQuota(h http.Header) {
	for _, name := range quotaHeaders {
		delete(h, name)
	}
}

// remainingIn returns the least that any quota header in h says is left.
func remainingIn(h http.Header) (least int64, found bool) {
	numbers := slices.Concat(h[remainingHeader], h[legacyRemainingHeader])
	for _, line := range h[draft10Header] {
		for _, match := range remainingParameter.FindAllStringSubmatch(line, -1) {
			numbers = append(numbers, match[1])
		}
	}
	for _, number := range numbers {
		if n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64); err == nil && (!found || n < least) {
			least, found = n, true
		}
	}
	return least, found
}
