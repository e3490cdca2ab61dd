package config

import "fmt"

// An optionError blames one option, so that a check that is written once serves
// JSON and can also point to the line in a Caddyfile.
type optionError struct {
	option string
	err    error
}

func (e *optionError) Error() string { return e.option + ": " + e.err.Error() }
func (e *optionError) Unwrap() error { return e.err }

// Mistake returns an error that blames an option.
func Mistake(option, format string, values ...any) error {
	return &optionError{option, fmt.Errorf(format, values...)}
}

// Within says in which option err was found. It returns nil for nil.
func Within(option string, err error) error {
	if err == nil {
		return nil
	}
	return &optionError{option, err}
}

// InZone is Within for a zone.
func InZone(name string, err error) error { return Within(zoneLabel(name), err) }

func zoneLabel(name string) string { return "zone " + name }
