package respond

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// longestRetry is the most that an SDK should wait inside a call. Some would sleep for the rest of a month.
const longestRetry = time.Minute

// An llmBody has the error object of OpenAI's SDKs, within the envelope of Anthropic's.
type llmBody struct {
	Type  string   `json:"type"`
	Error llmError `json:"error"`
}

type llmError struct {
	Type    string `json:"type"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

var llmErrorTypes = map[int]string{
	http.StatusTooManyRequests: "rate_limit_error", http.StatusRequestEntityTooLarge: "request_too_large", http.StatusServiceUnavailable: "api_error",
}

// llmBodyOf also sets the headers by which those SDKs retry.
func llmBodyOf(answer *rejection.Error, header http.Header) llmBody {
	wait, message := cmp.Or(answer.Wait, time.Duration(answer.RetryAfter)*time.Second), answer.Error()
	if wait > 0 {
		header.Set("Retry-After-Ms", strconv.FormatInt(int64((wait+time.Millisecond-1)/time.Millisecond), 10))
		message += fmt.Sprint("; try again in ", time.Duration(answer.RetryAfter)*time.Second)
	}
	if wait > longestRetry || wait == 0 && answer.Status == http.StatusTooManyRequests {
		header.Set("X-Should-Retry", "false")
	}
	return llmBody{"error", llmError{cmp.Or(llmErrorTypes[answer.Status], "invalid_request_error"), answer.Code, message}}
}
