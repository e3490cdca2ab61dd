package algorithms

// leakyBucket is a queue that lets Events through in each Window, evenly
// spaced. Its length is a token bucket's debt, and a request's turn comes when
// the debt before it is paid.
type leakyBucket struct{ tokenBucket }

func (b *leakyBucket) look(l *Limit, now Micros, _ int64) view {
	s := b.at(l, now)
	v := view{used: s.used(), turnAt: s.wholeAt(l)}
	if v.turnAt-now > l.MaxWait {
		v.retryAt = v.turnAt - l.MaxWait
	}
	return v
}

// Only the last turn can be given back. Those behind any other keep their
// times, so its place would be handed out twice.
func (b *leakyBucket) refund(l *Limit, now Micros, cost int64, ticket Ticket) {
	if Micros(ticket) == b.wholeAt(l) {
		b.tokenBucket.refund(l, now, cost, ticket)
	}
}
