package buffer

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
)

var (
	errOverOuterLimit = rejection.New(http.StatusRequestEntityTooLarge, "body_too_large", "request body is larger than this server allows")
	errInterrupted    = rejection.New(http.StatusBadRequest, "unreadable_body", "request body could not be read to its end")
	errTooSlow        = rejection.New(http.StatusRequestTimeout, "body_too_slow", "request body arrived too slowly")

	errShareFull = noRoom("too many large request bodies from this address at once")
	errPoolFull  = noRoom("too many large request bodies at once")
)

// TooLarge is the error for a body of more than most bytes.
func TooLarge(most int64) error {
	return rejection.New(http.StatusRequestEntityTooLarge, "body_too_large", fmt.Sprintf("request body is larger than %d MiB", most>>20))
}

// IsTooLarge reports whether TooLarge has made an error.
func IsTooLarge(err error) bool {
	answer, ours := errors.AsType[*rejection.Error](err)
	return ours && answer != errOverOuterLimit && answer.Status == http.StatusRequestEntityTooLarge
}

func noRoom(message string) error {
	return &rejection.Error{Status: http.StatusTooManyRequests, Code: "too_many_bodies", RetryAfter: 1, Message: message}
}
