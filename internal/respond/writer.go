package respond

import (
	"errors"
	"io"
	"net/http"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/caddysluice/caddy-sluice/internal/decide"
)

// A writer learns a response's status before the client does, which is the last moment
// to settle a reservation and still show that in the headers.
type writer struct {
	caddyhttp.ResponseWriterWrapper
	responder *Responder
	outcome   *decide.Outcome
	committed bool
	rejects   bool // the answer is ours
	failed    bool // the answer is an error, which Caddy will send
	// body is where the meters want it, once the status is known.
	body io.Writer
}

func (rs *Responder) newWriter(o *decide.Outcome) *writer {
	return &writer{ResponseWriterWrapper: caddyhttp.ResponseWriterWrapper{ResponseWriter: o.Demand.Request.Writer}, responder: rs, outcome: o}
}

func (w *writer) WriteHeader(status int) {
	if isFinal := status >= http.StatusOK || status == http.StatusSwitchingProtocols; isFinal {
		w.commit(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(data []byte) (int, error) {
	w.commit(http.StatusOK)
	return w.ResponseWriter.Write(data)
}

func (w *writer) ReadFrom(source io.Reader) (int64, error) {
	w.commit(http.StatusOK)
	return w.ResponseWriterWrapper.ReadFrom(source)
}

// FlushError is what http.ResponseController looks for.
func (w *writer) FlushError() error {
	w.commit(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

// finish covers the responses that never pass the writer: an error for Caddy to
// answer, or none at all. It returns err.
func (w *writer) finish(err error) error {
	status := http.StatusOK
	if failure, ok := errors.AsType[caddyhttp.HandlerError](err); ok && failure.StatusCode != 0 {
		status = failure.StatusCode
	} else if err != nil {
		status = http.StatusInternalServerError
	}
	w.failed = err != nil
	w.commit(status)
	w.outcome.Returned(err)
	return err
}

// commit acts on its first call only. The outermost handler writes the quota headers for all.
func (w *writer) commit(status int) {
	if w.committed {
		return
	}
	w.committed = true
	status = w.outcome.Trail.RealStatus(status)
	if meters := w.outcome.Meters; meters != nil {
		w.body = meters.Answered(status)
	}
	w.outcome.StatusKnown(status)
	told := w.outcome.IsOutermost() && writeQuota(w.Header(), w.outcome.Trail)
	if told || w.rejects {
		w.exposeHeaders()
	}
}
