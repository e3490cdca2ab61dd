package config

import (
	"fmt"
	"strconv"
	"strings"
)

// Percent is a part of a limit. In JSON it is 80 or "80%".
type Percent int

func parsePercent(text string) (Percent, error) {
	n, err := strconv.Atoi(strings.TrimSpace(strings.TrimSuffix(text, "%")))
	if err != nil || n < 1 || n > 100 {
		return 0, fmt.Errorf("%q is no percentage: write a whole one from 1%% to 100%%, such as 80%%", text)
	}
	return Percent(n), nil
}

// UnmarshalJSON implements json.Unmarshaler.
func (p *Percent) UnmarshalJSON(text []byte) (err error) {
	*p, err = parsePercent(strings.Trim(string(text), `"`))
	return Within("notify_at", err)
}
