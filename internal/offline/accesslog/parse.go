package accesslog

import (
	"bytes"
	"errors"
	"strings"
	"time"
)

var (
	// errOther is for a line that is well formed, and is another logger's.
	errOther     = errors.New("not a request")
	errFormat    = errors.New("no known format")
	errReturn    = errors.New("a carriage return inside the line: end lines with LF or CRLF")
	errNoRequest = errors.New("no method and path")
	errNoClient  = errors.New("no client address")
)

// A parser reads one line after another, each in whichever format it has.
type parser struct {
	wanted *Wanted
	line   Line
	packed []byte
	// seen has a bit for each tag whose text is not empty.
	seen uint16

	json  cursor
	caddy caddyLine
	times timeCache
}

// parse takes a line without its end.
func (p *parser) parse(text []byte) (Line, error) {
	p.line, p.packed, p.seen = Line{}, p.packed[:0], 0
	text = cutService(text)

	var err error
	first := bytes.IndexAny(text, "{\"\t")
	switch {
	case bytes.IndexByte(text, '\r') >= 0:
		err = errReturn
	case first < 0:
		err = errFormat
	case text[first] == '{':
		err = p.parseJSON(text[first:])
	case text[first] == '\t':
		err = p.parseConsole(text[:first], text[first+1:])
	default:
		err = p.parseCommon(text[:first], text[first:])
	}
	switch {
	case err != nil:
		return Line{}, err
	case !p.has(method) || !p.has(target):
		return Line{}, errNoRequest
	case !p.has(peer) && !p.has(client):
		return Line{}, errNoClient
	}
	p.line.packed = string(p.packed)
	return p.line, nil
}

func (p *parser) has(t tag) bool { return p.seen&(1<<t) != 0 }

func (p *parser) add(t tag, text []byte) {
	if len(text) > 0 {
		p.packed = pack(p.packed, t, text)
		p.seen |= 1 << t
	}
}

func (p *parser) addPair(t tag, name string, value []byte) {
	p.packed = pack(pack(p.packed, t, name), t, value)
}

func (p *parser) setEnd(end time.Time) {
	p.line.Start = end.UnixMicro() - p.line.Duration.Microseconds()
	if end.Nanosecond() != 0 {
		p.line.Has |= Fraction
	}
}

// find returns the one of some names that a text is, or "".
func find(names []string, text []byte) string {
	for _, name := range names {
		if len(name) == len(text) && strings.EqualFold(name, string(text)) {
			return name
		}
	}
	return ""
}

// cutService drops what "docker compose logs" puts before a line: a name and a bar, perhaps in colour.
func cutService(text []byte) []byte {
	if text[0] == '{' {
		return text
	}
	name, rest, found := bytes.Cut(text, []byte("|"))
	if !found || bytes.ContainsAny(name, "{\"\t") {
		return text
	}
	rest = bytes.TrimLeft(rest, " ")
	if bytes.HasPrefix(rest, []byte("\x1b[")) {
		_, rest, _ = bytes.Cut(rest, []byte("m"))
	}
	return rest
}
