package algorithms

import "encoding/binary"

// sliding_log.lua describes a log's encoding. A wide one adds wideLog to its number of pages.
const logHeadSize, wideLog = 12, 1 << 31

// gapGrains is how many times in a window a copy keeps for the pages that it was not sent.
const gapGrains = 64

func (g *slidingLog) decode(l *Limit, s Snapshot) (datesKnown bool) {
	c := logCopier{limit: l, datesKnown: true, log: slidingLog{last: instant(s.Value), entries: g.entries[:0]}}
	c.totalSize, c.wrap = 4, 1<<32
	if count(s.Value[8:logHeadSize]) >= wideLog {
		c.totalSize, c.wrap = 8, huge
	}
	if len(s.Pages) > 0 {
		c.known = *g
		sent := (len(s.Pages) + len(s.Value)) / (8 + c.totalSize)
		c.log.entries = make([]logEntry, 0, sent+min(len(g.entries), gapGrains))
	}
	for pages := s.Pages; len(pages) > 0; {
		size := binary.BigEndian.Uint32(pages)
		c.addPage(pages[4 : 4+size])
		pages = pages[4+size:]
	}
	c.addPage(s.Value[logHeadSize:])
	*g = c.log
	return c.datesKnown
}

// A logCopier builds a log from some of its pages. Their running totals tell how much
// lies between two of them, and the copy before this one may tell when that was spent.
type logCopier struct {
	limit      *Limit
	log, known slidingLog
	totalSize  int
	wrap       int64
	total      int64 // Redis's running total so far
	started    bool
	datesKnown bool
}

func (c *logCopier) addPage(page []byte) {
	size := c.totalSize
	if len(page) < 3*size+8 {
		return
	}
	shift, entries := count(page[:size]), page[2*size:]
	// advance moves the running total to a stored one, and returns the difference.
	advance := func(stored []byte) int64 {
		before := c.total
		c.total = shift + count(stored[:size])
		return (c.total - before) & (c.wrap - 1)
	}
	if gap := advance(page[size:]); c.started && gap != 0 {
		c.fillGap(gap, instant(entries))
	}
	c.started = true
	for ; len(entries) >= 8+size; entries = entries[8+size:] {
		c.add(instant(entries), advance(entries[8:]), false)
	}
}

// fillGap adds the units of the pages that were not sent. They get the known copy's times
// as far as that has them, and the rest get the end of the gap.
func (c *logCopier) fillGap(units int64, end Micros) {
	grain, all := max(1, c.limit.Window/gapGrains), units
	for i := c.known.firstAfter(c.log.newest()); i < len(c.known.entries); i++ {
		entry := c.known.entries[i]
		if entry.at >= end || units <= 0 {
			break
		}
		some := min(units, entry.total-c.known.totalBefore(i))
		sharesGrain := units < all && entry.at/grain == c.log.newest()/grain
		c.add(entry.at, some, sharesGrain)
		units -= some
	}
	c.add(end, units, false)
	guessedFarOff := units*gapGrains > c.limit.Capacity() && end-c.known.last > c.limit.Window/16
	c.datesKnown = c.datesKnown && !guessedFarOff
}

// add keeps the log in order and its totals in range, even if Redis's is damaged.
func (c *logCopier) add(at Micros, units int64, merge bool) {
	g := &c.log
	total := g.total()
	units = min(units, 4*MaxEvents-total)
	if units <= 0 {
		return
	}
	newest := g.newest()
	if len(g.entries) > 0 && (merge || at <= newest) {
		g.entries = g.entries[:len(g.entries)-1]
	}
	g.entries = append(g.entries, logEntry{at: max(at, newest, 1), total: total + units})
}
