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

func checkCount(option string, n, least int64) error {
	if n < least || n > algorithms.MaxEvents {
		return mistake(option, "must be from %d to %d, not %d", least, algorithms.MaxEvents, n)
	}
	return nil
}

func errTwoLimits(where string) error {
	return fmt.Errorf("it has another limit %s, and a zone's name is one budget: make the two equal, or rename one", where)
}
