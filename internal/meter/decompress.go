package meter

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"iter"
	"strings"

	"github.com/klauspost/compress/zstd"
)

type decompressor func(io.Reader) (io.ReadCloser, error)

// maxZstdWindow is the most that HTTP lets a sender use.
const maxZstdWindow = 8 << 20

var decompressors = map[string]decompressor{
	"": nil, "identity": nil,
	"gzip":    func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
	"deflate": zlib.NewReader,
	"zstd": func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		return decoder.IOReadCloser(), err
	},
}

// decompressorFor returns nil for a body that needs none.
func decompressorFor(encoding string) (_ decompressor, isKnown bool) {
	d, isKnown := decompressors[strings.ToLower(strings.TrimSpace(encoding))]
	return d, isKnown
}

// A decompression is for a backend that compresses although it was asked not to. Decompressors
// pull their input, so one runs as a coroutine, and each write resumes it until it wants more.
type decompression struct {
	input  []byte
	err    error
	resume func() (struct{}, bool)
	stop   func()
}

func newDecompression(open decompressor, next io.Writer) *decompression {
	d := new(decompression)
	d.resume, d.stop = iter.Pull(func(yield func(struct{}) bool) {
		plain, err := open(readerFunc(func(p []byte) (int, error) {
			for len(d.input) == 0 {
				if !yield(struct{}{}) {
					return 0, io.EOF
				}
			}
			n := copy(p, d.input)
			d.input = d.input[n:]
			return n, nil
		}))
		if err != nil {
			d.err = err
			return
		}
		defer plain.Close()
		_, d.err = io.Copy(next, plain)
	})
	return d
}

func (d *decompression) Write(p []byte) (int, error) {
	d.input = p
	d.resume()
	return len(p), d.err
}

func (d *decompression) Close() error {
	d.stop()
	return d.err
}
