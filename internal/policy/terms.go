package policy

import (
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
)

// Ignored is a placeholder's value that an option cannot use, and that counts as absent.
type Ignored struct {
	Zone          *Zone
	Option, Value string
}

// termsIn returns those that the request's authentication gives it in a zone.
func (d *Demand) termsIn(zone *Zone) entry.Terms {
	terms := entry.Terms{Limit: zone.Limit}
	if zone.RoleSource != nil {
		terms = zone.TermsFor(d.Request.Placeholder(zone.RoleSource.Name))
	}
	if zone.EventsSource != nil {
		if text := strings.TrimSpace(d.Request.Placeholder(zone.EventsSource.Name)); text != "" {
			if events, ok := zone.EventsIn(text); ok {
				terms = entry.Terms{Limit: terms.Limit.WithEvents(events)}
			} else {
				d.Ignored = append(d.Ignored, Ignored{zone, "events", text})
			}
		}
	}
	if zone.DaySource != nil {
		text := strings.TrimSpace(d.Request.Placeholder(zone.DaySource.Name))
		if day, ok := config.ParseDay(zone.Limit.Calendar.Unit, text); ok {
			limit := *terms.Limit
			limit.Calendar, terms.Limit = &zone.calendars[day], &limit
		} else if text != "" {
			d.Ignored = append(d.Ignored, Ignored{zone, "starts_on", text})
		}
	}
	return terms
}

// EventsIn reads the limit that a placeholder gives.
func (z *Zone) EventsIn(text string) (events int64, ok bool) {
	events, err := z.Unit.ParseFrom(1, config.Amount(text))
	return events, err == nil
}

func (d *Demand) applyEntries(subject entry.Subject, usual entry.Terms) entry.Terms {
	entries := d.Policy.entries
	terms := entries.Apply(subject, usual)
	if terms.HasOpenCredit && usual.Limit.Calendar != nil {
		entries.EndCredits(subject, usual.Limit.Calendar)
		return entries.Apply(subject, usual)
	}
	return terms
}

// calendarsLike returns one for each day that a window may start on.
func calendarsLike(c *algorithms.Calendar) []algorithms.Calendar {
	calendars := make([]algorithms.Calendar, 32)
	for day := range calendars {
		calendars[day].Unit, calendars[day].Location, calendars[day].StartsOn = c.Unit, c.Location, day
	}
	return calendars
}
