package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// flag, single and several make the parser of an option that takes no argument, one, or more.
func flag(into *bool) func(*line) error {
	return func(l *line) error {
		*into = true
		if len(l.args)+len(l.block) > 0 {
			return errors.New("takes no argument: write it alone to turn it on, or leave it out")
		}
		return nil
	}
}

func single[T any](into *T, usage string, parse func(string) (T, error)) func(*line) error {
	return func(l *line) (err error) {
		if err := l.expect(1, 1, usage); err != nil {
			return err
		}
		*into, err = parse(l.args[0])
		return err
	}
}

func several[T any](into *[]T, usage string, parse func(string) (T, error)) func(*line) error {
	return func(l *line) error {
		for _, arg := range l.args {
			item, err := parse(arg)
			if err != nil {
				return err
			}
			*into = append(*into, item)
		}
		return l.expect(1, len(l.args), usage)
	}
}

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("must not be empty")
	}
	return text, nil
}

func parseNumber[T int | int64](text string) (T, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || int64(T(n)) != n {
		return 0, fmt.Errorf("%q is not a whole number in range: write plain digits, such as 1000", text)
	}
	return T(n), nil
}

// In JSON a 0 stands for the default, so a Caddyfile must not pass one on.
func parsePositive[T int | int64](text string) (T, error) {
	n, err := parseNumber[T](text)
	if err == nil && n < 1 {
		err = fmt.Errorf("must be at least 1, not %d", n)
	}
	return n, err
}

// parseLimit is parsePositive for an amount, which may have a unit that only its zone knows.
func parseLimit(text string) (Amount, error) {
	if n, err := parseNumber[int64](text); text == "" || err == nil && n < 1 {
		_, err = parsePositive[int64](text)
		return "", err
	}
	return Amount(text), nil
}

func parseBits(text string) (int, error) { return parseNumber[int](strings.TrimPrefix(text, "/")) }

func parseFraction(text string) (float64, error) {
	fraction, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return 0, fmt.Errorf("%s, not %q", mustBeFraction, text)
	}
	return fraction, nil
}
