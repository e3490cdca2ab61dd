package sluice

import (
	"errors"
	"net/netip"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/internal/key/spelling"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
	"github.com/caddysluice/caddy-sluice/internal/request/timeouts"
)

// dryRunPatience is enough for a body that was sent with its headers.
const dryRunPatience = 10 * time.Millisecond

var errBodyNotRead = errors.New("the body has not been read yet")

// A requestBody is what a handler knows of the body. Until it has data or an
// error, the zones that need it have to wait.
type requestBody struct {
	buffer *buffer.Body
	data   []byte
	err    error
	fields map[string]scan
}

// A scan is what came of looking for one field, which several zones may share.
type scan struct {
	values []string
	err    error
}

func (q *request) bodyData() ([]byte, error) {
	if q.body.data == nil && q.body.err == nil && buffer.HasBody(q.Request) {
		return nil, errBodyNotRead
	}
	return q.body.data, q.body.err
}

func (q *request) bodyField(name string, f *field.Field) ([]string, error) {
	if found, known := q.body.fields[name]; known {
		return found.values, found.err
	}
	data, err := q.bodyData()
	if err != nil {
		return nil, err
	}
	values, err := f.InBody(q.Request, data)
	if q.body.fields == nil {
		q.body.fields = map[string]scan{}
	}
	q.body.fields[name] = scan{values, err}
	return values, err
}

// wholeBody stands in for Caddy's placeholder, which reads without a cap.
func (q *request) wholeBody() ([]string, error) {
	data, err := q.bodyData()
	if err != nil {
		return nil, err
	}
	return q.one(string(data))
}

// bodyBuffer returns nil if there is no body.
func (p *passage) bodyBuffer() *buffer.Body {
	if p.body.buffer == nil && buffer.HasBody(p.Request) {
		p.body.buffer = process().bodies.Attach(p.Request, p.Address())
		timeouts.Unpin(p.ResponseWriter, p.Request, p.body.buffer)
	}
	return p.body.buffer
}

// loadBody reads the body for the zones that need it. For a dry run it keeps no
// slow one from the backend, and then reports false.
func (p *passage) loadBody(dry bool) bool {
	body := p.bodyBuffer()
	if !dry {
		p.body.data, p.body.err = body.Load(p.ResponseWriter, p.Request)
		return true
	}
	select {
	case <-body.ReadAheadForWhole():
	case <-time.After(dryRunPatience):
	}
	return p.takeWholeBody()
}

func (p *passage) takeWholeBody() bool {
	p.body.data, p.body.err = p.body.buffer.Whole()
	return p.body.data != nil || p.body.err != nil
}

// forgetBody lets the bytes go as soon as the backend has them.
func (p *passage) forgetBody() {
	p.body.data, p.body.fields = nil, nil
	clear(p.identity.values[:cap(p.identity.values)])
}

// Address implements limiter.Client. A subscriber usually has a whole IPv6 /56.
func (p *passage) Address() netip.Addr {
	address := spelling.Address(p.clientIP())
	if address.Is6() {
		prefix, _ := address.Prefix(56)
		return prefix.Addr()
	}
	return address
}

// Hold implements limiter.Client. It reads the body meanwhile, since until then
// HTTP/1 cannot tell that a client has left.
func (p *passage) Hold() (end func()) {
	body := p.bodyBuffer()
	end = timeouts.Pause(p.server.Server, p.ResponseWriter, p.Request, body)
	if body != nil {
		body.ReadAhead()
	}
	return end
}

// BlocksOthers implements limiter.Client. An unread body of HTTP/2 or HTTP/3 uses up
// its connection's window, and the client's other uploads stand still.
func (p *passage) BlocksOthers() bool {
	return p.ProtoMajor > 1 && p.body.buffer != nil && p.body.buffer.Unread()
}
