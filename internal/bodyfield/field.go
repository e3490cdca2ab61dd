package bodyfield

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// maxDepth is how many objects and arrays may enclose a JSON value.
const maxDepth = 64

// CheckField reports a field name in a config that can never match, with the
// fix.
func CheckField(field string) error {
	switch segments := strings.Split(field, "."); {
	case field == "":
		return errors.New("body field has no name; write one, as in {body.email}")
	case strings.ContainsAny(field, "[]"):
		return fmt.Errorf("body field %q has brackets; nest with dots, as in {body.user.email}, which also reads user[email]", field)
	case slices.Contains(segments, ""):
		return fmt.Errorf("body field %q has an empty segment; put one dot between names, as in {body.user.email}", field)
	case len(segments) > maxDepth:
		return fmt.Errorf("body field %q is nested too deeply; use at most %d segments", field, maxDepth)
	}
	return nil
}

// fieldPath is the case-folded segments of a field name, outermost first. While
// a request is walked, it is the segments that are still to be found.
type fieldPath []string

func parseField(field string) fieldPath {
	return strings.Split(foldName(field), ".")
}

// afterKey returns what is left of p inside the JSON member named key. A key
// with dots stands for several segments. ok is false for a key off the path.
func (p fieldPath) afterKey(key string) (rest fieldPath, ok bool) {
	for segment := range strings.SplitSeq(foldName(key), ".") {
		if len(p) == 0 || p[0] != segment {
			return nil, false
		}
		p = p[1:]
	}
	return p, true
}
