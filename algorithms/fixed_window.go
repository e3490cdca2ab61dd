package algorithms

// fixedWindow admits Events in each window of the Unix epoch. Two windows meet
// at a boundary, so twice the limit can pass in a moment.
type fixedWindow struct {
	start Micros
	count int64
}

func (w *fixedWindow) at(l *Limit, now Micros) fixedWindow {
	if now < w.start+l.Window {
		return *w
	}
	return fixedWindow{start: l.windowStart(now)}
}

func (w *fixedWindow) look(l *Limit, now Micros, cost int64) view {
	current := w.at(l, now)
	v := view{used: current.count}
	if v.used+cost > l.Capacity() {
		v.retryAt = current.start + l.Window
	}
	return v
}

func (w *fixedWindow) charge(l *Limit, now Micros, cost int64, _ Ticket) Ticket {
	*w = w.at(l, now)
	w.count += cost
	return Ticket(w.start)
}

func (w *fixedWindow) refund(l *Limit, now Micros, cost int64, ticket Ticket) {
	if Micros(ticket) == w.start {
		w.shed(l, now, cost)
	}
}

func (w *fixedWindow) shed(_ *Limit, _ Micros, units int64) { w.count = max(0, w.count-units) }

func (w *fixedWindow) wholeAt(l *Limit) Micros {
	if w.count == 0 {
		return 0
	}
	return w.start + l.Window
}
