package llm

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/caddysluice/caddy-sluice/internal/testkit/llmtest"
)

// BenchmarkScan reads answers of 100,000 tokens, in the pieces in which a proxy copies them.
func BenchmarkScan(b *testing.B) {
	for _, format := range llmtest.Formats {
		b.Run(format.Name, func(b *testing.B) {
			body := []byte(strings.Join(format.Pieces(llmtest.Answer{Input: 9, Output: 100_000, WithUsage: true}), ""))
			b.SetBytes(int64(len(body)))
			b.ReportAllocs()
			for b.Loop() {
				response := NewResponse()
				events := NewEvents(response, io.Discard, true)
				for piece := range slices.Chunk(body, 32<<10) {
					if isSSE(format) {
						_, _ = events.Write(piece)
					} else {
						response.Scan(piece)
					}
				}
			}
		})
	}
}

func BenchmarkEvent(b *testing.B) {
	event := []byte(llmtest.Named("chat stream").Pieces(llmtest.Answer{Output: 1})[3])
	events := NewEvents(NewResponse(), io.Discard, true)
	for b.Loop() {
		_, _ = events.Write(event)
	}
}

// BenchmarkRequest reads 1 MiB of a conversation, and of what is slowest to read.
func BenchmarkRequest(b *testing.B) {
	for name, parts := range map[string][3]string{
		"conversation": {`{"messages":[`, `{"role":"user","content":"` + strings.Repeat(`Some \"words\".\n`, 40) + `"},`, `{}]}`},
		"odd keys":     {`{`, `"é":0,`, `"a":0}`},
		"escaped keys": {`{`, `"\u006e":0,`, `"a":0}`},
		"caps":         {`{`, `"n":x,`, `"a":0}`},
		"messages":     {`{"messages":[`, `{},`, `{}]}`},
		"images":       {`{"images":[`, `0,`, `0]}`},
	} {
		b.Run(name, func(b *testing.B) {
			body := []byte(parts[0] + strings.Repeat(parts[1], 1<<20/len(parts[1])) + parts[2])
			b.SetBytes(int64(len(body)))
			for b.Loop() {
				ReadRequest(chatPath, int64(len(body)), body)
			}
		})
	}
}
