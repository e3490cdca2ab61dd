package replay

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"

	"github.com/caddysluice/caddy-sluice/internal/offline/accesslog"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
)

// A logConfig is what a config says of how its logs are written. It does not say which of them
// is being replayed, so all count.
type logConfig struct {
	wanted accesslog.Wanted
	// replacements are what filters put in the place of an input. One that is deleted has "".
	replacements map[sandbox.Input][]string
	notes        []string
}

// An encoder has the JSON of any of Caddy's.
type encoder struct {
	Format         string          `json:"format"`
	DurationFormat string          `json:"duration_format"`
	TimeKey        string          `json:"time_key"`
	Fields         json.RawMessage `json:"fields"`
	Wrap           *encoder        `json:"wrap"`
}

type filter struct {
	Filter, Value string
	Actions       []struct{ Type, Parameter, Value string }
}

func readLogConfig(box *sandbox.Sandbox) *logConfig {
	c := &logConfig{replacements: map[sandbox.Input][]string{}}
	for _, in := range box.Reads {
		switch {
		case in.Name == sandbox.AnyHeader:
			c.wanted.AllHeaders = true
		case in.Kind == sandbox.Header:
			c.wanted.Headers = append(c.wanted.Headers, in.Name)
			c.wanted.Fields = append(c.wanted.Fields, in.Name)
		case in.Kind == sandbox.ResponseHeader:
			c.wanted.ResponseHeaders = append(c.wanted.ResponseHeaders, in.Name)
		}
	}
	for _, names := range box.LogFields {
		c.wanted.Fields = append(c.wanted.Fields, names...)
	}
	if box.Logging != nil {
		for _, name := range slices.Sorted(maps.Keys(box.Logging.Logs)) {
			c.readLog(box.Logging.Logs[name])
		}
	}
	return c
}

func (c *logConfig) readLog(log *caddy.CustomLog) {
	if log == nil {
		return
	}
	var outermost *encoder
	_ = json.Unmarshal(log.EncoderRaw, &outermost) // a log may have none
	for e := outermost; e != nil; e = e.Wrap {
		c.readEncoder(e)
	}
	if log.Sampling != nil {
		c.note("The config samples a log. If it is this one, bursts are missing from it, and peaks are too low.")
	}
}

func (c *logConfig) note(text string) {
	if !slices.Contains(c.notes, text) {
		c.notes = append(c.notes, text)
	}
}

func (c *logConfig) readEncoder(e *encoder) {
	c.wanted.TimeKey = cmp.Or(e.TimeKey, c.wanted.TimeKey)
	if strings.HasPrefix(e.DurationFormat, "m") {
		c.wanted.DurationUnit = time.Millisecond
	} else if strings.HasPrefix(e.DurationFormat, "n") {
		c.wanted.DurationUnit = time.Nanosecond
	}
	var filters map[string]filter
	if e.Format == "filter" && json.Unmarshal(e.Fields, &filters) == nil {
		for _, field := range slices.Sorted(maps.Keys(filters)) {
			c.readFilter(field, filters[field])
		}
	}
}

// readFilter passes over a hash, which keeps clients apart.
func (c *logConfig) readFilter(field string, f filter) {
	replace := func(kind sandbox.Kind, name, value string) {
		in := sandbox.Input{Kind: kind, Name: name}
		c.replacements[in] = append(c.replacements[in], value)
	}
	header, isHeader := strings.CutPrefix(field, "request>headers>")
	header = http.CanonicalHeaderKey(header)
	switch {
	case f.Filter == "hash":
	case f.Filter == "query":
		for _, action := range f.Actions {
			if action.Type != "hash" {
				replace(sandbox.Query, action.Parameter, action.Value)
			}
		}
	case isHeader && slices.Contains([]string{"delete", "rename", "replace"}, f.Filter):
		replace(sandbox.Header, header, f.Value)
	case isHeader && slices.Contains(c.wanted.Headers, header), slices.Contains([]string{"request>remote_ip", "request>client_ip", "request>uri", "user_id"}, field):
		c.note(fmt.Sprintf("A log filter changes %s. Clients that it makes alike count as one.", field))
	}
}

// whyAltered takes the value that a line has for a header or a parameter, or "".
func (c *logConfig) whyAltered(in sandbox.Input, value string) sandbox.Cause {
	switch {
	case value != "" && in.OnlyPresence:
	case value == redacted:
		return sandbox.Redacted
	case len(c.replacements) > 0 && slices.Contains(c.replacements[sandbox.Input{Kind: in.Kind, Name: in.Name}], value):
		return sandbox.Filtered
	}
	return sandbox.Known
}
