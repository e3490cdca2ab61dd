package algorithms

import (
	"sync/atomic"
	"time"
)

// A CalendarUnit is the length of a calendar window, by its word in a config.
type CalendarUnit string

// The units.
const (
	Day   CalendarUnit = "day"
	Week  CalendarUnit = "week"
	Month CalendarUnit = "month"
)

// Usual is the unit's length, for a month the longest, without daylight saving. It is 0
// for a word that is no unit.
func (u CalendarUnit) Usual() Micros {
	return map[CalendarUnit]Micros{Day: 1, Week: 7, Month: 31}[u] * 24 * 3600 * Second
}

// calendarStep divides every edge of every calendar, since all time zones are whole
// quarters of an hour from UTC.
const calendarStep = 15 * 60 * Second

// A Calendar cuts time into the days, weeks or months of one place. Lua has no twin of
// it, and is sent the edges that it needs.
type Calendar struct {
	Unit     CalendarUnit
	Location *time.Location
	// StartsOn is a day of the month from 1 to 31, or a time.Weekday.
	StartsOn int

	latest atomic.Pointer[[4]Micros]
}

func (c *Calendar) equal(other *Calendar) bool {
	return c == other || c != nil && other != nil &&
		c.Unit == other.Unit && c.StartsOn == other.StartsOn && c.Location.String() == other.Location.String()
}

// WindowAt returns the edges of the window that an instant is in.
func (c *Calendar) WindowAt(at Micros) (start, end Micros) {
	edges := c.EdgesAround(at)
	return edges[1], edges[2]
}

// EdgesAround returns the four edges of an instant's window and its two neighbours.
func (c *Calendar) EdgesAround(at Micros) [4]Micros {
	if known := c.latest.Load(); known != nil && known[1] <= at && at < known[2] {
		return *known
	}
	var edges [4]Micros
	edges[1], edges[2] = c.find(at)
	edges[0], _ = c.find(edges[1] - 1)
	_, edges[3] = c.find(edges[2])
	c.latest.Store(&edges)
	return edges
}

func (c *Calendar) find(at Micros) (start, end Micros) {
	today := time.UnixMicro(int64(at)).In(c.Location)
	start = c.edge(today, 0)
	if start > at {
		return c.edge(today, -1), start
	}
	// Where clocks go back over midnight, the date is behind the window for an hour.
	end = c.edge(today, 1)
	if end <= at {
		return end, c.edge(today, 2)
	}
	return start, end
}

// edge is the start of the window that begins in today's day, week or month, or n of those later.
func (c *Calendar) edge(today time.Time, n int) Micros {
	year, month, day := today.Date()
	switch c.Unit {
	case Day:
		day += n
	case Week:
		day += c.StartsOn - int(today.Weekday()) + 7*n
	case Month:
		month += time.Month(n)
		day = min(c.StartsOn, time.Date(year, month+1, 0, 0, 0, 0, 0, time.UTC).Day())
	}
	return c.startOf(time.Date(year, month, day, 0, 0, 0, 0, time.UTC))
}

// startOf returns a date's first instant. Where clocks change at midnight, a day has two
// midnights or none, and time.Date may pick the later one or the evening before.
func (c *Calendar) startOf(date time.Time) Micros {
	offsetAt := func(t time.Time) time.Duration {
		_, seconds := t.In(c.Location).Zone()
		return time.Duration(seconds) * time.Second
	}
	before, after := offsetAt(date.Add(-24*time.Hour)), offsetAt(date.Add(24*time.Hour))
	first := date.Add(-max(before, after))
	if first.Add(offsetAt(first)).Before(date) {
		first = date.Add(-min(before, after))
	}
	return Micros(first.UnixMicro())
}
