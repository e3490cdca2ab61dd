package bodyfield

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"strconv"
	"strings"
)

const jsonSpace = " \t\r\n"

// inJSON reads the body as JSON if it is declared to be or starts like it:
// many backends decode JSON without a look at Content-Type.
func (s *search) inJSON(body []byte, declared bool) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	if !declared && !bytes.HasPrefix(bytes.TrimLeft(body, jsonSpace+"["), []byte("{")) {
		return nil
	}
	if s.charset.legacy != nil {
		if decoded, differs := s.charset.decode(string(body)); differs {
			if err := s.inJSONText([]byte(decoded), declared); err != nil {
				return err
			}
		}
	}
	return s.inJSONText(body, declared)
}

func (s *search) inJSONText(text []byte, declared bool) error {
	walk := jsonWalk{search: s, decoder: json.NewDecoder(bytes.NewReader(text))}
	walk.decoder.UseNumber()
	err := walk.documents()

	// Other parsers accept more than Go's (NaN, comments, bare keys), so broken
	// JSON is refused. But plain text may start with a brace too, and does no
	// harm if no parser could find the field in it.
	unparsed := errors.Is(err, errBrokenJSON) || errors.Is(err, errTooDeep)
	if unparsed && !declared && !s.field.mayBeNamedIn(text) {
		return nil
	}
	return err
}

func (p fieldPath) mayBeNamedIn(text []byte) bool {
	return bytes.Contains(text, []byte(`\u`)) || strings.Contains(foldName(string(text)), p[0])
}

// jsonWalk goes through JSON token by token, which keeps the duplicate keys
// that decoding into a map would lose.
type jsonWalk struct {
	search  *search
	decoder *json.Decoder
}

// position is where a JSON value stands, relative to the field.
type position struct {
	onPath bool
	rest   fieldPath // the segments between here and the field
	depth  int
}

func (p position) isField() bool { return p.onPath && len(p.rest) == 0 }

func (p position) member(key string) position {
	p.depth++
	if p.onPath {
		p.rest, p.onPath = p.rest.afterKey(key)
	}
	return p
}

// element looks through an array, unless the field names this index.
func (p position) element(index int) position {
	p.depth++
	if len(p.rest) > 0 && isIndex(p.rest[0]) && p.rest[0] == strconv.Itoa(index) {
		p.rest = p.rest[1:]
	}
	return p
}

// documents reads every top-level value, as a streaming backend would.
func (w jsonWalk) documents() error {
	for w.decoder.More() {
		if err := w.value(position{onPath: true, rest: w.search.field}); err != nil {
			return err
		}
	}
	if _, err := w.decoder.Token(); !errors.Is(err, io.EOF) {
		return errBrokenJSON
	}
	return nil
}

func (w jsonWalk) value(at position) error {
	token, err := w.decoder.Token()
	if err != nil {
		return errBrokenJSON
	}
	opening, isContainer := token.(json.Delim)
	switch {
	case !isContainer && at.isField():
		return w.addScalar(token)
	case !isContainer:
		return nil
	case at.depth == maxDepth:
		return errTooDeep
	case opening == '[':
		return w.array(at)
	case at.isField():
		return errObjectValue
	}
	return w.object(at)
}

func (w jsonWalk) object(at position) error {
	for w.decoder.More() {
		token, err := w.decoder.Token()
		key, isString := token.(string)
		if err != nil || !isString {
			return errBrokenJSON
		}
		if err := w.value(at.member(key)); err != nil {
			return err
		}
	}
	return w.closing()
}

func (w jsonWalk) array(at position) error {
	for index := 0; w.decoder.More(); index++ {
		if err := w.value(at.element(index)); err != nil {
			return err
		}
	}
	return w.closing()
}

func (w jsonWalk) closing() error {
	if _, err := w.decoder.Token(); err != nil {
		return errBrokenJSON
	}
	return nil
}

func (w jsonWalk) addScalar(token json.Token) error {
	switch scalar := token.(type) {
	case string:
		return w.search.add(scalar)
	case bool:
		return w.search.add(strconv.FormatBool(scalar))
	case json.Number:
		if err := w.search.add(scalar.String()); err != nil {
			return err
		}
		return w.search.add(shortestNumber(scalar))
	}
	return nil
}

// shortestNumber gives 42 for 42.0, 42.00 and 4.2e1, which are one account to
// a backend that parses numbers. Integers keep their digits, since a float
// would round long ones together. It is empty if the text is the only reading.
func shortestNumber(number json.Number) string {
	if !strings.ContainsAny(number.String(), ".eE") {
		return ""
	}
	parsed, err := number.Float64()
	if err != nil {
		return ""
	}
	shortest, err := json.Marshal(parsed)
	if err != nil {
		return ""
	}
	return string(shortest)
}
