package meter

import (
	"bytes"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"

	"github.com/caddysluice/caddy-sluice/internal/llm"
	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
)

// An llmMeter reads a response's usage once, for all zones of tokens and of money.
type llmMeter struct {
	*Set
	progress
	tabs   []*tab
	status int
	// response is nil unless there is one that can be read.
	response *llm.Response
	next     io.Writer
	// filters may hold some of the body. The first gets it last.
	filters []io.Closer
}

// startLLM takes from the request each way to keep its usage from us.
func startLLM(s *Set, tabs []*tab) *llmMeter {
	r := s.Demand.Request.Request
	r.Header["Accept-Encoding"] = []string{"identity"}
	delete(r.Header, "Upgrade")
	if edit := s.Demand.Prompt.UsageEdit; edit != nil {
		applyEdit(r, edit)
	}
	return &llmMeter{Set: s, tabs: tabs}
}

// applyEdit makes no copy of the body, which may be large.
func applyEdit(r *http.Request, edit *llm.Edit) {
	body := r.Body
	replaced := readerFunc(func([]byte) (int, error) {
		if _, err := io.CopyN(io.Discard, body, edit.End-edit.Start); err != nil {
			return 0, err
		}
		return 0, io.EOF
	})
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(io.LimitReader(body, edit.Start), replaced, bytes.NewReader(edit.Text), body), body}
	if r.ContentLength > 0 {
		r.ContentLength += int64(len(edit.Text)) - (edit.End - edit.Start)
		r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

func (m *llmMeter) answered(status int, next io.Writer) io.Writer {
	header := m.header()
	decompress, isKnown := decompressorFor(header.Get("Content-Encoding"))
	m.status, m.next = status, next
	if !isKnown {
		return next
	}

	m.response = llm.NewResponse()
	body := io.Writer(m)
	if mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type")); mediaType == "text/event-stream" {
		events := llm.NewEvents(m.response, next, m.Demand.Prompt.UsageEdit != nil)
		body = events
		m.filters = append(m.filters, events)
		delete(header, "Content-Length")
	}
	if decompress != nil {
		plain := newDecompression(decompress, body)
		body = plain
		m.filters = append(m.filters, plain)
		delete(header, "Content-Length")
		delete(header, "Content-Encoding")
	}
	return body
}

// Write takes a body that is not events.
func (m *llmMeter) Write(p []byte) (int, error) {
	m.begin(m.header())
	m.response.Scan(p)
	if len(p) > 0 && m.endsWith(p) {
		m.end(false)
		m.settle()
	}
	m.sent += int64(len(p))
	return m.next.Write(p)
}

func (m *llmMeter) end(broken bool) {
	for _, filter := range slices.Backward(m.filters) {
		_ = filter.Close() // only a client that has left misses the rest
	}
	if m.tabs[0].isClosed {
		return // Write has ended it, just before the last bytes
	}
	var tokens llm.Tokens
	var model string
	ending := m.ending(broken)
	isSure := ending == llm.Failed
	if m.response != nil {
		tokens, isSure = m.response.Usage(m.Demand.Prompt, ending)
		model = m.response.Model
	}
	for _, t := range m.tabs {
		t.close(t.zone.Meter.Prices.Amount(tokens, m.Demand.Prompt, model), isSure)
	}
}

func (m *llmMeter) ending(broken bool) llm.Ending {
	switch {
	case m.status >= http.StatusMultipleChoices && !hangup.GotNoAnswer(m.Client, m.status):
		return llm.Failed
	case broken || m.Client.Err() != nil:
		return llm.Cut
	}
	return llm.Completed
}
