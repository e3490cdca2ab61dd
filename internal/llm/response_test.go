package llm

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/llmtest"
)

// asked has an input of about 100 tokens.
var asked = &Request{input: 100}

// read passes the pieces of a body through a response, and returns what a client gets.
func read(isSSE, hidesUsage bool, pieces ...[]byte) (*Response, string) {
	response, sent := NewResponse(), new(bytes.Buffer)
	events := NewEvents(response, sent, hidesUsage)
	for _, piece := range pieces {
		if isSSE {
			_, _ = events.Write(piece)
		} else {
			response.Scan(piece)
			sent.Write(piece)
		}
	}
	_ = events.Close()
	return response, sent.String()
}

func isSSE(f llmtest.Format) bool { return strings.Contains(f.ContentType, "event-stream") }

func TestEveryFormatIsReadWhereverItIsSplit(t *testing.T) {
	for _, format := range llmtest.Formats {
		answer := llmtest.Answer{Model: "large-1", Input: 120, Output: 3, Cached: 80}
		unasked := strings.Join(format.Pieces(answer), "")
		answer.WithUsage = true
		body, want := []byte(strings.Join(format.Pieces(answer), "")), Tokens{Input: 120}
		if format.Generates {
			want.Output = 3
		}
		if format.Caches {
			want.Cached = 80
		}

		splits := [][][]byte{slices.Collect(slices.Chunk(body, 1))}
		for at := range body {
			splits = append(splits, [][]byte{body[:at], body[at:]})
		}
		for at, pieces := range splits {
			response, sent := read(isSSE(format), format.Path == chatPath, pieces...)
			if got, isSure := response.Usage(asked, Completed); got != want || !isSure || response.Model != "large-1" || sent != unasked {
				t.Fatalf("%s, split %d: %+v of %q, sure: %v; the client got\n%s", format.Name, at, got, response.Model, isSure, sent)
			}
		}
	}
}

