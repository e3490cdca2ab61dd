package config

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Amount is a whole number or, in a zone with a meter, a time such as "20s", a size such
// as "10GB", or money such as 49.99.
type Amount string

// MarshalJSON implements json.Marshaler.
func (a Amount) MarshalJSON() ([]byte, error) {
	if n, err := strconv.ParseInt(string(a), 10, 64); err == nil {
		return json.Marshal(n)
	}
	return json.Marshal(string(a))
}

// UnmarshalJSON leaves it to the zone's unit to say what is wrong with a value.
func (a *Amount) UnmarshalJSON(text []byte) error {
	*a = Amount(stringOrLiteral(text))
	return nil
}

// IsSet is false of a 0, which in JSON stands for the default.
func (a Amount) IsSet() bool { return a != "" && a != "0" }

// A Unit is what a zone counts.
type Unit string

// Points are what a meter header counts, and Money is in millionths.
const (
	Requests     Unit = ""
	Points       Unit = "points"
	Milliseconds Unit = "milliseconds"
	Bytes        Unit = "bytes"
	Tokens       Unit = "tokens"
	Money        Unit = "money"
)

// IsLLM reports whether the unit is a model's tokens, or their price.
func (u Unit) IsLLM() bool { return u == Tokens || u == Money }

const millionths = 1_000_000

var (
	moneyText = regexp.MustCompile(`^\d{1,20}(\.\d{1,6}0*)?$`)
	// meteredText is what only a meter's unit could read.
	meteredText = regexp.MustCompile(`(?i)^\d+(\.\d\d|(\.\d+)? ?([kmgt]i?b|m?s))$`)
	mayBeBits   = regexp.MustCompile(`[KMGT]i?b$`)
)

// Parse takes plain digits in any unit.
func (u Unit) Parse(amount Amount) (int64, error) {
	text := strings.TrimSpace(string(amount))
	if u == Money {
		return parseMoney(text)
	}
	n, err := parseNumber[int64](text)
	switch {
	case err == nil:
	case u == Milliseconds:
		d, err := ParseDuration(text)
		return int64((time.Duration(d) + time.Millisecond - 1) / time.Millisecond), err
	case u == Bytes && mayBeBits.MatchString(text):
		return 0, fmt.Errorf("%.64q could be bits: write bytes, with a capital B", text)
	case u == Bytes:
		// The library would read 1,5GB as 15GB.
		size, err := humanize.ParseBytes(text)
		if err != nil || size > 1<<62 || strings.Contains(text, ",") {
			return 0, fmt.Errorf("%.64q is not a size: write a number and a unit, such as 500kB, 5MiB or 1.5GB", text)
		}
		return int64(size), nil
	case meteredText.MatchString(text):
		return 0, fmt.Errorf("%q is not a whole number: a size, a time or money belongs in a zone with meter bytes, meter time or a price", text)
	}
	return n, err
}

func parseMoney(text string) (int64, error) {
	if moneyText.MatchString(text) {
		x, _ := new(big.Rat).SetString(text)
		if n := x.Mul(x, big.NewRat(millionths, 1)).Num(); n.IsInt64() {
			return n.Int64(), nil
		}
	}
	return 0, fmt.Errorf("%.64q is not money: write digits with up to six decimals and no currency, such as 50 or 49.99", text)
}

// ParseFrom is Parse for an amount from least to the highest limit.
func (u Unit) ParseFrom(least int64, amount Amount) (int64, error) {
	n, err := u.Parse(amount)
	if err == nil && (n < least || n > algorithms.MaxEvents) {
		err = fmt.Errorf("must be from %s to %s, not %s", u.Format(least), u.Format(algorithms.MaxEvents), u.Format(n))
	}
	return n, err
}

// Of is for an amount that has been validated. It returns 0 for none.
func (u Unit) Of(amount Amount) int64 {
	n, _ := u.Parse(amount)
	return n
}

func (u Unit) check(option string, amount Amount, least int64) error {
	_, err := u.ParseFrom(least, amount)
	return Within(option, err)
}

// checkLimit passes over one that is not set. It wants a unit on a time, since 20 looks like seconds.
func (u Unit) checkLimit(option string, amount Amount) error {
	if !amount.IsSet() {
		return nil
	}
	if _, err := parseNumber[int64](string(amount)); err == nil && u == Milliseconds {
		return Mistake(option, "%s has no unit: write a time such as %[1]ss or %[1]sms", amount)
	}
	return u.check(option, amount, 1)
}

// Number is how JSON has some units. Only money differs from its count.
func (u Unit) Number(n int64) json.Number {
	if u != Money {
		return json.Number(strconv.FormatInt(n, 10))
	}
	decimals := fmt.Sprintf("%06d", n%millionths)
	return json.Number(fmt.Sprintf("%d.%s%s", n/millionths, decimals[:2], strings.TrimRight(decimals[2:], "0")))
}

// Format writes some units as a config would. It rounds a size.
func (u Unit) Format(n int64) string {
	switch {
	case u == Bytes && n >= 0:
		return strings.ReplaceAll(humanize.SIWithDigits(float64(n), 2, "B"), " ", "")
	case u == Milliseconds && n < int64(algorithms.MaxRefill/time.Millisecond):
		return FormatDuration(time.Duration(n)*time.Millisecond, time.Hour)
	case u == Milliseconds:
		return fmt.Sprint(n/3_600_000, "h")
	}
	return string(u.Number(n))
}

// Show is Format for what Number has made.
func (u Unit) Show(number json.Number) string { return u.Format(u.Of(Amount(number))) }

// FormatLimit writes a limit of this unit, as in "20/1m".
func (u Unit) FormatLimit(l *algorithms.Limit) string {
	events, window := u.Format(l.Events), FormatDuration(l.Window.Duration(), day)
	if u == Points || u == Tokens {
		events += " " + string(u)
	}
	switch {
	case l.Calendar != nil:
		return events + "/" + string(l.Calendar.Unit)
	case l.Window == 0:
		return events + " at once"
	case l.Burst != 0 && l.Burst != l.Events:
		return events + "/" + window + ", burst " + u.Format(l.Burst)
	}
	return events + "/" + window
}
