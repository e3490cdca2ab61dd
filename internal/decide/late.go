package decide

// Late decides the dry runs whose body was slow, now that the response is out. It
// returns nil if there are none. What it returns ends with o.
func (o *Outcome) Late() *Outcome {
	if o.awaitsBody {
		// Handlers return innermost first, but a zone that they share belongs to the
		// outermost, as it does when the body is prompt.
		for _, each := range o.Trail.awaitingBody {
			each.reserveLate()
		}
	}
	return o.late
}

func (o *Outcome) reserveLate() {
	if !o.awaitsBody || o.ended || !o.Admitted() {
		return
	}
	demand := o.Demand.Late()
	if demand == nil {
		return
	}
	o.awaitsBody, o.late = false, &Outcome{Demand: demand, Trail: o.Trail, Meters: o.Meters, returned: true}
	if len(demand.Checks) > 0 {
		o.late.Reservation = o.waiter.Reserve(demand.Checks)
	}
	o.Trail.add(o.late)
}

// endLate settles by the status of o, which is missing only after a panic.
func (o *Outcome) endLate() {
	if o.status != 0 {
		o.late.StatusKnown(o.status)
	}
	o.late.ended = true
	o.late.Reservation.End()
}
