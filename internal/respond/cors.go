package respond

import (
	"slices"
	"strings"
)

const allowOriginHeader, exposeHeader = "Access-Control-Allow-Origin", "Access-Control-Expose-Headers"

// exposable are the headers that a browser hides from a script unless it is told otherwise.
var exposable = slices.Concat(quotaHeaders, []string{
	retryHeader, retryMillisHeader, shouldRetryHeader, grpcStatusHeader, grpcMessageHeader, grpcPushbackHeader,
})

// exposeHeaders shows those that the response has to an origin that it allows. It allows none itself.
func (w *writer) exposeHeaders() {
	header := w.Header()
	if header[allowOriginHeader] == nil && !w.mayAllowOriginLater() {
		return
	}
	name := exposeHeader
	if w.maySetLater(exposeHeader) {
		name = lasting(exposeHeader)
	}

	var exposed []string
	for _, line := range header[name] {
		exposed = slices.AppendSeq(exposed, strings.FieldsFuncSeq(line, func(r rune) bool { return r == ',' || r == ' ' }))
	}
	for _, ours := range exposable {
		if header[ours] != nil && !slices.ContainsFunc(exposed, func(other string) bool { return strings.EqualFold(other, ours) }) {
			exposed = append(exposed, ours)
		}
	}
	if len(exposed) > 0 {
		header[name] = []string{strings.Join(exposed, ", ")}
	}
}

func (w *writer) mayAllowOriginLater() bool {
	return w.maySetLater(allowOriginHeader) && w.outcome.Demand.Request.Header["Origin"] != nil
}

// maySetLater reports whether a header directive that runs after us could set a header.
func (w *writer) maySetLater(name string) bool {
	return w.failed && slices.Contains(w.responder.ErrorHeaders, name) || slices.Contains(w.responder.DeferredHeaders, name)
}
