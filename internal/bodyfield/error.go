package bodyfield

import (
	"fmt"
	"net/http"
)

// Error is a request that cannot be read. Errors are shared between requests,
// so the caller must not change one.
type Error struct {
	// Status is 400, 413 or 415.
	Status int
	// Code is a short snake_case word for a JSON error body.
	Code string
	// Message names the cause. It never quotes the client's text.
	Message string
}

func (e *Error) Error() string { return e.Message }

var (
	errTooLarge       = tooLarge(fmt.Sprintf("request body is larger than %d MiB", MaxSize>>20))
	errOverOuterLimit = tooLarge("request body is larger than this server allows")

	errCompressed = unsupported("request body is compressed; send it without Content-Encoding")
	errWideText   = unsupported("request body is UTF-16 or UTF-32; send it as UTF-8")
	errCharset    = unsupported("request declares an unsupported charset, or several; send it as UTF-8")

	errInterrupted      = unreadable("request body could not be read to its end")
	errBrokenJSON       = unreadable("request body is not valid JSON")
	errTooDeep          = unreadable(fmt.Sprintf("request body is JSON nested deeper than %d levels", maxDepth))
	errObjectValue      = unreadable("request has an object in a field that takes a plain value")
	errLongValue        = unreadable(fmt.Sprintf("request gives more than %d KiB of non-ASCII text for one field", maxUnicodeSize>>10))
	errBoundary         = unreadable("multipart request does not declare one plain boundary")
	errBrokenMultipart  = unreadable("request body is not valid multipart")
	errTransferEncoding = unreadable("multipart field does not fit its Content-Transfer-Encoding")

	errTooManyValues = &Error{
		Status:  http.StatusBadRequest,
		Code:    "too_many_values",
		Message: fmt.Sprintf("request gives more than %d different values for one field", MaxValues),
	}
)

func tooLarge(message string) *Error {
	return &Error{Status: http.StatusRequestEntityTooLarge, Code: "body_too_large", Message: message}
}

func unsupported(message string) *Error {
	return &Error{Status: http.StatusUnsupportedMediaType, Code: "unsupported_encoding", Message: message}
}

func unreadable(message string) *Error {
	return &Error{Status: http.StatusBadRequest, Code: "unreadable_body", Message: message}
}
