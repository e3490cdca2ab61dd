package decide

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/meter"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request/hangup"
	"github.com/caddysluice/caddy-sluice/store"
)

// An Outcome is what one handler made of one request. The request goes on unless it
// has an Err, a Refusal or Usage, or is Abandoned.
type Outcome struct {
	Demand *policy.Demand
	limiter.Reservation
	// Err is set if something other than a limit stops the request: a rejection, such as
	// for an unreadable key, or a matcher's error.
	Err error
	// Refusal is set if a limit stops it, or cannot be checked.
	Refusal *Refusal
	// Usage is set, by zone, if the request only asks for that.
	Usage map[string]Usage
	Trail *Trail
	// Meters is set by Forward, if the request has any. Whoever responds must end them.
	Meters *meter.Set

	waiter      *limiter.Waiter
	awaitsBody  bool     // some dry runs have been left for later
	late        *Outcome // theirs, once it is decided
	passedGates bool
	outermost   bool
	grace       *hangup.Grace
	status      int  // of the response; 0 until it is known
	returned    bool // set once the handler has returned, though an error route may follow
	answered    bool // set if it has returned no error
	ended       bool
	refusal     Refusal // what Refusal points to
}

// An Answer is one zone's, for one of the request's keys.
type Answer struct {
	*policy.Origin
	Result *store.Result
}

// A Refusal is the answer that turned a request away. If its result has an Err, no store could decide.
type Refusal struct {
	Answer
	// RetryAfter is 0 if no wait would help. Jitter is the part of it that is not needed.
	RetryAfter, Jitter algorithms.Micros
}

// Answers yields them all. Those of one zone come in a row.
func (o *Outcome) Answers(yield func(Answer) bool) {
	for i := range o.Results {
		if !yield(Answer{&o.Demand.Origins[i], &o.Results[i]}) {
			return
		}
	}
}

func (o *Outcome) answerOf(result *store.Result) Answer {
	for answer := range o.Answers {
		if answer.Result == result {
			return answer
		}
	}
	panic("the result is another outcome's")
}

// IsOutermost reports whether no handler further out has reserved for the request and
// is still running. This one then sees the response last.
func (o *Outcome) IsOutermost() bool { return o.outermost }
