package accesslog

import (
	"bytes"

	"github.com/go-faster/jx"
)

// A cursor walks one line's JSON. Most of that is headers which nobody wants, and a decoder
// would check each of their bytes. This one only finds where each value ends.
type cursor struct {
	text     []byte
	at       int
	isBroken bool
}

func (c *cursor) fail() { c.at, c.isBroken = len(c.text), true }

// peek returns the next byte that is no space, or 0.
func (c *cursor) peek() byte {
	for ; c.at < len(c.text); c.at++ {
		if b := c.text[c.at]; b > ' ' {
			return b
		}
	}
	return 0
}

func (c *cursor) takes(b byte) bool {
	if c.peek() != b {
		return false
	}
	c.at++
	return true
}

// member goes to the next value of an object that has been entered, which the caller must take.
func (c *cursor) member() (name []byte, found bool) {
	c.takes(',')
	if c.takes('}') {
		return nil, false
	}
	if c.peek() == '"' {
		name = c.quoted()
		if c.takes(':') {
			return name, true
		}
	}
	c.fail()
	return nil, false
}

// item is member for an array.
func (c *cursor) item() (found bool) {
	c.takes(',')
	return !c.takes(']') && !c.isBroken
}

// quoted returns what is between the quotes of the string that the cursor is at.
func (c *cursor) quoted() []byte {
	start := c.at + 1
	for end := start; ; end++ {
		length := bytes.IndexByte(c.text[end:], '"')
		if length < 0 {
			c.fail()
			return nil
		}
		end += length
		escapes := 0
		for c.text[end-1-escapes] == '\\' {
			escapes++
		}
		if escapes%2 == 0 {
			c.at = end + 1
			return c.text[start:end]
		}
	}
}

// value returns a string's text, nothing for null, and the JSON of anything else.
func (c *cursor) value() []byte {
	isString, start := c.peek() == '"', c.at
	c.skip()
	switch raw := c.text[start:c.at]; {
	case c.isBroken || string(raw) == "null":
		return nil
	case !isString:
		return raw
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	default:
		text, err := jx.DecodeBytes(raw).StrAppend(nil)
		if err != nil {
			c.fail()
		}
		return text
	}
}

func (c *cursor) skip() {
	switch c.peek() {
	case '"':
		c.quoted()
	case '{', '[':
		c.skipNested()
	default:
		start := c.at
		for c.at < len(c.text) && !endsLiteral(c.text[c.at]) {
			c.at++
		}
		if c.at == start {
			c.fail()
		}
	}
}

func endsLiteral(b byte) bool { return b <= ' ' || b == ',' || b == '}' || b == ']' }

func (c *cursor) skipNested() {
	for depth := 0; c.at < len(c.text); {
		switch c.text[c.at] {
		case '"':
			c.quoted()
			continue
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		c.at++
		if depth == 0 {
			return
		}
	}
	c.fail()
}
