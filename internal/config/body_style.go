package config

import (
	"encoding/json"
	"errors"
	"strings"
)

// BodyStyle is the JSON in which refusals are answered. In a JSON config it is true, false or "llm".
type BodyStyle uint8

// NoJSON leaves refusals to error routes.
const (
	NoJSON BodyStyle = iota
	PlainJSON
	LLMJSON
)

const llmStyle = "llm"

func (s *BodyStyle) parse(l *line) error {
	switch {
	case len(l.args)+len(l.block) == 0:
		*s = PlainJSON
	case len(l.args) == 1 && len(l.block) == 0 && strings.EqualFold(l.args[0], llmStyle):
		*s = LLMJSON
	default:
		return errors.New(`write it alone to turn it on, or "json_body llm" for the SDKs of OpenAI and Anthropic`)
	}
	return nil
}

// MarshalJSON implements json.Marshaler.
func (s BodyStyle) MarshalJSON() ([]byte, error) {
	if s == LLMJSON {
		return json.Marshal(llmStyle)
	}
	return json.Marshal(s == PlainJSON)
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *BodyStyle) UnmarshalJSON(text []byte) error {
	switch strings.ToLower(string(text)) {
	case "null", "false":
		*s = NoJSON
	case "true":
		*s = PlainJSON
	case `"` + llmStyle + `"`:
		*s = LLMJSON
	default:
		return Mistake("json_body", `must be true, false or "llm"`)
	}
	return nil
}
