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

// A Settlement says what becomes of a reservation.
type Settlement struct {
	Receipt
	kept bool
}

// Keep settles the reservation at its full cost.
func (r Receipt) Keep() Settlement { return Settlement{r, true} }

// Refund settles the reservation at nothing.
func (r Receipt) Refund() Settlement { return Settlement{r, false} }

// The rest of this file is for stores, which write and read what is inside a receipt.

// Issue gives a result the ticket of its reservation.
func (r *Result) Issue(ticket algorithms.Ticket) { r.ticket = ticket }

// Date notes the node's steady time of a reservation that was made without the shared store.
func (r *Result) Date(at algorithms.Micros) { r.spentAt = at }

// SpentAt is what Date was given, or 0.
func (r Receipt) SpentAt() algorithms.Micros { return r.spentAt }

// Ticket is the one that the reservation was issued.
func (r Receipt) Ticket() algorithms.Ticket { return r.ticket }

// Outage is that of the result which the receipt is from.
func (r Receipt) Outage() error { return r.outage }

// Kept reports whether the cost stays spent.
func (s Settlement) Kept() bool { return s.kept }
