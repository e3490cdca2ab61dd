package respond

import (
	"io"
	"net/http"
	"sync"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/meter"
)

// A meteredWriter sends the body through the request's meters.
type meteredWriter struct{ *writer }

// serveMetered ends the meters after a panic too, which is how a proxy says that a stream has broken.
func (rs *Responder) serveMetered(w *writer, next caddyhttp.Handler) error {
	defer rs.Metered.Add(w.outcome.Demand.Request.Context())()
	broken := true
	defer func() { w.outcome.Meters.End(broken) }()
	err := w.finish(next.ServeHTTP(meteredWriter{w}, w.outcome.Demand.Request.Request))
	broken = false
	return err
}

func (w meteredWriter) Write(data []byte) (int, error) {
	w.commit(http.StatusOK)
	return w.body.Write(data)
}

var pieces = sync.Pool{New: func() any { return new([meter.PieceSize]byte) }}

func (w meteredWriter) ReadFrom(source io.Reader) (int64, error) {
	w.commit(http.StatusOK)
	piece := pieces.Get().(*[meter.PieceSize]byte)
	defer pieces.Put(piece)
	return io.CopyBuffer(w.body, source, piece[:])
}
