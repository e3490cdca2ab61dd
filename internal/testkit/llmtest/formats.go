// Package llmtest is a model server that speaks each API and runs no model.
package llmtest

import (
	"fmt"
	"slices"
	"strings"
)

// Word is each token of an answer. It has as many bytes as a token is taken to.
const Word = "tok "

// An Answer is what the server says. Cached is a part of Input.
type Answer struct {
	Model                 string
	Input, Output, Cached int
	// WithUsage is set if the request has stream_options.include_usage.
	WithUsage bool
}

func (a Answer) text() string { return strings.Repeat(Word, a.Output) }

// A Format is one way in which an API answers.
type Format struct {
	Name, Path, ContentType string
	// Request is a body that asks for it, with verbs for the model and the output cap.
	Request string
	// Pieces are the events or lines of a stream, or else the one body.
	Pieces func(Answer) []string
	// Generates is false for embeddings, and Caches where the API tells of no cache.
	Generates, Caches bool
}

const (
	plainType, sseType = "application/json", "text/event-stream; charset=utf-8"

	chat = `"model":%q,"messages":[{"role":"user","content":"Hello"}]`
	// decoy is a tool's arguments, with the names of every API's counts.
	decoy = `{"usage":{"prompt_tokens":9000,"input_tokens":9000},"eval_count":9000,"usageMetadata":{"promptTokenCount":9000},"s":"\\\"}\\"}`
)

// Formats are all of them.
var Formats = []Format{
	{"chat", "/v1/chat/completions", plainType, `{` + chat + `,"max_tokens":%d}`, chatPlain, true, true},
	{"chat stream", "/v1/chat/completions", sseType, `{` + chat + `,"max_completion_tokens":%d,"stream":true}`, chatStream, true, true},
	{"embeddings", "/v1/embeddings", plainType, `{"model":%q,"input":"Hello","dimensions":%d}`, embeddings, false, false},
	{"responses", "/v1/responses", plainType, `{"model":%q,"input":"Hello","max_output_tokens":%d}`, responsesPlain, true, true},
	{"responses stream", "/v1/responses", sseType, `{"model":%q,"input":"Hello","max_output_tokens":%d,"stream":true}`, responsesStream, true, true},
	{"anthropic", "/v1/messages", plainType, `{` + chat + `,"max_tokens":%d}`, anthropicPlain, true, true},
	{"anthropic stream", "/v1/messages", sseType, `{` + chat + `,"max_tokens":%d,"stream":true}`, anthropicStream, true, true},
	{"gemini", "/v1beta/models/large-1:generateContent", plainType, gemini, geminiPlain, true, true},
	{"gemini array", "/v1beta/models/large-1:streamGenerateContent", plainType, gemini, geminiArray, true, true},
	{"gemini stream", "/v1beta/models/large-1:streamGenerateContent?alt=sse", sseType, gemini, geminiStream, true, true},
	{"ollama", "/api/chat", plainType, `{` + chat + `,"options":{"num_predict":%d},"stream":false}`, ollamaPlain, true, false},
	{"ollama stream", "/api/chat", "application/x-ndjson", `{` + chat + `,"options":{"num_predict":%d},"stream":true}`, ollamaStream, true, false},
}

// Named panics if there is no such format.
func Named(name string) Format {
	return Formats[slices.IndexFunc(Formats, func(f Format) bool { return f.Name == name })]
}

func eachToken(a Answer, piece string) []string { return slices.Repeat([]string{piece}, a.Output) }

func data(format string, values ...any) string {
	return "data: " + fmt.Sprintf(format, values...) + "\n\n"
}

func event(name, format string, values ...any) string {
	return "event: " + name + "\n" + data(`{"type":"`+name+`"`+format+`}`, values...)
}

func chatUsage(a Answer) string {
	return fmt.Sprintf(`{"prompt_tokens":%d,"completion_tokens":%d,"total_tokens":%d,"prompt_tokens_details":{"cached_tokens":%d}}`,
		a.Input, a.Output, a.Input+a.Output, a.Cached)
}

func chatPlain(a Answer) []string {
	return []string{fmt.Sprintf(`{"id":"c1","object":"chat.completion","model":%q,"choices":[{"index":0,"message":{"role":"assistant","content":%q,"extra":%s},"finish_reason":"stop"}],"usage":%s}`,
		a.Model, a.text(), decoy, chatUsage(a))}
}

func chatStream(a Answer) []string {
	chunk := func(rest string) string {
		return data(`{"id":"chatcmpl-1","object":"chat.completion.chunk","created":1790000000,"model":%q,"choices":%s}`, a.Model, rest)
	}
	pieces := slices.Concat(
		[]string{chunk(`[],"prompt_filter_results":[]`), ": keep-alive\n\n", chunk(`[{"index":0,"delta":{"role":"assistant","content":""},"finish_reason":null}]`)},
		eachToken(a, chunk(`[{"index":0,"delta":{"content":"`+Word+`"},"logprobs":null,"finish_reason":null}]`)),
		[]string{chunk(`[{"index":0,"delta":{},"finish_reason":"stop"}]`)})
	if a.WithUsage {
		pieces = append(pieces, chunk(`[],"usage":`+chatUsage(a)))
	}
	return append(pieces, data("[DONE]"))
}

