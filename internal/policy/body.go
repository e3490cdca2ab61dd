package policy

import "slices"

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
		d.Request.LoadBody()
	case !d.Request.LoadBodyIfPrompt():
		return true
	}
	d.addAwaitingBody(d.awaitingBody)
	d.awaitingBody = nil
	return false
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
