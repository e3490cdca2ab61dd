package accesslog

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"
)

// longestDuration is longer than any connection lasts.
const longestDuration = 366 * 24 * time.Hour

var (
	errJSON     = errors.New("broken or cut-off JSON")
	errWrapped  = errors.New(`it is wrapped: pipe in "docker logs" or "journalctl -o cat"`)
	errNoTime   = errors.New(`no time in "ts" that can be read`)
	errDuration = errors.New("the duration is out of range: give the config that has the log's duration_format")

	accessLogger = []byte("http.log.access")
)

// A caddyLine is what is learnt of one in Caddy's formats, beside its request.
type caddyLine struct {
	end time.Time
	// Error logs and a proxy's debug lines have a request too.
	hasLogger, isAccess, hasOtherMessage bool
	// isWrapped is set for the JSON in which Docker and the journal keep a line.
	isWrapped bool
	// err is why a value could not be read. It matters only in an access log's line.
	err error
}

func (p *parser) parseJSON(text []byte) error {
	p.caddy = caddyLine{}
	return p.parseFields(text)
}

// parseConsole takes the first column, which ends in the time, and the others: level, logger, message and JSON.
func (p *parser) parseConsole(first, rest []byte) error {
	end, found := p.times.atEndOf(first)
	columns, fields, _ := bytes.Cut(rest, []byte("\t{"))
	switch {
	case !found:
		return errFormat
	case !bytes.Contains(columns, accessLogger):
		return errOther
	}
	p.caddy = caddyLine{end: end, hasLogger: true, isAccess: true}
	return p.parseFields(rest[max(0, len(rest)-len(fields)-1):])
}

func (p *parser) parseFields(text []byte) error {
	p.json = cursor{text: text}
	if !p.json.takes('{') {
		p.json.fail()
	}
	for name, found := p.json.member(); found; name, found = p.json.member() {
		p.readField(name)
	}
	c := &p.caddy
	switch {
	case !c.isAccess && (c.hasLogger || c.hasOtherMessage):
		return errOther
	case p.json.isBroken || p.json.peek() != 0:
		return errJSON
	case c.isWrapped && p.seen == 0:
		return errWrapped
	case !c.isAccess && p.seen == 0:
		return errFormat
	case c.err != nil:
		return c.err
	case c.end.IsZero():
		return errNoTime
	}
	if p.has(refusedBy) && p.line.Status == http.StatusOK {
		p.line.Status = http.StatusTooManyRequests // gRPC has a 200 for every answer
	}
	p.setEnd(c.end)
	return nil
}

func (p *parser) readField(name []byte) {
	switch {
	case string(name) == "request" && p.json.takes('{'):
		p.line.Has |= Connection
		for name, found := p.json.member(); found; name, found = p.json.member() {
			p.readRequestField(name)
		}
	case string(name) == "resp_headers":
		p.line.Has |= ResponseHeaders
		p.readHeaders(responseHeader, p.wanted.ResponseHeaders, false)
	default:
		p.readValue(name, p.json.value())
	}
}

func (p *parser) readValue(name, value []byte) {
	if wanted := find(p.wanted.Fields, name); wanted != "" {
		p.addPair(field, wanted, value)
	}
	switch c := &p.caddy; string(name) {
	case "ts", p.wanted.TimeKey:
		c.end, _ = p.times.parse(value)
	case "log", "MESSAGE":
		c.isWrapped = true
	case "logger":
		c.hasLogger, c.isAccess = true, bytes.HasPrefix(value, accessLogger)
	case "msg":
		c.hasOtherMessage = string(value) != "handled request" && string(value) != "NOP"
	case "user_id":
		p.add(user, value)
	case "rate_limit_zone":
		p.add(refusedBy, value)
	case "status":
		p.setStatus(value)
	case "size":
		p.setSize(value)
	case "duration":
		p.line.Duration = p.duration(value)
		p.line.Has |= Duration
	case "rate_limit_wait":
		p.line.Wait = p.duration(value)
	}
}

func (p *parser) readRequestField(name []byte) {
	switch string(name) {
	case "remote_ip", "remote_addr": // older releases have the latter
		p.add(peer, p.json.value())
	case "client_ip":
		p.add(client, p.json.value())
	case "method":
		p.add(method, p.json.value())
	case "host":
		p.line.Has |= Host
		p.add(host, p.json.value())
	case "uri":
		p.add(target, p.json.value())
	case "proto":
		p.add(proto, p.json.value())
	case "headers":
		p.line.Has |= Headers
		p.readHeaders(header, p.wanted.Headers, p.wanted.AllHeaders)
	case "tls":
		p.line.Has |= TLS
		p.json.skip()
	default:
		p.json.skip()
	}
}

func (p *parser) readHeaders(t tag, wanted []string, all bool) {
	if len(wanted) == 0 && !all || !p.json.takes('{') {
		p.json.skip()
		return
	}
	for logged, found := p.json.member(); found; logged, found = p.json.member() {
		name := find(wanted, logged)
		if name == "" && all {
			name = http.CanonicalHeaderKey(string(logged))
		}
		switch {
		case name == "":
			p.json.skip()
		case p.json.takes('['):
			for p.json.item() {
				p.addPair(t, name, p.json.value())
			}
		default:
			p.addPair(t, name, p.json.value()) // a log filter has replaced the list
		}
	}
}

func (p *parser) duration(text []byte) time.Duration {
	count, err := strconv.ParseFloat(string(text), 64)
	nanoseconds := count * float64(cmp.Or(p.wanted.DurationUnit, time.Second))
	if err != nil {
		var d time.Duration
		d, err = time.ParseDuration(string(text))
		nanoseconds = float64(d)
	}
	if isInRange := nanoseconds >= 0 && nanoseconds <= float64(longestDuration); err != nil || !isInRange {
		p.caddy.err = errDuration
		return 0
	}
	return time.Duration(nanoseconds + 0.5)
}
