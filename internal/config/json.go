package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
)

// jsonNames has the Caddyfile words that JSON spells differently.
var jsonNames = map[string]string{"zone": "rate_limits", "zones": "rate_limits", "events": "max_events"}

// UnmarshalJSON decodes as strictly as Caddy does, but zone by zone, so that an
// error can name its zone.
func (h *HandlerOptions) UnmarshalJSON(text []byte) error {
	type fields HandlerOptions
	given := struct {
		*fields
		Module string                     `json:"handler"`
		Zones  map[string]json.RawMessage `json:"rate_limits"`
	}{fields: (*fields)(h)}
	if err := caddy.StrictUnmarshalJSON(text, &given); err != nil {
		return explainJSON(err)
	}

	// To mholt/caddy-ratelimit, null means that the option is not in use.
	for _, option := range h.foreignOptions() {
		if string(*option.value) == "null" {
			*option.value = nil
		}
	}
	h.Zones = map[string]*Zone{}
	for _, name := range slices.Sorted(maps.Keys(given.Zones)) {
		var zone *Zone
		if err := caddy.StrictUnmarshalJSON(given.Zones[name], &zone); err != nil {
			return InZone(name, explainJSON(err))
		}
		h.Zones[name] = zone
	}
	return nil
}

// UnmarshalJSON decodes as Caddy does, with errors that an operator can act on.
func (a *AppOptions) UnmarshalJSON(text []byte) error {
	type fields AppOptions
	if err := caddy.StrictUnmarshalJSON(text, (*fields)(a)); err != nil {
		return explainJSON(err)
	}
	return nil
}

// ExplainJSONType rewords the error of encoding/json for a wrong type, which speaks of Go.
func ExplainJSONType(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[string]string{
			"int": "a whole number", "int64": "a whole number", "float64": "a number",
			"string": "a string", "bool": "true or false", "slice": "an array",
		}[wrong.Type.Kind().String()]
		err = fmt.Errorf("must be %s, not a JSON %s", cmp.Or(wanted, "an object"), wrong.Value)
		if field := strings.TrimPrefix(wrong.Field, "fields."); field != "" {
			return Within(field, err)
		}
	}
	return err
}

func explainJSON(err error) error {
	err = ExplainJSONType(err)
	// encoding/json has no type for this error.
	quoted, unknown := strings.CutPrefix(err.Error(), "json: unknown field ")
	if !unknown {
		return err
	}
	if name := jsonNames[strings.Trim(quoted, `"`)]; name != "" {
		return fmt.Errorf("unknown field %s: in JSON it is %q", quoted, name)
	}
	return fmt.Errorf("unknown field %s: check its spelling, and which object it belongs in", quoted)
}

// stringOrLiteral reads a value that may be written with or without quotes.
func stringOrLiteral(text []byte) (value string) {
	if json.Unmarshal(text, &value) != nil {
		return string(text)
	}
	return value
}
