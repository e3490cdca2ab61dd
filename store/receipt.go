package store

import "github.com/caddysluice/caddy-sluice/algorithms"

// A Receipt stands for one reservation. Whoever reserved only keeps it, and hands it
// back to the same store.
type Receipt struct {
	// Check is what was reserved.
	Check
	ticket  algorithms.Ticket
	spentAt algorithms.Micros
	outage  error
}

// Receipt means nothing unless the result is Reserved.
func (r *Result) Receipt() Receipt { return Receipt{r.Check, r.ticket, r.spentAt, r.Outage} }

// A Settlement says what a reservation has turned out to cost.
type Settlement struct {
	Receipt
	Amount int64
	// Again is set if it may have arrived before. Only one that IsMetered may be sent again.
	Again bool
}

// At settles the reservation at an amount. That may be above its cost only if it is pending
// under a metered limit.
func (r Receipt) At(amount int64) Settlement { return Settlement{Receipt: r, Amount: amount} }

// Keep settles the reservation at its full cost.
func (r Receipt) Keep() Settlement { return r.At(r.Cost) }

// Refund settles the reservation at nothing.
func (r Receipt) Refund() Settlement { return r.At(0) }

// Charge spends units that nobody has reserved, now and whether or not they fit. The
// check's limit must be metered.
func (c Check) Charge(units int64) Settlement {
	c.Cost = 0
	return Receipt{Check: c}.At(units)
}

// The rest of this file is for stores, which write and read what is inside a receipt.

// SetTicket gives a result the ticket of its reservation.
func (r *Result) SetTicket(ticket algorithms.Ticket) { r.ticket = ticket }

// SetSpentAt notes the node's steady time of a reservation that was made without the shared store.
func (r *Result) SetSpentAt(at algorithms.Micros) { r.spentAt = at }

// SpentAt is what SetSpentAt was given, or 0.
func (r Receipt) SpentAt() algorithms.Micros { return r.spentAt }

// IsMetered reports whether a shared store keeps the reservation by its Request, and so can
// tell whether it has it. If not, it charges a settlement's whole amount.
func (r Receipt) IsMetered() bool {
	return r.Limit.Metered && r.Limit.Reserves == algorithms.Pending && r.Cost > 0 && r.Request != 0
}

// Ticket is what SetTicket was given.
func (r Receipt) Ticket() algorithms.Ticket { return r.ticket }

// Outage is the shared store's error, if the reservation was made in an outage.
func (r Receipt) Outage() error { return r.outage }
