package respond

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

const grpcStatusHeader, grpcMessageHeader, grpcPushbackHeader = "Grpc-Status", "Grpc-Message", "Grpc-Retry-Pushback-Ms"

const invalidArgument, deadlineExceeded, resourceExhausted, unavailable = "3", "4", "8", "14"

var grpcCodes = map[int]string{
	http.StatusTooManyRequests: resourceExhausted, http.StatusRequestEntityTooLarge: resourceExhausted,
	http.StatusServiceUnavailable: unavailable, http.StatusRequestTimeout: deadlineExceeded,
}

// grpcTypeOf returns the content type in which to answer a call of gRPC or gRPC-Web, or "" for
// any other request. A call is a POST. The GET by which forward_auth asks another Caddy has the
// client's content type too, and would take a 200 for a yes.
func grpcTypeOf(r *http.Request) string {
	if r.Method != http.MethodPost {
		return ""
	}
	contentType := r.Header.Get("Content-Type")
	if end := strings.IndexAny(contentType, "+; "); end >= 0 {
		contentType = contentType[:end]
	}
	switch contentType = strings.ToLower(contentType); contentType {
	case "application/grpc", "application/grpc-web", "application/grpc-web-text":
		return contentType
	}
	return ""
}

// rejectCall sends headers and nothing else, the one form of failure that a gRPC client retries.
func rejectCall(w *writer, answer *rejection.Error, contentType string) {
	header, pushback := w.Header(), answer.WaitMillis()
	if pushback == 0 || answer.ForbidsRetry() {
		pushback = -1
	}
	header["Content-Type"] = []string{contentType}
	header[grpcStatusHeader] = []string{cmp.Or(grpcCodes[answer.Status], invalidArgument)}
	header[grpcMessageHeader] = []string{keepReadable.Replace(url.PathEscape(answer.Advice()))}
	header[grpcPushbackHeader] = []string{strconv.FormatInt(pushback, 10)}
	w.outcome.Trail.Disguise(answer.Status)
	w.WriteHeader(http.StatusOK)
}

// keepReadable is for people with curl, and for clients that do not decode the message.
var keepReadable = strings.NewReplacer("%20", " ", "%3B", ";", "%2C", ",", "%28", "(", "%29", ")")
