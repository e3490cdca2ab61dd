package sluice

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// A line is one option of a Caddyfile, with the lines of its block.
type line struct {
	tokens caddyfile.Segment
	name   string
	// label is what errors call it: its name, unless its parser knows better.
	label string
	args  []string
	block []*line
	// byLabel is made when first needed, after the parsers have set the labels.
	byLabel map[string]*line
}

func readLine(tokens caddyfile.Segment) *line {
	d := caddyfile.NewDispenser(tokens)
	d.Next()
	l := &line{tokens: tokens, name: d.Val(), label: strings.ToLower(d.Val())}
	l.args = d.RemainingArgs()
	for d.NextBlock(0) {
		l.block = append(l.block, readLine(d.NextSegment()))
	}
	return l
}

func (l *line) dispenser() *caddyfile.Dispenser {
	d := caddyfile.NewDispenser(l.tokens)
	d.Next()
	return d
}

// imported reports whether any of the line comes from a snippet or another file,
// which a token shows only in its errors.
func (l *line) imported() bool {
	for d := caddyfile.NewDispenser(l.tokens); d.Next(); {
		if strings.Contains(d.Err("").Error(), " import chain ") {
			return true
		}
	}
	return false
}

// A lineError knows its line, where an optionError only has a name.
type lineError struct {
	error
	line *line
}

// locate adds the file and line of the innermost option that err blames.
func (l *line) locate(err error) error {
	if err == nil {
		return nil
	}
	if strings.Contains(err.Error(), ", at "+l.tokens[0].File+":") {
		return err // Caddy's own parser has named the line
	}
	blamed := l
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		switch e := cause.(type) { //nolint:errorlint // each link of the chain is looked at in turn
		case *optionError:
			blamed = blamed.find(e.option)
		case lineError:
			blamed = e.line
		}
	}
	return blamed.dispenser().WrapErr(err)
}

// find returns l itself if its block has no such option.
func (l *line) find(label string) *line {
	if l.byLabel == nil {
		l.byLabel = map[string]*line{}
		for _, inner := range slices.Backward(l.block) {
			l.byLabel[inner.label] = inner
		}
	}
	if inner := l.byLabel[label]; inner != nil {
		return inner
	}
	if algorithm := l.byLabel["algorithm"]; algorithm != nil && algorithm.find(label) != algorithm {
		return algorithm.find(label)
	}
	return l
}

// options maps each word that a block takes to its parser.
type options map[string]func(*line) error

// homes says where an option belongs, for when it is met elsewhere.
var homes = map[string]string{
	"inside a zone":                                          "match key events window algorithm role delay count_status ban ipv4_prefix ipv6_prefix hide_headers dry_run",
	"in the block of algorithm":                              "burst max_wait",
	"in the rate_limit of a site, outside any zone":          "zone cost exempt quota_headers json_body jitter log_key disable_metrics",
	"in the global rate_limit option":                        "store max_keys max_waiting",
	"in the block of store, in the global rate_limit option": "cluster sentinel sentinel_auth password tls_ca tls_client_auth prefix timeout on_failure",
}

var plainWord = regexp.MustCompile(`^[\w-]+$`)

// parseBlock runs the parser of each line. Only the repeatable may come twice.
func (l *line) parseBlock(known options, repeatable ...string) error {
	seen := map[string]bool{}
	for _, inner := range l.block {
		name := inner.label
		parse := known[name]
		switch {
		case parse == nil:
			return lineError{unknownOption(inner.name, known), inner}
		case seen[name] && !slices.Contains(repeatable, name):
			return lineError{fmt.Errorf("%s is repeated: keep one", name), inner}
		}
		seen[name] = true
		if err := inner.blame(parse(inner)); err != nil {
			return err
		}
	}
	return nil
}

// blame pins err to this line, unless a line inside it has taken the blame.
func (l *line) blame(err error) error {
	if _, pinned := errors.AsType[lineError](err); err != nil && !pinned {
		err = lineError{err, l}
	}
	return within(l.label, err)
}

// misplaced returns nil if no block takes the option.
func misplaced(name string) error {
	for home, names := range homes {
		if slices.Contains(strings.Fields(names), strings.ToLower(name)) {
			return fmt.Errorf("%s is misplaced: it belongs %s", name, home)
		}
	}
	return nil
}

func unknownOption(name string, known options) error {
	what := "unknown option"
	// A stray word may be a password, or a URL with one.
	if plainWord.MatchString(name) && known["password"] == nil {
		what += " " + name
	}
	return cmp.Or(misplaced(name), fmt.Errorf("%s: write one of %s", what, strings.Join(slices.Sorted(maps.Keys(known)), ", ")))
}

// expect checks a line that has no block. It quotes no argument, since one may
// be a password.
func (l *line) expect(least, most int, usage string) error {
	if len(l.args) < least || len(l.args) > most || len(l.block) > 0 {
		return fmt.Errorf("write %q", l.label+" "+usage)
	}
	return nil
}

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
		if err = l.expect(1, 1, usage); err == nil {
			*into, err = parse(l.args[0])
		}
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

var capitalM = regexp.MustCompile(`M($|[^Ss])`)

func parseDuration(text string) (caddy.Duration, error) {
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
