package config

import (
	"fmt"
	"strconv"
	"strings"
)

// Status is a status code, or the first digit of a class. In JSON it is 401 or "4xx".
type Status int

func parseStatus(text string) (Status, error) {
	digits, isClass := strings.CutSuffix(strings.ToLower(text), "xx")
	least, most := 100, 599
	if isClass {
		least, most = 1, 5
	}
	n, err := strconv.Atoi(digits)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is no status: write a code such as 401, or a class such as 4xx", text)
	}
	return Status(n), nil
}

// MarshalJSON implements json.Marshaler.
func (s Status) MarshalJSON() ([]byte, error) {
	if s < 100 {
		return fmt.Appendf(nil, `"%dxx"`, s), nil
	}
	return strconv.AppendInt(nil, int64(s), 10), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Status) UnmarshalJSON(text []byte) (err error) {
	*s, err = parseStatus(strings.Trim(string(text), `"`))
	return Within("count_status", err)
}
