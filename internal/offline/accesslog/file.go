package accesslog

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	longestLine = 1 << 20
	// chunkSize is how many requests a file is read ahead, to see where in time it stands.
	chunkSize = 256
)

var (
	errTooLong = errors.New("longer than 1 MiB")

	gzipMagic, zstdMagic = []byte{0x1f, 0x8b}, []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// A Source is one log, which may be compressed.
type Source struct {
	Name string
	io.ReadSeeker
}

// A file is a source that is being read.
type file struct {
	name   string
	place  Place
	text   *bufio.Reader // nil once it has ended
	parser parser
	// chunk is the next requests, and earliestEnd is when the first of them was logged.
	chunk       []Line
	earliestEnd int64
}

type countingReader struct {
	io.Reader
	count *atomic.Int64
}

func (r countingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count.Add(int64(n))
	return n, err
}

// textOf undoes either compression with which Caddy rolls its logs.
func textOf(source io.Reader) (_ *bufio.Reader, err error) {
	raw := bufio.NewReaderSize(source, 64<<10)
	plain := io.Reader(raw)
	switch magic, peekErr := raw.Peek(len(zstdMagic)); {
	case bytes.HasPrefix(magic, gzipMagic):
		plain, err = gzip.NewReader(raw)
	case bytes.Equal(magic, zstdMagic):
		plain, err = zstd.NewReader(raw, zstd.WithDecoderConcurrency(1))
	case !errors.Is(peekErr, io.EOF):
		err = peekErr
	}
	return bufio.NewReaderSize(transform.NewReader(plain, unicode.BOMOverride(transform.Nop)), longestLine), err
}

// readChunk leaves an empty chunk only at the file's end.
func (r *Reader) readChunk(f *file) {
	f.chunk = f.chunk[:0]
	for f.text != nil && len(f.chunk) < chunkSize {
		text, err := f.readLine()
		if len(text) == 0 && err == nil {
			continue
		}
		var line Line
		if err == nil {
			line, err = f.parser.parse(text)
		}
		switch {
		case err == nil:
			line.Place = f.place
			f.chunk = append(f.chunk, line)
		case errors.Is(err, errOther):
			r.OtherLines++
		default:
			r.Skip(f.place, err, text)
		}
	}
	if len(f.chunk) > 0 {
		f.earliestEnd = slices.MinFunc(f.chunk, func(a, b Line) int { return int(a.end() - b.end()) }).end()
	}
}

func (l Line) end() int64 { return l.Start + l.Duration.Microseconds() }

// readLine trims a line. A file that breaks off, as a copy of a growing archive does, ends with an error.
func (f *file) readLine() ([]byte, error) {
	f.place.number++
	text, err := f.text.ReadSlice('\n')
	isTooLong := errors.Is(err, bufio.ErrBufferFull)
	for errors.Is(err, bufio.ErrBufferFull) {
		_, err = f.text.ReadSlice('\n')
	}
	if err != nil {
		f.text = nil
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, fmt.Errorf("the file breaks off here: %w", err)
	case isTooLong:
		return nil, errTooLong
	}
	return bytes.TrimSpace(text), nil
}
