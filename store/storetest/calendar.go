package storetest

import (
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

const day = 24 * hour

// Calendar allows events in each day, week or month of a time zone.
func Calendar(events int64, unit algorithms.CalendarUnit, timeZone string, startsOn int) *algorithms.Limit {
	location, err := time.LoadLocation(timeZone)
	if err != nil {
		panic(err)
	}
	calendar := &algorithms.Calendar{Unit: unit, Location: location, StartsOn: startsOn}
	return &algorithms.Limit{Algorithm: algorithms.FixedWindow, Events: events, Window: unit.Usual(), Calendar: calendar}
}

// on sets the clock to a time such as "2090-01-31 00:00 -05".
func (s *story) on(text string) {
	t, err := time.Parse("2006-01-02 15:04 -07", text)
	if err != nil {
		s.Fatal(err)
	}
	s.clock.Move(algorithms.Micros(t.UnixMicro()) - s.clock.Now())
}

// lasts spends a window that starts now, and wants the next to begin just after that span.
func (s *story) lasts(l *algorithms.Limit, span time.Duration) {
	s.Helper()
	s.reserve(l, l.Events).passes().wholeIn(span)
	s.clock.Move(micros(span) - 1)
	s.reserve(l, 1).refusedFor(time.Microsecond)
	s.clock.Move(1)
}

var calendarTimelines = map[string]func(*story){
	"day 31 is the last day of a short month": func(s *story) {
		l := Calendar(5, algorithms.Month, "UTC", 31)
		s.on("2090-01-31 00:00 +00")
		for _, span := range []time.Duration{28 * day, 31 * day, 30 * day, 31 * day} {
			s.lasts(l, span)
		}
	},

	"a leap year has its day": func(s *story) {
		l := Calendar(5, algorithms.Month, "UTC", 30)
		s.on("2092-01-30 00:00 +00")
		s.lasts(l, 30*day) // to 29 February
		s.lasts(l, 30*day)
		s.on("2100-01-30 00:00 +00")
		s.lasts(l, 29*day) // 2100 is none
	},

	"a month runs into the new year": func(s *story) {
		s.on("2091-01-14 18:00 +09")
		s.reserve(Calendar(5, algorithms.Month, "Asia/Tokyo", 15), 1).passes().wholeIn(6 * hour)
	},

	"days follow daylight saving": func(s *story) {
		l := Calendar(5, algorithms.Day, "America/New_York", 0)
		s.on("2090-03-11 00:00 -05")
		s.lasts(l, day)
		s.lasts(l, 23*hour)
		s.on("2090-11-05 00:00 -04")
		s.lasts(l, 25*hour)
		s.lasts(l, day)
	},

	"a week starts on its day": func(s *story) {
		l := Calendar(5, algorithms.Week, "Europe/Berlin", int(time.Monday))
		s.on("2090-03-19 23:00 +01") // a Sunday
		s.lasts(l, hour)
		s.lasts(l, 7*day-hour)
	},

	"a billing day that moves gives no fresh quota": func(s *story) {
		first, tenth := Calendar(5, algorithms.Month, "UTC", 1), Calendar(5, algorithms.Month, "UTC", 10)
		s.on("2090-01-09 00:00 +00")
		s.reserve(first, 4).passes().wholeIn(23 * day)
		s.on("2090-01-10 00:00 +00")
		s.reserve(tenth, 1).passes().uses(5).wholeIn(22 * day)
		s.reserve(tenth, 1).refusedFor(22 * day)
		s.on("2090-02-01 00:00 +00")
		s.lasts(tenth, 9*day)
		s.lasts(tenth, 28*day)
	},

	"a refund reaches no later window of another calendar": func(s *story) {
		first, tenth := pending(Calendar(5, algorithms.Month, "UTC", 1)), pending(Calendar(5, algorithms.Month, "UTC", 10))
		s.on("2090-01-09 23:59 +00")
		slow := s.reserve(tenth, 2).passes()
		s.on("2090-01-10 00:00 +00")
		s.reserve(first, 3).passes().keep()
		slow.refund().uses(3)
	},
}
