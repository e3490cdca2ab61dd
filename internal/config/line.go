package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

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

// A lineError knows its line, where an optionError only has a name.
type lineError struct {
	error
	line *line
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
	// In JSON, the options in these blocks are the zone's own.
	for _, name := range []string{"algorithm", "window"} {
		if block := l.byLabel[name]; block != nil && block.find(label) != block {
			return block.find(label)
		}
	}
	return l
}

// blame pins err to this line, unless a line inside it has taken the blame.
func (l *line) blame(err error) error {
	if _, pinned := errors.AsType[lineError](err); err != nil && !pinned {
		err = lineError{err, l}
	}
	return Within(l.label, err)
}

// expect checks a line that has no block. It quotes no argument, since one may
// be a password.
func (l *line) expect(least, most int, usage string) error {
	if len(l.args) < least || len(l.args) > most || len(l.block) > 0 {
		return fmt.Errorf("write %q", l.label+" "+usage)
	}
	return nil
}

var unitWord = regexp.MustCompile(`(?i)^([kmgt]i?b|b|ms|s|m|h)$`)

// joinUnits makes one argument of "10 GB".
func (l *line) joinUnits() {
	for i := len(l.args) - 1; i > 0; i-- {
		if unitWord.MatchString(l.args[i]) {
			l.args = slices.Replace(l.args, i-1, i+1, l.args[i-1]+l.args[i])
		}
	}
}
