// Package rejection describes the answers that Sluice gives in place of the backend.
package rejection

import "time"

// An Error is such an answer. Its exported fields are the JSON body. Errors are
// shared between requests, so nobody may change one.
type Error struct {
	Status     int    `json:"-"`
	Code       string `json:"error"`
	RetryAfter int64  `json:"retryAfter,omitempty"`
	// Wait is RetryAfter before it was rounded up, if it was.
	Wait time.Duration `json:"-"`
	// Message names the cause. It never quotes the client's text.
	Message string `json:"message,omitempty"`
}

// New returns an answer for which no wait is advised.
func New(status int, code, message string) *Error {
	return &Error{Status: status, Code: code, Message: message}
}

func (e *Error) Error() string {
	if e.Message == "" {
		return "rate limit exceeded"
	}
	return e.Message
}
