// Package rejection describes the answers that Sluice gives in place of the backend.
package rejection

import (
	"cmp"
	"fmt"
	"net/http"
	"time"
)

// longestRetry is the most that a client should wait inside a call. Some would sleep for the rest of a month.
const longestRetry = time.Minute

// An Error is such an answer. Its exported fields are the JSON body. Errors are
// shared between requests, so nobody may change one.
type Error struct {
	Status     int    `json:"-"`
	Code       string `json:"error"`
	RetryAfter int64  `json:"retryAfter,omitempty"`
	// Wait is RetryAfter before it was rounded up, if it was. Jitter is the part of it that is not needed.
	Wait, Jitter time.Duration `json:"-"`
	// Message names the cause. It never quotes the client's text.
	Message string `json:"message,omitempty"`
	// Zone is the one that refused, unless it is hidden.
	Zone string `json:"zone,omitempty"`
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

// Advice is the whole answer as a sentence, for clients that show only that.
func (e *Error) Advice() string {
	text := e.Error()
	if e.Zone != "" {
		text += " (zone " + e.Zone + ")"
	}
	if e.RetryAfter > 0 {
		text += fmt.Sprint("; try again in ", time.Duration(e.RetryAfter)*time.Second)
	}
	return text
}

// WaitMillis is rounded up, and 0 if no wait is advised.
func (e *Error) WaitMillis() int64 { return (e.wait() + time.Millisecond - 1).Milliseconds() }

func (e *Error) wait() time.Duration { return cmp.Or(e.Wait, time.Duration(e.RetryAfter)*time.Second) }

// ForbidsRetry is true where a client would retry by itself, and should fail at once instead.
func (e *Error) ForbidsRetry() bool {
	return e.wait()-e.Jitter > longestRetry || e.wait() == 0 && e.Status == http.StatusTooManyRequests
}
