package accesslog

import (
	"bytes"
	"math"
	"strconv"
	"time"
)

// layouts are those that Caddy's time_format has a name for. Each also takes a fraction of a second.
var layouts = []string{"02/Jan/2006:15:04:05 -0700", "2006/01/02 15:04:05", time.RFC3339, "2006-01-02T15:04:05Z0700", time.DateTime}

// A time outside these is some other number. They are less than a thousand times apart, so a number shows its unit.
var (
	earliest = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2150, 1, 1, 0, 0, 0, 0, time.UTC)
)

// A timeCache remembers the last time and its layout, which are likely the next line's too.
type timeCache struct {
	text   []byte
	time   time.Time
	layout int
}

// parse takes a time without a zone for UTC.
func (c *timeCache) parse(text []byte) (t time.Time, found bool) {
	if bytes.IndexByte(text, ':') < 0 {
		return parseEpoch(text)
	}
	if bytes.Equal(text, c.text) {
		return c.time, true
	}
	for i := range layouts {
		layout := (c.layout + i) % len(layouts)
		if t, err := time.Parse(layouts[layout], string(text)); err == nil && t.After(earliest) && t.Before(latest) {
			c.text, c.time, c.layout = append(c.text[:0], text...), t, layout
			return t, true
		}
	}
	return time.Time{}, false
}

// atEndOf passes over what collected the log may have put first. A time has one or two words.
func (c *timeCache) atEndOf(text []byte) (t time.Time, found bool) {
	before, last := cutLastWord(text)
	_, previous := cutLastWord(before)
	if t, found = c.parse(text[len(before)-len(previous):]); found {
		return t, true
	}
	return c.parse(last)
}

func parseEpoch(text []byte) (t time.Time, found bool) {
	count, _ := strconv.ParseFloat(string(text), 64)
	for _, micros := range [...]float64{count * 1e6, count * 1e3, count, count / 1e3} {
		if micros > float64(earliest.UnixMicro()) && micros < float64(latest.UnixMicro()) {
			return time.UnixMicro(int64(math.Round(micros))), true
		}
	}
	return time.Time{}, false
}
