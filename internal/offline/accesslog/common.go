package accesslog

import (
	"bytes"
	"errors"
	"strconv"
)

// largestSize is more than any one response has.
const largestSize = 1 << 42

var (
	errCutOff = errors.New("it ends before its status")
	space     = []byte(" ")
)

// parseCommon takes a line of the Common or Combined Log Format, cut before its first quote:
//
//	[<virtual host>] <client> <ident> <user> [<time>] "<request>" <status> <size> ["<referer>" "<agent>"]
func (p *parser) parseCommon(head, rest []byte) error {
	open := bytes.LastIndex(head, []byte(" ["))
	if open < 0 {
		return errFormat
	}
	at, found := p.times.parse(bytes.TrimRight(head[open+2:], "] "))
	if !found {
		return errFormat
	}
	p.setEnd(at)
	p.readNames(head[:open])

	request, rest := cutQuoted(rest)
	verb, request, _ := bytes.Cut(request, space)
	p.add(method, verb)
	if last := bytes.LastIndex(request, []byte(" HTTP/")); last >= 0 {
		p.add(proto, request[last+1:])
		request = request[:last]
	}
	p.add(target, request)

	status, rest, _ := bytes.Cut(rest, space)
	size, rest, _ := bytes.Cut(rest, space)
	if len(status) == 0 {
		return errCutOff
	}
	p.setStatus(status)
	p.setSize(size)
	if bytes.HasPrefix(rest, []byte(`"`)) {
		p.line.Has |= RefererAndAgent
		rest = p.addCommonHeader("Referer", rest)
		p.addCommonHeader("User-Agent", rest)
	}
	return nil
}

// readNames finds its way by the ident, which is a dash wherever a user's name has spaces.
func (p *parser) readNames(names []byte) {
	before, name, found := bytes.Cut(names, []byte(" - "))
	if !found {
		before, name = cutLastWord(names)
		before, _ = cutLastWord(before)
	}
	before, address := cutLastWord(before)
	p.add(peer, address)
	// Any other word there is from what collected the log: a program's name and a colon, or a time.
	_, virtualHost := cutLastWord(before)
	if bytes.Count(virtualHost, []byte(":")) <= 1 && !bytes.HasSuffix(virtualHost, []byte(":")) && !isNone(virtualHost) {
		p.add(host, virtualHost)
	}
	if !isNone(name) {
		p.add(user, name)
	}
}

func isNone(text []byte) bool { return string(text) == "-" || string(text) == `""` }

func cutLastWord(text []byte) (before, word []byte) {
	start := bytes.LastIndexByte(text, ' ') + 1
	return bytes.TrimRight(text[:start], " "), text[start:]
}

func (p *parser) addCommonHeader(name string, text []byte) (rest []byte) {
	if len(p.wanted.Headers) == 0 && !p.wanted.AllHeaders {
		return nil
	}
	value, rest := cutQuoted(text)
	isWanted := p.wanted.AllHeaders || find(p.wanted.Headers, []byte(name)) != ""
	if isWanted && len(value) > 0 && !isNone(value) {
		p.addPair(header, name, value)
	}
	return rest
}

// cutQuoted takes a field whose closing quote is missing for whole, as in a line that was cut off.
func cutQuoted(text []byte) (value, rest []byte) {
	text = bytes.TrimPrefix(text, []byte(`"`))
	value, rest, _ = bytes.Cut(text, []byte(`"`))
	if bytes.IndexByte(value, '\\') < 0 {
		return value, bytes.TrimLeft(rest, " ")
	}
	// Apache and nginx both escape as Go does.
	quoted, err := strconv.QuotedPrefix(`"` + string(text))
	if err == nil {
		unquoted, _ := strconv.Unquote(quoted)
		value, rest = []byte(unquoted), text[len(quoted)-1:]
	}
	return value, bytes.TrimLeft(rest, " ")
}

// setStatus leaves 0 for anything but a final status.
func (p *parser) setStatus(text []byte) {
	if status, _ := strconv.Atoi(string(text)); status == 101 || status >= 200 && status <= 999 {
		p.line.Status = int16(status)
	}
}

func (p *parser) setSize(text []byte) {
	if isNone(text) {
		p.line.Has |= Size
	} else if size, err := strconv.ParseInt(string(text), 10, 64); err == nil && size >= 0 && size <= largestSize {
		p.line.Size = size
		p.line.Has |= Size
	}
}
