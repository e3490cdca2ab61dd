package e2e_test

import (
	"net/http"
	"testing"
)

// The first handler has returned, and given its memory to other requests, before these run.
func TestHandlersThatRunAfterALimitStillSeeIt(t *testing.T) {
	t.Parallel()
	s := start(t, config("store memory", `
		route {
			intercept {
				@teapot status 418
				handle_response @teapot {
					rate_limit api 5 1h
					respond "left {http.rate_limit.remaining} of {http.rate_limit.limit}"
				}
			}
			rate_limit api 5 1h
			respond 418
		}`))
	s.send(get("/")).is(http.StatusOK).says("left 4 of 5")
	s.send(get("/")).is(http.StatusOK).says("left 3 of 5")
}
