package field

import (
	"fmt"
	"net/http"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

// ErrTooManyValues answers a request with more than MaxValues for one placeholder.
var ErrTooManyValues = rejection.New(http.StatusBadRequest, "too_many_values",
	"request gives too many different values for a field, header, cookie or parameter that identifies it")

var (
	errCompressed = unsupported("request body is compressed; send it without Content-Encoding")
	errWideText   = unsupported("request body is UTF-16 or UTF-32; send it as UTF-8")
	errCharset    = unsupported("request declares an unsupported charset, or several; send it as UTF-8")

	errContentType = unreadable("request does not have one plain Content-Type")
	errHopByHop    = unreadable("request names a Content header in Connection, which would hide it from the backend")
	errBrokenJSON  = unreadable("request body is not valid JSON")
	errTooDeep     = unreadable(fmt.Sprintf("request body is JSON nested deeper than %d levels", maxDepth))
	errManyValues  = unreadable(fmt.Sprintf("request body has more than %d JSON keys and values on the way to a field", maxJSONSteps))
	errManyFields  = unreadable(fmt.Sprintf("request has more than %d form fields or parts", maxFields))
	errObjectValue = unreadable("request has an object in a field that takes a plain value")
	errLongValue   = unreadable(fmt.Sprintf("request gives more than %d KiB for one field, in text that is not printable ASCII", maxUnicodeSize>>10))
	errBoundary    = unreadable("multipart request does not declare one plain boundary")
	errFraming     = unreadable("request body is not valid multipart: each boundary needs a line of its own, ended by CRLF")
	errPartHeader  = unreadable("multipart part does not have plain headers, with one name=\"...\" in one Content-Disposition")
	errTransfer    = unreadable("multipart field has a Content-Transfer-Encoding; send it as it is")

	errName        = ambiguous("request has a field name that servers read differently; write name, name[] or name[key]")
	errEscape      = ambiguous("request has a value that servers read differently; percent-encode it")
	errNotUTF8     = ambiguous("request has a value that is not UTF-8; only a body may declare another charset")
	errNUL         = ambiguous("request has a NUL byte inside a value")
	errCookie      = ambiguous("request has a cookie that servers read differently; close its quotes, and put a semicolon between cookies")
	errBasicLogin  = ambiguous("Authorization is not Basic followed by plain base64")
	errCredentials = ambiguous("Authorization is not printable ASCII")
	errBearerToken = ambiguous("Authorization is not Bearer followed by one plain token")
)

func unsupported(message string) error {
	return rejection.New(http.StatusUnsupportedMediaType, "unsupported_encoding", message)
}

func unreadable(message string) error {
	return rejection.New(http.StatusBadRequest, "unreadable_body", message)
}

func ambiguous(message string) error {
	return rejection.New(http.StatusBadRequest, "ambiguous_key", message)
}
