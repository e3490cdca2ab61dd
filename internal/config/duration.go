package config

import (
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
)

const day = 24 * time.Hour

var (
	capitalM      = regexp.MustCompile(`M($|[^Ss])`)
	trailingZeros = strings.NewReplacer("h0m0s", "h", "m0s", "m")
)

// ParseDuration takes any letter case, and nothing under a millisecond.
func ParseDuration(text string) (caddy.Duration, error) {
	d, err := caddy.ParseDuration(strings.ToLower(text))
	switch {
	case err != nil:
		return 0, fmt.Errorf("%q is not a duration: write a number and a unit, such as 500ms, 30s, 15m, 1h or 7d", text)
	case capitalM.MatchString(text):
		return 0, fmt.Errorf("%q could be minutes or months: write m for minutes, or days such as 30d", text)
	case d < time.Millisecond:
		return 0, fmt.Errorf("must be at least 1ms, not %s", text)
	}
	return caddy.Duration(d), nil
}

// FormatDuration writes 15m and 48h, where Go writes 15m0s and 48h0m0s. If the largest
// unit to use is a day, it writes 2d, and 0 without a unit.
func FormatDuration(d, largestUnit time.Duration) string {
	switch {
	case largestUnit < day || d%day != 0:
		return trailingZeros.Replace(d.String())
	case d == 0:
		return "0"
	}
	return fmt.Sprintf("%dd", d/day)
}

func isFromMillisecondTo(d caddy.Duration, most time.Duration) bool {
	return time.Duration(d) >= time.Millisecond && time.Duration(d) <= most
}

func checkDuration(option string, d caddy.Duration, most time.Duration) error {
	if isFromMillisecondTo(d, most) {
		return nil
	}
	var hint string
	if d > 0 && time.Duration(d) < time.Millisecond {
		hint = ` (in JSON a number counts nanoseconds: write a string such as "60s")`
	}
	return Mistake(option, "must be from 1ms to %s, not %s%s", FormatDuration(most, day), FormatDuration(time.Duration(d), day), hint)
}
