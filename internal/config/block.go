package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// options maps each word that a block takes to its parser. The errors for unknown and
// misplaced options are made from these tables too.
type options map[string]func(*line) error

// parseBlock runs the parser of each line. Only the repeatable may come twice.
func (l *line) parseBlock(known options, repeatable ...string) error {
	seen := map[string]bool{}
	for _, inner := range l.block {
		name := inner.label
		parse := known[name]
		switch {
		case parse == nil:
			return lineError{cmp.Or(misplaced(inner.name), unknownOption(inner.name, known)), inner}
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

// misplaced returns nil if no block takes the option. If two do, it names the outer one.
func misplaced(name string) error {
	var p handlerParser
	for _, block := range []struct {
		where   string
		options options
	}{
		{"in the global rate_limit option", appOptions(new(AppOptions))},
		{"in the block of store, in the global rate_limit option", storeOptions(new(Store))},
		{"in the rate_limit of a site, outside any zone", p.handlerOptions(new(HandlerOptions))},
		{"inside a zone", p.zoneOptions(new(Zone))},
		{"in the block of algorithm", algorithmOptions(new(Zone))},
		{"in the block of window", windowOptions(new(Zone))},
		{"in the block of meter llm_tokens", meterOptions(new(Meter))},
	} {
		if block.options[strings.ToLower(name)] != nil {
			return fmt.Errorf("%s is misplaced: it belongs %s", name, block.where)
		}
	}
	return nil
}

var plainWord = regexp.MustCompile(`^[\w-]+$`)

func unknownOption(name string, known options) error {
	what := "unknown option"
	// A stray word may be a password, or a URL with one.
	if plainWord.MatchString(name) && known["password"] == nil {
		what += " " + name
	}
	return fmt.Errorf("%s: write one of %s", what, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}