func embeddings(a Answer) []string {
	return []string{fmt.Sprintf(`{"object":"list","data":[{"object":"embedding","index":0,"embedding":[%s1e-3]}],"model":%q,"usage":{"prompt_tokens":%d,"total_tokens":%[3]d}}`,
		strings.Repeat("-0.0123456789,", a.Output), a.Model, a.Input)}
}

func response(a Answer) string {
	return fmt.Sprintf(`{"id":"r1","object":"response","error":null,"model":%q,"status":"completed","metadata":%s,"output":[{"type":"message","role":"assistant","content":[{"type":"output_text","text":%q}]}],`+
		`"usage":{"input_tokens":%d,"input_tokens_details":{"cached_tokens":%d},"output_tokens":%d,"output_tokens_details":{"reasoning_tokens":0}}}`,
		a.Model, decoy, a.text(), a.Input, a.Cached, a.Output)
}

func responsesPlain(a Answer) []string { return []string{response(a)} }

func responsesStream(a Answer) []string {
	return slices.Concat(
		[]string{event("response.created", `,"response":{"id":"r1","model":%q,"error":null,"output":[],"usage":null}`, a.Model)},
		eachToken(a, event("response.output_text.delta", `,"output_index":0,"content_index":0,"delta":%q`, Word)),
		[]string{event("response.completed", `,"response":%s`, response(a))})
}

// One token of the input is written to the cache.
func anthropicUsage(a Answer, output int) string {
	return fmt.Sprintf(`{"input_tokens":%d,"cache_creation_input_tokens":1,"cache_read_input_tokens":%d,"output_tokens":%d,"iterations":[{"input_tokens":9000}]}`,
		a.Input-a.Cached-1, a.Cached, output)
}

func anthropicPlain(a Answer) []string {
	return []string{fmt.Sprintf(`{"id":"m1","type":"message","role":"assistant","model":%q,"content":[{"type":"text","text":%q},{"type":"tool_use","input":%s}],"usage":%s}`,
		a.Model, a.text(), decoy, anthropicUsage(a, a.Output))}
}

func anthropicStream(a Answer) []string {
	return slices.Concat(
		[]string{
			event("message_start", `,"message":{"id":"m1","type":"message","role":"assistant","model":%q,"content":[],"usage":%s}`, a.Model, anthropicUsage(a, 0)),
			event("content_block_start", `,"index":0,"content_block":{"type":"text","text":""}`), event("ping", ""),
		},
		eachToken(a, event("content_block_delta", `,"index":0,"delta":{"type":"text_delta","text":%q}`, Word)),
		[]string{
			event("content_block_stop", `,"index":0`),
			event("message_delta", `,"delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":null,"output_tokens":%d}`, a.Output), event("message_stop", ""),
		})
}

const gemini = `{"model":%q,"contents":[{"parts":[{"text":"Hello"}]}],"generationConfig":{"maxOutputTokens":%d}}`

// One token of the input is a tool's, and one of the output a thought.
func geminiChunk(a Answer, text string, output int) string {
	return fmt.Sprintf(`{"candidates": [{"content": {"parts": [{"text": %q}], "role": "model"}}], "usageMetadata": {"promptTokenCount": %d, "toolUsePromptTokenCount": 1, `+
		`"cachedContentTokenCount": %d, "thoughtsTokenCount": 1, "candidatesTokenCount": %d}, "modelVersion": %q}`, text, a.Input-1, a.Cached, output-1, a.Model)
}

func geminiPlain(a Answer) []string { return []string{geminiChunk(a, a.text(), a.Output)} }

func geminiArray(a Answer) (pieces []string) {
	before := "["
	for i := range a.Output {
		pieces, before = append(pieces, before+geminiChunk(a, Word, i+1)+"\n"), ",\r\n"
	}
	return append(pieces, "]")
}

func geminiStream(a Answer) (pieces []string) {
	for i := range a.Output {
		pieces = append(pieces, "data: "+geminiChunk(a, Word, i+1)+"\r\n\r\n")
	}
	return pieces
}

func ollamaLast(a Answer, text string) string {
	return fmt.Sprintf(`{"done":true,"eval_count":%d,"message":{"role":"assistant","content":%q,"tool_calls":[{"function":{"arguments":%s}}]},"model":%q,"prompt_eval_count":%d}`+"\n",
		a.Output, text, decoy, a.Model, a.Input)
}

func ollamaPlain(a Answer) []string { return []string{ollamaLast(a, a.text())} }

func ollamaStream(a Answer) []string {
	return append(eachToken(a, fmt.Sprintf(`{"model":%q,"message":{"role":"assistant","content":%q},"done":false}`+"\n", a.Model, Word)), ollamaLast(a, ""))
}
