package sluice

import (
	"fmt"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// An optionError blames one option, so that a check that is written once serves
// JSON and can also point to the line in a Caddyfile.
type optionError struct {
	option string
	err    error
}

func (e *optionError) Error() string { return e.option + ": " + e.err.Error() }
func (e *optionError) Unwrap() error { return e.err }

func mistake(option, format string, values ...any) error {
	return &optionError{option, fmt.Errorf(format, values...)}
}

// within says in which option err was found. It returns nil for nil.
func within(option string, err error) error {
	if err == nil {
		return nil
	}
	return &optionError{option, err}
}

func between(d caddy.Duration, least, most time.Duration) bool {
	return time.Duration(d) >= least && time.Duration(d) <= most
}

func checkDuration(option string, d caddy.Duration, most time.Duration) error {
	if between(d, time.Millisecond, most) {
		return nil
	}
	var hint string
	if d > 0 && time.Duration(d) < time.Millisecond {
		hint = ` (in JSON a number counts nanoseconds: write a string such as "60s")`
	}
	return mistake(option, "must be from 1ms to %s, not %s%s", durationText(most), durationText(time.Duration(d)), hint)
}

// durationText writes 400d or 2h, where Go writes 9600h0m0s or 2h0m0s.
func durationText(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d == 0:
		return "0"
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return d.String()
	}
}

func checkCount(option string, n, least int64) error {
	if n < least || n > algorithms.MaxEvents {
		return mistake(option, "must be from %d to %d, not %d", least, algorithms.MaxEvents, n)
	}
	return nil
}

func errTwoLimits(where string) error {
	return fmt.Errorf("it has another limit %s, and a zone's name is one budget: make the two equal, or rename one", where)
}
