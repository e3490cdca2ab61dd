package llmtest

import (
	"cmp"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
)

// A Server answers as these headers of a request say:
//
//	Mock-Input, Mock-Output, Mock-Cached   its tokens; 20, 5 and 0
//	Mock-Encoding                          gzip, deflate or zstd, whatever the request accepts
//	Mock-Split                             the bytes in each write
//	Mock-Pause                             the pieces after which it waits for Resume
//
// Like Anthropic's, it also compresses whenever it is allowed to.
type Server struct {
	// Resume lets one paused answer go on for each value, or all once it is closed.
	Resume chan struct{}
	// Paused counts the answers that have paused, and Spent the tokens of all that have begun.
	Paused, Spent atomic.Int64
}

// NewServer returns a handler.
func NewServer() *Server { return &Server{Resume: make(chan struct{})} }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked struct {
		Model   string
		Stream  bool
		Options map[string]bool `json:"stream_options"`
	}
	err := json.NewDecoder(r.Body).Decode(&asked)
	_, _ = io.Copy(io.Discard, r.Body) // only then does a hang-up show
	i := slices.IndexFunc(Formats, func(f Format) bool {
		return f.Path == r.URL.RequestURI() && strings.Contains(f.Request, `"stream":true`) == asked.Stream
	})
	if err != nil || i < 0 || asked.Options != nil && Formats[i].Name != "chat stream" {
		http.Error(w, `{"error":{"message":"the request is not one of this API"}}`, http.StatusBadRequest)
		return
	}

	number := func(header string, usual int) int {
		n, _ := strconv.Atoi(cmp.Or(r.Header.Get("Mock-"+header), strconv.Itoa(usual)))
		return n
	}
	answer := Answer{asked.Model, number("Input", 20), number("Output", 5), number("Cached", 0), asked.Options["include_usage"]}
	s.Spent.Add(int64(answer.Input + answer.Output))
	pieces := Formats[i].Pieces(answer)
	w.Header().Set("Content-Type", Formats[i].ContentType)
	body := compressed(w, r, splitter{w, number("Split", 1<<30)})
	if _, isPlain := body.(splitter); isPlain && len(pieces) == 1 {
		w.Header().Set("Content-Length", strconv.Itoa(len(pieces[0])))
	}
	for n, piece := range pieces {
		if n == number("Pause", -1) && !s.pause(r) {
			return
		}
		_, _ = io.WriteString(body, piece) // a client may leave
		_ = body.Flush()
	}
	_ = body.Close()
}

func (s *Server) pause(r *http.Request) (goesOn bool) {
	s.Paused.Add(1)
	select {
	case <-s.Resume:
		return true
	case <-r.Context().Done():
		return false
	}
}

type flushWriter interface {
	io.WriteCloser
	Flush() error
}

func compressed(w http.ResponseWriter, r *http.Request, plain splitter) flushWriter {
	encoding := r.Header.Get("Mock-Encoding")
	if encoding == "" && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	if encoding != "" {
		w.Header().Set("Content-Encoding", encoding)
	}
	switch encoding {
	case "gzip":
		return gzip.NewWriter(plain)
	case "deflate":
		return zlib.NewWriter(plain)
	case "zstd":
		encoder, _ := zstd.NewWriter(plain, zstd.WithEncoderConcurrency(1)) // the option is valid
		return encoder
	}
	return plain
}

// A splitter sends each part of a write by itself.
type splitter struct {
	w    http.ResponseWriter
	size int
}

func (s splitter) Write(p []byte) (int, error) {
	for part := range slices.Chunk(p, s.size) {
		if _, err := s.w.Write(part); err != nil {
			return 0, err
		}
		_ = http.NewResponseController(s.w).Flush() // the next write fails too
	}
	return len(p), nil
}

func (splitter) Flush() error { return nil }
func (splitter) Close() error { return nil }
