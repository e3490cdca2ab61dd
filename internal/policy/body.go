package policy

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/llm"
	"github.com/caddysluice/caddy-sluice/internal/request/buffer"
)

// EnforcesBody reports whether an enforced zone is waiting for the body.
func (d *Demand) EnforcesBody() bool {
	return slices.ContainsFunc(d.awaitingBody, func(c claim) bool { return !c.zone.DryRun })
}

// ReadBody adds the checks of the zones that need the body. A dry run must not hold up
// a request, so if only dry runs need a body that is slow, it leaves them for Late.
func (d *Demand) ReadBody() (left bool) {
	switch {
	case len(d.awaitingBody) == 0:
		return false
	case d.EnforcesBody():
		d.Request.LoadBody(d.largestBody())
	case !d.Request.LoadBodyIfPrompt():
		return d.skipPrompt()
	}
	d.addAwaitingBody(d.awaitingBody)
	d.awaitingBody = nil
	return false
}

func (d *Demand) largestBody() int64 {
	if slices.ContainsFunc(d.awaitingBody, func(c claim) bool { return !c.zone.DryRun && c.zone.Unit.IsLLM() }) {
		return llm.MaxBody
	}
	return buffer.MaxSize
}

// skipPrompt adds the dry runs that wanted the body only for their reservation. It reports
// whether any are left.
func (d *Demand) skipPrompt() (left bool) {
	claims := d.awaitingBody
	d.skipsPrompt, d.awaitingBody = true, nil
	for _, c := range claims {
		d.addChecks(c)
	}
	return len(d.awaitingBody) > 0
}

// AwaitingBody yields the zones that ReadBody has left.
func (d *Demand) AwaitingBody(yield func(*Zone) bool) {
	for _, c := range d.awaitingBody {
		if !yield(c.zone) {
			return
		}
	}
}

// Late returns the demand of the zones that ReadBody has left, once the body has
// passed. It returns nil if the body never ended.
func (d *Demand) Late() *Demand {
	if !d.Request.LoadBodyIfWhole() {
		return nil
	}
	late := newDemand(d.Policy, d.Request, d.payments)
	late.addAwaitingBody(d.awaitingBody)
	return late
}

// addAwaitingBody keeps nothing of the body afterwards, since the response may take long.
func (d *Demand) addAwaitingBody(claims []claim) {
	for _, c := range claims {
		d.addChecks(c)
	}
	d.reader.Forget()
	d.Request.UnloadBody()
}
