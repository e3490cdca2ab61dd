package lease

import (
	"time"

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
		s.visit(batch, true)
	}
}

func (s *Store) renew() {
	for {
		batch := s.renewals.take()
		batch = append(batch, s.schedule.due(s.table.Now())...)
		if len(batch) == 0 {
			return
		}
		s.visit(batch, false)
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
		if arrived, gone := s.visit(batch, false); arrived == 0 && gone <= len(batch)/2 {
			return
		}
	}
}

// visit syncs those of some records that are due. It returns how many have arrived, and
// how many had nothing left to send.
func (s *Store) visit(records []*record, recalled bool) (arrived, gone int) {
	var own, awaited []*flight
	for _, r := range records {
		gone++
		present := s.node.withRow(r, func(rows *table.Rows, row *table.Row) {
			if !s.takeOver(r) {
				gone--
				r.owner.sendLater(r)
				return
			}
			l := &r.lease
			if recalled && s.holds(r) {
				l.end()
				noteRecall(&row.Copy)
				keepQuiet(&row.Copy, r.limit, rows.Now)
			}
			isDue := r.syncRequested || r.needsSync() && (!s.holds(r) || r.needsRenewal(rows.Now))
			switch {
			case r.flight != nil && s.stopped.Load():
				awaited = append(awaited, r.flight)
			case r.flight != nil:
				r.syncRequested = false // it is sent again when that lands, if need be
			case isDue:
				if isIdle := rows.Now >= l.renewAt && rows.Now-l.spentAt > l.life(r.limit)/4; isIdle {
					l.end()
				}
				own = append(own, s.depart(rows, row, r, r.check.Cost))
				gone--
			}
			save(rows, row, row.Account.Used(r.limit, row.Now))
		})
		if !present {
			s.schedule.forget(r)
		}
	}
	arrived = s.fly(own)
	for _, f := range awaited {
		<-f.landed
	}
	return arrived, gone
}
