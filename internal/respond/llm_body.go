package respond

import (
	"cmp"
	"net/http"
	"strconv"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// An llmBody has the error object of OpenAI's SDKs, within the envelope of Anthropic's.
type llmBody struct {
	Type  string   `json:"type"`
	Error llmError `json:"error"`
}

type llmError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
	Zone    string `json:"zone,omitempty"`
}

var llmErrorTypes = map[int]string{
	http.StatusTooManyRequests: "rate_limit_error", http.StatusRequestEntityTooLarge: "request_too_large", http.StatusServiceUnavailable: "api_error",
}

// llmBodyOf also sets the header by which those SDKs retry.
func llmBodyOf(answer *rejection.Error, header http.Header) llmBody {
	if wait := answer.WaitMillis(); wait > 0 {
		header[retryMillisHeader] = []string{strconv.FormatInt(wait, 10)}
	}
	return llmBody{"error", llmError{cmp.Or(llmErrorTypes[answer.Status], "invalid_request_error"), answer.Code, answer.Advice(), answer.Zone}}
}
