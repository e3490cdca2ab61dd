package field

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"
	"golang.org/x/text/encoding/charmap"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

const (
	// maxDepth is how many objects and arrays may enclose a JSON value.
	maxDepth = 64
	// maxJSONSteps caps the keys and values on the way to the field, which each take a look.
	maxJSONSteps = 100_000
)

// inJSON reads the body as JSON if it is declared to be, or starts like it.
func (s *search) inJSON(body []byte, declared bool) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	start := bytes.TrimLeft(body, " \t\r\n[")
	if !declared && !bytes.HasPrefix(start, []byte("{")) && !bytes.HasPrefix(start, []byte("/")) {
		return nil
	}
	// In Shift JIS and its like, the second byte of a character can be a backslash.
	if _, singleByte := s.charset.(*charmap.Charmap); s.charset != nil && !singleByte && !isASCII(string(body)) {
		return errCharset
	}

	err := errTooDeep
	if !tooDeep(body) {
		err = (&jsonWalk{search: s}).documents(jx.DecodeBytes(body))
	}
	// Other parsers accept more than ours (NaN, comments, bare keys), so broken
	// JSON is refused. But plain text may start with a brace too, and does no
	// harm if no parser could find the field in it.
	if unparsed := errors.Is(err, errBrokenJSON) || errors.Is(err, errTooDeep); unparsed && !declared && !s.field.mayBeNamedIn(string(body)) {
		return nil
	}
	return err
}

// tooDeep runs first, since the decoder's own limit would cost megabytes of stack.
func tooDeep(text []byte) bool {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= maxDepth {
		return false
	}
	depth, inString := 0, false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		switch b := text[i]; {
		case b == '"':
			inString = !inString
		case inString && b == '\\':
			i++
		case inString:
		case b == '[' || b == '{':
			depth++
		case b == ']' || b == '}':
			depth--
		}
	}
	return depth > maxDepth
}

// A jsonWalk follows the field's segments into a document, and skips all else.
// It meets duplicate keys, which decoding into a map would lose.
type jsonWalk struct {
	*search
	steps int
	seen  []jx.Raw // the field's values so far
}

// documents reads every top-level value, as a streaming backend would.
func (w *jsonWalk) documents(d *jx.Decoder) error {
	for d.Next() != jx.Invalid {
		err := w.value(d, w.field.segments)
		if ours, ok := errors.AsType[*rejection.Error](err); ok {
			return ours
		} else if err != nil {
			return errBrokenJSON
		}
	}
	if !errors.Is(d.Skip(), io.EOF) {
		return errBrokenJSON
	}
	return nil
}

// value takes the segments that lie between here and the field.
func (w *jsonWalk) value(d *jx.Decoder, wanted []string) error {
	if w.steps++; w.steps > maxJSONSteps {
		return errManyValues
	}
	switch kind := d.Next(); {
	case kind == jx.Array:
		return w.array(d, wanted)
	case kind == jx.Object && len(wanted) == 0:
		return errObjectValue
	case kind == jx.Object:
		return d.ObjBytes(func(d *jx.Decoder, key []byte) error { return w.member(d, string(key), wanted) })
	case len(wanted) > 0 || kind == jx.Null:
		return d.Skip()
	}
	raw, err := d.Raw()
	if err != nil || slices.ContainsFunc(w.seen, func(seen jx.Raw) bool { return bytes.Equal(seen, raw) }) {
		return err
	}
	if w.seen = append(w.seen, raw); len(w.seen) > maxSpellings {
		return ErrTooManyValues
	}
	return w.addScalar(string(raw))
}

// array looks through the elements, unless the field names an index.
func (w *jsonWalk) array(d *jx.Decoder, wanted []string) error {
	named := -1
	if len(wanted) > 0 && isIndex(wanted[0]) {
		named, _ = strconv.Atoi(wanted[0])
	}
	elements, err := d.ArrIter()
	for index := 0; err == nil && elements.Next(); index++ {
		switch kind := d.Next(); {
		case index == named:
			err = w.value(d, wanted[1:])
		case len(wanted) > 0 && kind != jx.Array && kind != jx.Object:
			err = d.Skip()
		default:
			err = w.value(d, wanted)
		}
	}
	return cmp.Or(err, elements.Err())
}

// member lets a key with dots stand for several segments.
func (w *jsonWalk) member(d *jx.Decoder, key string, wanted []string) error {
	if w.steps++; w.steps > maxJSONSteps {
		return errManyValues
	}
	key = w.decodeName(key)
	for len(wanted) > 0 {
		rest, ok := cutName(key, wanted[0])
		next, _ := utf8.DecodeRuneInString(rest)
		wanted = wanted[1:]
		switch {
		case !ok:
			return d.Skip()
		case rest == "":
			return w.value(d, wanted)
		case next == 0 || next == utf8.RuneError:
			return errName // some parsers end the key there
		case next != '.':
			return d.Skip()
		}
		key = rest[1:]
	}
	return d.Skip()
}

func (w *jsonWalk) addScalar(raw string) error {
	if raw[0] == '"' {
		return eachDecoding(raw, w.charset, func(quoted string) error {
			text, err := jx.DecodeStr(quoted).Str()
			// Each parser makes something else of half a surrogate pair.
			if err != nil || strings.ContainsRune(text, utf8.RuneError) && strings.Contains(lowerASCII(quoted), `\ud`) {
				return errBrokenJSON
			}
			return w.add(text)
		})
	}
	if err := w.add(raw); err != nil {
		return err
	}
	return w.add(shortestNumber(raw))
}

// shortestNumber gives 42 for 42.0, 42.00 and 4.2e1, which are one account to
// a backend that parses numbers. Integers keep their digits, since a float
// would round long ones together. It is empty if the text is the only reading.
func shortestNumber(text string) string {
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !strings.ContainsAny(text, ".eE") {
		return ""
	}
	shortest, _ := json.Marshal(number) // it is finite
	return string(shortest)
}
