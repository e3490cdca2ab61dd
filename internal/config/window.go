package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no time zone database

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key"
)

// Window is a duration, or a unit of the calendar. In JSON it is "15m" or "month".
type Window struct {
	Span caddy.Duration
	Unit algorithms.CalendarUnit
}

func parseWindow(text string) (Window, error) {
	if unit := algorithms.CalendarUnit(strings.ToLower(strings.TrimSpace(text))); unit.Usual() > 0 {
		return Window{Unit: unit}, nil
	}
	span, err := ParseDuration(text)
	if err != nil {
		err = fmt.Errorf("%w; for the calendar, write day, week or month", err)
	}
	return Window{Span: span}, err
}

// MarshalJSON implements json.Marshaler.
func (w Window) MarshalJSON() ([]byte, error) {
	if w.Unit != "" {
		return json.Marshal(w.Unit)
	}
	return json.Marshal(w.Span)
}

// UnmarshalJSON implements json.Unmarshaler.
func (w *Window) UnmarshalJSON(text []byte) error {
	if named, _ := parseWindow(strings.Trim(string(text), `"`)); named.Unit != "" {
		*w = named
		return nil
	}
	if err := w.Span.UnmarshalJSON(text); err != nil {
		return Mistake("window", `%.64s is no window: write a duration such as "15m", or "day", "week" or "month"`, text)
	}
	return nil
}

// Day is a day of the month, a weekday, or a placeholder. In JSON the first may be a number.
type Day string

// UnmarshalJSON implements json.Unmarshaler.
func (d *Day) UnmarshalJSON(text []byte) error {
	*d = Day(stringOrLiteral(text))
	return nil
}

// ParseDay reads a Calendar's StartsOn.
func ParseDay(unit algorithms.CalendarUnit, text string) (day int, ok bool) {
	text = strings.TrimSpace(text)
	if unit == algorithms.Month {
		day, err := strconv.Atoi(text)
		return day, err == nil && day >= 1 && day <= 31
	}
	for day := range time.Weekday(7) {
		if name := day.String(); strings.EqualFold(text, name) || strings.EqualFold(text, name[:3]) {
			return int(day), true
		}
	}
	return 0, false
}

// DaySource is nil unless starts_on is a placeholder.
func (z *Zone) DaySource() (*key.Placeholder, error) {
	if !strings.Contains(string(z.StartsOn), "{") {
		return nil, nil
	}
	return trustedPlaceholder(string(z.StartsOn), "day", "X-Billing-Day")
}

// Calendar is nil for a window that is a duration. With a placeholder it has the default day.
func (z *Zone) Calendar() (*algorithms.Calendar, error) {
	unit := z.Window.Unit
	switch {
	case unit == "" && z.TimeZone != "":
		return nil, Within("time_zone", errNoCalendar)
	case unit == "" && z.StartsOn != "":
		return nil, Within("starts_on", errNoCalendar)
	case unit == "":
		return nil, nil
	case unit == algorithms.Day && z.StartsOn != "":
		return nil, Mistake("starts_on", "a day starts at midnight: remove it, or write week or month")
	}

	name := cmp.Or(strings.TrimSpace(z.TimeZone), "UTC")
	if strings.EqualFold(name, "UTC") {
		name = "UTC"
	}
	location, err := time.LoadLocation(name)
	// Nodes may differ in their local time.
	if err != nil || name == "Local" {
		return nil, Mistake("time_zone", "%.64q is unknown: write an IANA name with its capitals, such as America/New_York", name)
	}

	calendar := &algorithms.Calendar{Unit: unit, Location: location, StartsOn: 1} // the first, or Monday
	source, err := z.DaySource()
	if err != nil || source != nil || z.StartsOn == "" {
		return calendar, Within("starts_on", err)
	}
	var ok bool
	if calendar.StartsOn, ok = ParseDay(unit, string(z.StartsOn)); ok {
		return calendar, nil
	}
	if unit == algorithms.Week {
		return nil, Mistake("starts_on", "must be a weekday such as monday, or a placeholder, not %.64q", z.StartsOn)
	}
	return nil, Mistake("starts_on", "must be from 1 to 31, or a placeholder, not %.64q", z.StartsOn)
}

var errNoCalendar = errors.New("needs a calendar window: remove it, or make the window day, week or month")
