// Package field finds the values that a request gives for a named field: in its
// body, its query string or its cookies.
//
// Backends disagree on how to read an unusual request, and a client could use
// that to show the limiter one account and the backend another. So the package
// reads the plain forms, which are all that browsers and HTTP libraries send,
// and refuses any other that could hold the field. Errors are *rejection.Error.
package field

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Field is a name to look for.
type Field struct {
	segments []string // outermost first
	// flat is the name as PHP writes it, if it has several segments.
	flat  string
	ascii bool
	// takesRest is set if a name that goes on, as in "email.x", is the field too. So it is to
	// Rocket, while to other backends it is another field, whose value many clients may share.
	takesRest bool
}

// Named returns the field that a query parameter or cookie is called.
func Named(name string) *Field {
	f := &Field{segments: strings.FieldsFunc(name, isSeparator), ascii: isASCII(name)}
	if len(f.segments) == 0 || strings.HasPrefix(name, ".") {
		f.segments = []string{name}
	}
	if len(f.segments) > 1 {
		f.flat = strings.Join(f.segments, "_")
	}
	return f
}

// OfBody returns a field of the body, with dots for nesting, and perhaps a final ".*".
// Its errors are about the config, and name the fix.
func OfBody(name string) (*Field, error) {
	name, takesRest := strings.CutSuffix(name, ".*")
	switch segments := strings.Split(name, "."); {
	case name == "":
		return nil, errors.New("body field has no name; write one, as in {body.email}")
	case strings.ContainsAny(name, "[]"):
		return nil, fmt.Errorf("body field %q has brackets; nest with dots, as in {body.user.email}, which also reads user[email]", name)
	case slices.Contains(segments, ""):
		return nil, fmt.Errorf("body field %q has an empty segment; put one dot between names, as in {body.user.email}", name)
	case len(segments) > maxDepth:
		return nil, fmt.Errorf("body field %q is nested too deeply; use at most %d segments", name, maxDepth)
	}
	f := Named(name)
	f.takesRest = takesRest
	return f, nil
}

func isSeparator(r rune) bool { return r == '.' || r == '[' || r == ']' }
