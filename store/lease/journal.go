package lease

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// maxJournal is more than two spans' worth of grains. Only a bucket that takes many
// windows to refill can reach it.
const maxJournal = 4096

// A journal is what a node has spent and the shared store has not confirmed. Its times are steady.
type journal struct {
	spends []store.Spend
	units  int64
	// sealed spends have been sent, or may have been, and so must not change.
	sealed int
	// inDoubt is the units at the front that were sent without an answer.
	inDoubt int64
	// past is a bucket that has had the spends which were pruned. The first spend is its debt.
	past *algorithms.Account
}

// add lets the last entry take a spend of the same grain, and dates both by the later.
func (j *journal) add(l *algorithms.Limit, at, skew algorithms.Micros, units int64) {
	j.units += units
	if n := len(j.spends); n > 0 {
		last := &j.spends[n-1]
		at = max(at, last.At)
		if n > j.sealed && l.SameGrain(last.At+skew, at+skew) {
			last.At, last.Units = at, last.Units+units
			return
		}
	}
	j.spends = append(j.spends, store.Spend{At: at, Units: units})
}

// remove takes back a spend, and reports false if that has been sent.
func (j *journal) remove(l *algorithms.Limit, at algorithms.Micros, units int64) bool {
	for i := j.sealed; i < len(j.spends); i++ {
		spend := &j.spends[i]
		if spend.At < at || spend.At > at+l.Grain() || spend.Units < units {
			continue
		}
		spend.Units -= units
		j.units -= units
		if spend.Units == 0 {
			j.spends = slices.Delete(j.spends, i, i+1)
		}
		return true
	}
	return false
}

// prune keeps the journal of a long outage short. What has lapsed goes, but a bucket may
// still owe for any time in the past.
func (j *journal) prune(l *algorithms.Limit, now algorithms.Micros) {
	for len(j.spends) > maxJournal || len(j.spends) > 1 && j.spends[1].At < now-2*l.Period() {
		first, next := j.spends[0], &j.spends[1]
		j.drop(1)
		if !l.Refills() {
			continue
		}
		if j.past == nil {
			j.past = new(algorithms.Account)
			j.past.Charge(l, first.At, first.Units)
		}
		j.past.Charge(l, next.At, next.Units)
		debt := j.past.Used(l, next.At)
		j.units += debt - next.Units
		next.Units = debt
	}
}

// drop forgets the first n spends, and returns their units.
func (j *journal) drop(n int) (units int64) {
	units = unitsOf(j.spends[:n])
	j.spends = j.spends[n:]
	j.sealed = max(0, j.sealed-n)
	j.units -= units
	j.inDoubt = max(0, j.inDoubt-units)
	return units
}

// seal returns the spends for the next report, on the shared store's clock.
func (j *journal) seal(skew algorithms.Micros) []store.Spend {
	spends := slices.Clone(j.spends[:min(len(j.spends), store.MaxSpends)])
	for i := range spends {
		spends[i].At += skew
	}
	j.sealed = max(j.sealed, len(spends))
	return spends
}

func unitsOf(spends []store.Spend) (units int64) {
	for _, spend := range spends {
		units += spend.Units
	}
	return units
}
