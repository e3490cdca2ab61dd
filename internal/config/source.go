package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
)

// A Source is the lines of a Caddyfile that some options were read from. With it, a
// mistake that is found later can still name its line.
type Source struct{ root *line }

// Locate adds the file and line of the innermost option that err blames. It returns nil for nil.
func (s Source) Locate(err error) error {
	if err == nil {
		return nil
	}
	// Some errors of Caddy's matchers name their line already, and show that only in their text.
	if strings.Contains(err.Error(), ", at "+s.root.tokens[0].File+":") {
		return err
	}
	blamed := s.root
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

// Position says where a zone is written, as in "at Caddyfile:7".
func (s Source) Position(zone string) string {
	token := s.root.find(zoneLabel(zone)).tokens[0]
	return fmt.Sprintf("at %s:%d", token.File, token.Line)
}

// CostIsImported reports whether any of the costs that apply to a zone come from a
// snippet or another file.
func (s Source) CostIsImported(zone string) bool {
	owner := s.root.find(zoneLabel(zone))
	if owner.find("cost") == owner {
		owner = s.root
	}
	return slices.ContainsFunc(owner.find("cost").tokens, isImported)
}

// isImported compares errors, which are the only place where a token shows its imports.
func isImported(token caddyfile.Token) bool {
	errorAt := func(token caddyfile.Token) string {
		return (&line{tokens: caddyfile.Segment{token}}).dispenser().Err("").Error()
	}
	return errorAt(token) != errorAt(caddyfile.Token{File: token.File, Line: token.Line})
}
