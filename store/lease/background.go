package lease

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store/table"
)

const (
	// batchSize bounds how long a request can be behind syncs that nobody waits for.
	batchSize     = 64
	tickInterval  = 50 * time.Millisecond
	fleetInterval = time.Second
)

// Start begins to take and renew leases, to answer recalls, and to send what the shared
// store has missed.
func (s *Store) Start() {
	// Another node's request waits for each recall, so those wait for nothing else.
	s.repeat(s.recalls.wake, 0, s.answerRecalls)
	s.repeat(s.renewals.wake, tickInterval, s.renew)
	s.repeat(nil, tickInterval, s.sendBacklog)
	if s.options.OnFailure == Split {
		s.repeat(nil, fleetInterval, s.countFleet)
	}
}

// Flush does once what Start would keep doing, for a caller that has a clock of its own.
func (s *Store) Flush() {
	s.renew()
	s.answerRecalls()
	s.sendBacklog()
	s.countFleet()
}

func (s *Store) repeat(wake <-chan struct{}, interval time.Duration, work func()) {
	s.workers.Go(func() {
		for ticks := time.Tick(interval); ; {
			work()
			select {
			case <-wake:
			case <-ticks:
			case <-s.closing:
				return
			}
		}
	})
}

type listener struct{ *Store }

func (s listener) Recalled(lease int64) {
	if r := s.schedule.find(lease); r != nil {
		s.recalls.push(r)
	}
}

func (s listener) Disconnected() {
	s.epoch.Add(1)
	s.renewals.push(s.schedule.all()...)
}

// requestSync has a record synced in the background.
func (s *Store) requestSync(r *record) {
	if !r.syncRequested {
		r.syncRequested = true
		s.renewals.push(r)
	}
}

// sendSoon is for a record that another node may be waiting for.
func (s *Store) sendSoon(r *record) {
	if r.lease.id == 0 || s.stopped.Load() {
		s.sendLater(r)
	} else {
		s.recalls.push(r)
	}
}

func (s *Store) sendLater(r *record) {
	if !r.inBacklog.Swap(true) {
		s.node.backlog.push(r)
	}
}

func (s *Store) answerRecalls() {
	for batch := s.recalls.take(); len(batch) > 0; batch = s.recalls.take() {
		s.syncDue(batch, recall)
	}
}

func (s *Store) renew() {
	for {
		batch := s.renewals.take()
		batch = append(batch, s.schedule.due(s.table.Now())...)
		if len(batch) == 0 {
			return
		}
		s.syncDue(batch, routine)
	}
}

// sendBacklog stops at a batch that gets nowhere. That goes last, since the others may be
// for a shard that is back.
func (s *Store) sendBacklog() {
	for {
		batch := s.node.backlog.take()
		for _, r := range batch {
			r.inBacklog.Store(false)
		}
		if !s.syncDue(batch, routine) {
			return
		}
	}
}

// An occasion is why records are looked at.
type occasion uint8

const (
	routine occasion = iota
	// recall ends their leases first.
	recall
)

// syncDue syncs those of some records that are due. It reports whether that got anywhere:
// a sync has arrived, or most of them had nothing left to send.
func (s *Store) syncDue(records []*record, why occasion) (progressed bool) {
	var own, awaited []*flight
	successors := 0 // the records that a later store has to send
	for _, r := range records {
		present := s.node.withRow(r, func(rows *table.Rows, row *table.Row) {
			if !s.takeOver(r) {
				successors++
				r.owner.sendLater(r)
				return
			}
			if why == recall && s.holds(r) {
				r.lease.end()
				noteRecall(&row.Copy)
				keepQuiet(&row.Copy, r.limit, rows.Now)
			}
			switch {
			case r.flight != nil && s.stopped.Load():
				awaited = append(awaited, r.flight)
			case r.flight != nil:
				r.syncRequested = false // it is sent again when that lands, if need be
			case s.isDue(r, rows.Now):
				if r.isIdle(rows.Now) {
					r.lease.end()
				}
				own = append(own, s.depart(rows, row, r, r.check.Cost))
			}
			save(rows, row, row.Account.Used(r.limit, row.Now))
		})
		if !present {
			s.schedule.forget(r)
		}
	}
	arrived := s.fly(own)
	for _, f := range awaited {
		<-f.landed
	}
	return arrived > 0 || len(records)-len(own)-successors > len(records)/2
}

// isDue leaves alone a lease that can go on as it is.
func (s *Store) isDue(r *record, now algorithms.Micros) bool {
	return r.syncRequested || r.needsSync() && (!s.holds(r) || r.needsRenewal(now))
}
