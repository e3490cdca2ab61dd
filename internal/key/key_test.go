package key

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/key/field"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/testkit/requesttest"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

const queryA, queryB = "{" + QueryPrefix + "a}", "{" + QueryPrefix + "b}"

var perSecond = &algorithms.Limit{Algorithm: algorithms.SlidingLog, Events: 1, Window: algorithms.Second}

func schemeOf(t *testing.T, templates ...string) *Scheme {
	t.Helper()
	s, err := NewScheme("zone", perSecond, "", templates, Masks{IPv4: 24})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func namesOf(s *Scheme, r *request.Request) (names []Name, err error) {
	id, err := (&Reader{Request: r}).Identify(s)
	for n := 0; err == nil && n < id.Len(); n++ {
		names = append(names, id.Name(n))
	}
	return names, err
}

func TestRequestIsNamedByTheFirstTemplateThatItFills(t *testing.T) {
	s := schemeOf(t, queryA+":"+queryB, "user {"+HeaderPrefix+"X-User}")
	for _, tt := range []struct {
		target, header string
		want           []string
	}{
		{"/?a=1&b=2", "X-User: ann", []string{"1:2"}},
		{"/?a=1&a=2&b=198.51.100.7", "X-Other: 1", []string{"1:198.51.100.0/24", "2:198.51.100.0/24"}},
		{"/?a=1", "X-User:  ann ", []string{"user ann"}},
		{"/?b=2", "X-User: ", []string{"192.0.2.0/24 - 2"}},
		{"/", "X-Other: 1", []string{"192.0.2.0/24"}},
	} {
		names, err := namesOf(s, requesttest.New(tt.target, "", tt.header))
		var got []string
		for _, name := range names {
			got = append(got, name.String())
			// An operator who types the values must reach the same key.
			var typed []string
			for _, v := range name.values {
				typed = append(typed, s.masks.textOf(v))
			}
			meant, _ := s.NamesOf(typed)
			if !slices.ContainsFunc(meant, func(n Name) bool { return n.Key() == name.Key() }) {
				t.Errorf("typing %q does not reach %s", typed, name)
			}
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s with %q is %q (%v), want %q", tt.target, tt.header, got, err, tt.want)
		}
	}
}

func TestNamesOfOneRequestHaveACap(t *testing.T) {
	s := schemeOf(t, queryA+queryB+"{"+QueryPrefix+"c}")
	const sixteen = "/?a=1&a=2&a=3&a=4&b=1&b=2&b=3&b=4&c=1"
	if names, err := namesOf(s, requesttest.New(sixteen, "")); len(names) != 16 {
		t.Errorf("%d names, %v", len(names), err)
	}
	if _, err := namesOf(s, requesttest.New(sixteen+"&c=2", "")); !errors.Is(err, field.ErrTooManyValues) {
		t.Errorf("32 names gave %v", err)
	}
}

func TestKeyCoversTheZoneTheAlgorithmAndTheWindowOnly(t *testing.T) {
	keyOf := func(zone string, change func(*algorithms.Limit)) [16]byte {
		limit := *perSecond
		change(&limit)
		s, _ := NewScheme(zone, &limit, "", []string{"static"}, Masks{})
		names, _ := namesOf(s, requesttest.New("/", ""))
		return names[0].Key()
	}
	plain := keyOf("zone", func(*algorithms.Limit) {})
	for change, tt := range map[string]struct {
		key  [16]byte
		same bool
	}{
		"events":    {keyOf("zone", func(l *algorithms.Limit) { l.Events++ }), true},
		"zone":      {keyOf("other", func(*algorithms.Limit) {}), false},
		"window":    {keyOf("zone", func(l *algorithms.Limit) { l.Window++ }), false},
		"algorithm": {keyOf("zone", func(l *algorithms.Limit) { l.Algorithm = algorithms.FixedWindow }), false},
	} {
		if (tt.key == plain) != tt.same {
			t.Errorf("with another %s, the key is the same: %v", change, !tt.same)
		}
	}
}

// The texts are made of the bytes that could pass for a length.
func TestNoTwoListsOfValuesShareAKey(t *testing.T) {
	texts := []string{"\x01", "\x02", "\x03"}
	for _, start := range texts {
		for _, more := range []string{"\x01", "\x02", "\x01\x01", "\x01\x02", "\x02\x01"} {
			texts = append(texts, start+more)
		}
	}
	seen := map[[16]byte][]value{}
	for _, a := range texts {
		for _, b := range texts {
			values := []value{{text: a}, {text: b}}
			key := hash(new([16]byte), values)
			if other, taken := seen[key]; taken {
				t.Fatalf("%q, %q and %q, %q", a, b, other[0].text, other[1].text)
			}
			seen[key] = values
		}
	}
}

// Two requests share a key exactly when their template and values are the same.
func FuzzTemplates(f *testing.F) {
	f.Add("", "xy", "z", "x", "yz")
	f.Add(" ", "a b", "c", "a", "b c")
	f.Add(`\{`, "::1", "", "::2", "")
	f.Add("}", "192.0.2.1", queryA, "::ffff:192.0.2.1", "\x00")
	f.Fuzz(func(t *testing.T, between, a1, b1, a2, b2 string) {
		s, err := NewScheme("zone", perSecond, "", []string{queryA + strings.ReplaceAll(between, "file.", "") + queryB, queryA}, Masks{})
		if err != nil || len(s.Templates[0].Placeholders) != 2 {
			return
		}
		ones, _ := namesOf(s, requesttest.New("/?"+url.Values{"a": {a1}, "b": {b1}}.Encode(), ""))
		others, _ := namesOf(s, requesttest.New("/?"+url.Values{"a": {a2}, "b": {b2}}.Encode(), ""))
		for _, one := range ones {
			for _, other := range others {
				if same := one.template == other.template && slices.Equal(one.values, other.values); (one.Key() == other.Key()) != same {
					t.Errorf("%q and %q", one, other)
				}
			}
		}
	})
}

// These hashes name what running deployments hold.
func TestCalendarKeysAndSubjectsOutlastAnEdit(t *testing.T) {
	nameUnder := func(l *algorithms.Limit) Name {
		scheme, err := NewScheme("api", l, "", []string{"{http.request.header.X-User}"}, Masks{})
		if err != nil {
			t.Fatal(err)
		}
		names, _ := scheme.NamesOf([]string{"ann"})
		return names[0]
	}
	for _, l := range []*algorithms.Limit{storetest.Calendar(5, algorithms.Month, "UTC", 1), storetest.Calendar(9, algorithms.Month, "Asia/Tokyo", 15)} {
		if got := fmt.Sprintf("%x", nameUnder(l).Key()); got != "4bf9463d48749c902502c2385b6da305" {
			t.Errorf("the key is %s", got)
		}
	}
	for _, algorithm := range algorithms.All {
		if got := fmt.Sprintf("%x", nameUnder(storetest.Limit(algorithm, 5, time.Hour)).Subject()); got != "1a924c126a996c17505d444d7fb596f0" {
			t.Errorf("under %s the subject is %s", algorithm.Name, got)
		}
	}
}
