package algorithms

// fixedWindow admits Events in each window of the Unix epoch, or of a calendar. Two
// windows meet at a boundary, so twice the limit can pass in a moment.
//
// A window that has begun keeps its end, so a change of calendar gives no fresh quota.
type fixedWindow struct {
	start, end Micros
	count      int64
}

func (w *fixedWindow) look(l *Limit, now Micros, cost int64) (v view) {
	if now >= w.end {
		return v
	}
	v.used = w.count
	if v.used+cost > l.Capacity() {
		v.retryAt = w.end
	}
	return v
}

func (w *fixedWindow) charge(l *Limit, now Micros, cost int64, _ Ticket) Ticket {
	if now >= w.end {
		start, end := l.WindowAt(now)
		if l.Calendar != nil {
			start = max(start, w.end) // the last window's calendar may have been another
		}
		*w = fixedWindow{start: start, end: end}
	}
	w.count += cost
	return Ticket(w.start)
}

func (w *fixedWindow) refund(l *Limit, now Micros, cost int64, ticket Ticket) {
	if Micros(ticket) == w.start {
		w.shed(l, now, cost)
	}
}

// The account may have lost the window that paid, to a reset or with Redis's data.
func (w *fixedWindow) surcharge(l *Limit, now Micros, extra int64, ticket Ticket) {
	charged := *w
	if charged.charge(l, now, extra, 0) == ticket {
		*w = charged
	}
}

func (w *fixedWindow) shed(_ *Limit, _ Micros, units int64) { w.count = max(0, w.count-units) }

func (w *fixedWindow) wholeAt(*Limit) Micros {
	if w.count == 0 {
		return 0
	}
	return w.end
}
