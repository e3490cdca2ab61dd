package policy

import (
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/store"
)

// A Witness follows a policy whose requests are only tried. It may know less of them than a
// server would, and keeps those out of the zones that need more.
type Witness interface {
	// Spared is told of a zone that a request owes nothing.
	Spared(*request.Request, *Zone, Reason)
	// Knows is asked of a zone that applies, before its key is read.
	Knows(*request.Request, *Zone) bool
	// Asks is told of each check, and reports whether the store is to be asked. The origin's
	// name is good only during the call.
	Asks(*request.Request, Origin, store.Check) bool
}

// A Reason is why a request owes a zone nothing.
type Reason uint8

// The reasons are in the order in which they are looked for.
const (
	HandlerDoesNotMatch Reason = iota
	AsksUsage
	Exempt
	ZoneDoesNotMatch
	CostsNothing
	Unlimited
	PaidAlready
)

func (p *Policy) spare(r *request.Request, reason Reason, zones ...*Zone) {
	if p.Witness != nil {
		for _, zone := range zones {
			p.Witness.Spared(r, zone, reason)
		}
	}
}