func TestCutStreamCostsItsInputAndWhatWasSent(t *testing.T) {
	for name, input := range map[string]int64{"chat stream": 100, "responses stream": 100, "ollama stream": 100, "anthropic stream": 120, "gemini stream": 120, "gemini array": 120} {
		format := llmtest.Named(name)
		body := strings.Join(format.Pieces(llmtest.Answer{Input: 120, Output: 50, WithUsage: true}), "")
		cut := len(strings.Join(strings.SplitAfter(body, llmtest.Word)[:30], "")) + 1
		response, _ := read(isSSE(format), false, []byte(body[:cut]))
		if got, _ := response.Usage(asked, Cut); got != (Tokens{Input: input, Output: 30}) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestWhatAResponseCostsWithoutGoodUsage(t *testing.T) {
	const text = `{"choices":[{"delta":{"content":"12345678"}}]`
	for _, tt := range []struct {
		body   string
		ending Ending
		want   Tokens
		isSure bool
	}{
		{`{"error":{"message":"no"}}`, Failed, Tokens{}, true},
		{`{"error":{"message":"no"}}`, Completed, Tokens{}, true},
		{`{"error":{},"usage":{"input_tokens":7}}`, Failed, Tokens{Input: 7}, true},
		{``, Cut, Tokens{Input: 100}, true},
		{text + `}`, Completed, Tokens{Input: 100, Output: 2}, true},
		{text + `,"usage":{"prompt_tokens":0,"completion_tokens":0}}`, Cut, Tokens{Input: 100, Output: 2}, true},
		{text + `,"usage":{"prompt_tokens":5,"completion_tokens":1}}`, Cut, Tokens{Input: 5, Output: 1}, true},
		{`{"status":"queued","usage":null}`, Completed, Tokens{}, false},
		{`<html>`, Completed, Tokens{}, false},
		{`{"done":true,"done_reason":"load"}`, Completed, Tokens{}, true},
		{`{"done":true,"eval_count":4}`, Completed, Tokens{Output: 4}, true},
		{`{"usage":{"prompt_tokens":"12","completion_tokens":1.5e1}}`, Completed, Tokens{Input: 12, Output: 15}, true},
		{`{"usage":{"prompt_tokens":12,"completion_tokens":-500}}`, Completed, Tokens{Input: 12}, false},
		{`{"usage":{"prompt_tokens":1e30}}`, Completed, Tokens{}, false},
		{`{"usage":{"prompt_tokens":NaN}}`, Completed, Tokens{}, false},
		{`{"usage":{"prompt_tokens":{}}}`, Completed, Tokens{}, false},
		{`{"usage":{"prompt_tokens":100,"completion_tokens":20,"total_tokens":620}}`, Completed, Tokens{Input: 100, Output: 520}, true},
		{`{"usage":{"total_tokens":77}}`, Completed, Tokens{Input: 77}, true},
		{`{"x_groq":{"usage":{"prompt_tokens":7,"completion_tokens":2}}}`, Completed, Tokens{Input: 7, Output: 2}, true},
		{`{"content":"Hello there","tokens_predicted":2,"tokens_evaluated":7}`, Completed, Tokens{Input: 7, Output: 2}, true},
		// A gateway may add Anthropic's names to OpenAI's.
		{`{"usage":{"prompt_tokens":90,"completion_tokens":5,"cache_read_input_tokens":80}}`, Completed, Tokens{Input: 90, Output: 5}, true},
	} {
		response, _ := read(false, false, []byte(tt.body))
		if got, isSure := response.Usage(asked, tt.ending); got != tt.want || isSure != tt.isSure {
			t.Errorf("%s, ending %d: %+v, sure: %v", tt.body, tt.ending, got, isSure)
		}
	}
}

func TestEventsGoOutAsSoonAsTheyAreWhole(t *testing.T) {
	const usage = `"usage":{"completion_tokens":9}`
	sent := new(bytes.Buffer)
	response := NewResponse()
	events := NewEvents(response, sent, true)
	for _, piece := range []string{
		": ping {\n", `data: {"choices":[],"filter":[]}` + "\n\n", `data: {"choices":[{"finish_reason":"stop"}],`, usage + "}\r\n\r\n",
		"data: {\"broken\n\n", "event: x\ndata: {\"choices\":[{\"text\":\"a\"}],\"usage\":\ndata: {\"prompt_tokens\":4}}\n\n", `data: {"x":"` + strings.Repeat("x", maxHeld), `",` + usage + "}\n\n",
	} {
		if _, _ = io.WriteString(events, piece); sent.String() != piece {
			t.Errorf("%.60q came out as %.60q", piece, sent)
		}
		sent.Reset()
	}
	if got, _ := response.Usage(asked, Completed); got != (Tokens{Input: 4, Output: 9}) {
		t.Errorf("%+v", got)
	}
}

func TestUsageBesideAnEmptyChoiceIsLeftOutToo(t *testing.T) {
	if _, sent := read(true, true, []byte(`data: {"choices":[{"index":0,"delta":{},"finish_reason":null}],"usage":{"total_tokens":9}}`+"\n\n")); sent != "" {
		t.Errorf("the client got %s", sent)
	}
}

func TestRequestSaysWhatAnAnswerWithoutUsageCosts(t *testing.T) {
	for _, tt := range []struct {
		path, body string
		want       Tokens
	}{
		{"/api/embeddings", `{"prompt":"hi"}`, Tokens{Input: 4}},
		{"/v1beta/models/m:embedContent", `{"content":"hi"}`, Tokens{Input: 4}},
		{"/v1/moderations", `{"input":"hi"}`, Tokens{}},
		{"/v1/responses", `{"background":true,"max_output_tokens":9000}`, Tokens{Input: 11, Output: 9000}},
	} {
		r := request(tt.path, tt.body)
		if got, isSure := NewResponse().Usage(r, Completed); got != tt.want || isSure == r.inBackground {
			t.Errorf("%s: %+v, sure: %v", tt.path, got, isSure)
		}
	}
}

func TestLongLineTakesNoMemory(t *testing.T) {
	events, piece := NewEvents(NewResponse(), io.Discard, true), bytes.Repeat([]byte("word \\\" "), 4096)
	_, _ = io.WriteString(events, `data: {"delta":"`)
	if allocations := testing.AllocsPerRun(500, func() { _, _ = events.Write(piece) }); allocations > 0 || cap(events.held) > 2*maxHeld {
		t.Errorf("%v allocations for each piece, and %d bytes held", allocations, cap(events.held))
	}
}

func FuzzResponse(f *testing.F) {
	for _, format := range llmtest.Formats {
		f.Add([]byte(strings.Join(format.Pieces(llmtest.Answer{Input: 9, Output: 1, WithUsage: true}), "")), isSSE(format), uint8(6))
	}
	f.Fuzz(func(t *testing.T, body []byte, isSSE bool, size uint8) {
		whole, sentWhole := read(isSSE, true, body)
		cut, sentCut := read(isSSE, true, slices.Collect(slices.Chunk(body, int(size)+1))...)
		want, _ := whole.Usage(asked, Completed)
		if got, _ := cut.Usage(asked, Completed); got != want || min(got.Input, got.Output, got.Cached) < 0 {
			t.Errorf("%+v in pieces, and %+v whole", got, want)
		}
		if len(body) <= maxHeld && sentCut != sentWhole || !whole.hasCounts && sentCut != string(body) {
			t.Errorf("the client got %q in pieces, and %q whole", sentCut, sentWhole)
		}
	})
}
