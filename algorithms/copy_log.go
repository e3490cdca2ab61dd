package algorithms

import "encoding/binary"

// sliding_log.lua describes a log's encoding. A wide one adds wideLog to its number of pages.
const logHeadSize, wideLog = 12, 1 << 31

// gapGrains is how many times in a window a copy keeps for the pages that it was not sent.
const gapGrains = 64

func (g *slidingLog) decode(l *Limit, s Snapshot) (whole bool) {
	c := logCopier{limit: l, whole: true, log: slidingLog{last: instant(s.Value), entries: g.entries[:0]}}
	c.totalSize, c.wrap = 4, 1<<32
	if count(s.Value[8:logHeadSize]) >= wideLog {
		c.totalSize, c.wrap = 8, huge
	}
	if len(s.Pages) > 0 {
		c.known, c.log.entries = *g, make([]logEntry, 0, (len(s.Pages)+len(s.Value))/(8+c.totalSize)+min(len(g.entries), gapGrains))
	}
	for pages := s.Pages; len(pages) > 0; {
		size := binary.BigEndian.Uint32(pages)
		c.addPage(pages[4 : 4+size])
		pages = pages[4+size:]
	}
	c.addPage(s.Value[logHeadSize:])
	*g = c.log
	return c.whole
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
	whole      bool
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

// fillGap dates at the end of the gap what the known copy does not explain.
func (c *logCopier) fillGap(units int64, end Micros) {
	grain, all := max(1, c.limit.Window/gapGrains), units
	for i := c.known.firstAfter(c.log.newest()); i < len(c.known.entries) && c.known.entries[i].at < end && units > 0; i++ {
		entry := c.known.entries[i]
		some := min(units, entry.total-c.known.totalBefore(i))
		c.add(entry.at, some, units < all && entry.at/grain == c.log.newest()/grain)
		units -= some
	}
	c.add(end, units, false)
	guessedFarOff := units*gapGrains > c.limit.Capacity() && end-c.known.last > c.limit.Window/16
	c.whole = c.whole && !guessedFarOff
}

// add keeps the log in order and its totals in range, even if Redis's is damaged.
func (c *logCopier) add(at Micros, units int64, merge bool) {
	g := &c.log
	total := g.totalBefore(len(g.entries))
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
