package llm

import (
	"bytes"
	"io"
)

// maxHeld is far more than an event of usage alone has.
const maxHeld = 8 << 10

// Events passes on a stream of server-sent events, and has its Response read their data.
type Events struct {
	response *Response
	next     io.Writer
	// hidesUsage leaves out the event that a UsageEdit has asked for.
	hidesUsage bool

	// column stops at the end of "data:".
	column                   int
	isData, hasText, inEvent bool

	// held is the start of an event that may be the one to leave out. No client could use it yet.
	held []byte
	// passing is set once some of the event has gone out.
	passing bool
}

// NewEvents returns a writer that must be closed.
func NewEvents(response *Response, next io.Writer, hidesUsage bool) *Events {
	return &Events{response: response, next: next, hidesUsage: hidesUsage}
}

func (e *Events) Write(p []byte) (int, error) {
	// What lies before unsent has been dealt with, and the event that is being read begins at start.
	unsent, start := 0, 0
	for read := 0; read < len(p); {
		n, ended := e.readLine(p[read:])
		read += n
		if !ended {
			continue
		}
		var err error
		if e.mayHide() && e.response.message.hasCount {
			e.held = e.held[:0]
			err = e.send(p[unsent:start])
			unsent = read
		} else {
			err = e.sendHeld()
		}
		if err != nil {
			return 0, err
		}
		e.endEvent()
		start = read
	}

	end := start
	if rest := p[start:]; e.mayHide() && len(e.held)+len(rest) <= maxHeld {
		e.held = append(e.held, rest...)
	} else if len(rest) > 0 {
		end, e.passing = len(p), true
		if err := e.sendHeld(); err != nil {
			return 0, err
		}
	}
	return len(p), e.send(p[unsent:end])
}

func (e *Events) endEvent() {
	e.response.endMessage()
	e.response.scanner.Reset()
	e.response.message = message{}
	e.passing = false
}

func (e *Events) mayHide() bool { return e.hidesUsage && !e.passing && !e.response.message.hasChoice }

// Close sends what is held.
func (e *Events) Close() error { return e.sendHeld() }

func (e *Events) sendHeld() error {
	held := e.held
	e.held = held[:0]
	return e.send(held)
}

func (e *Events) send(p []byte) (err error) {
	if len(p) > 0 {
		_, err = e.next.Write(p)
	}
	return err
}

// readLine reads p as far as a line goes. A line ends an event if it is blank, or if no data
// has begun, so that a keep-alive comment is not held.
func (e *Events) readLine(p []byte) (n int, endsEvent bool) {
	const field = "data:"
	end := bytes.IndexByte(p, '\n')
	if end >= 0 {
		p = p[:end+1]
	}
	rest := p
	for e.column < len(field) && len(rest) > 0 {
		e.isData = (e.isData || e.column == 0) && rest[0] == field[e.column]
		e.hasText = e.hasText || rest[0] != '\r' && rest[0] != '\n'
		e.column++
		rest = rest[1:]
	}
	if e.isData && e.column == len(field) {
		e.inEvent = true
		e.response.Scan(rest)
	}
	if end < 0 {
		return len(p), false
	}
	e.inEvent = e.inEvent && e.hasText
	e.column, e.isData, e.hasText = 0, false, false
	return len(p), !e.inEvent
}
