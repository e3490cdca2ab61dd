package respond

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// standing is in a zone of 100 a minute, which is whole in 29.5 s from second 1000 of the epoch.
func standing(zone string, style config.QuotaStyle, remaining int64, changes ...func(*decide.Standing)) decide.Standing {
	s := decide.Standing{
		Zone: zone, Limit: storetest.Limit(algorithms.SlidingLog, 100, time.Minute), Style: style,
		Remaining: remaining, Cost: 1, Reset: 29_500_000, From: time.Unix(1000, 0),
	}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func refused(s *decide.Standing) { s.Refused = true }
func costly(s *decide.Standing)  { s.Cost = 50 }
func slots(s *decide.Standing)   { s.Limit = storetest.Limit(algorithms.Concurrency, 8, 0) }
func bucket(s *decide.Standing) {
	s.Limit = &algorithms.Limit{Algorithm: algorithms.TokenBucket, Events: 3, Window: algorithms.Second, Burst: 100}
}

func headerText(h http.Header) string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(h)) {
		lines = append(lines, strings.Replace(name, "Ratelimit", "RL", 1)+": "+strings.Join(h[name], " & "))
	}
	return strings.Join(lines, " | ")
}

func usual(remaining string) string {
	return "RL-Limit: 100 | RL-Policy: 100;w=60 | RL-Remaining: " + remaining + " | RL-Reset: 30"
}

func TestQuotaHeaders(t *testing.T) {
	for name, tt := range map[string]struct {
		standings all
		want      string
	}{
		"standard":                 {all{standing("a", config.Standard, 7)}, usual("7")},
		"epoch":                    {all{standing("a", config.Epoch, 7)}, "RL-Limit: 100 | RL-Policy: 100;w=60 | RL-Remaining: 7 | RL-Reset: 1030"},
		"legacy":                   {all{standing("a", config.Legacy, 7)}, "X-RL-Limit: 100 | X-RL-Remaining: 7 | X-RL-Reset: 1030"},
		"slots have no window":     {all{standing("a", config.Standard, 7, slots)}, "RL-Limit: 8 | RL-Remaining: 7 | RL-Reset: 30"},
		"a bucket shows its burst": {all{standing("a", config.Standard, 7, bucket)}, "RL-Limit: 100 | RL-Policy: 100;w=34 | RL-Remaining: 7 | RL-Reset: 30"},
		"the tightest":             {all{standing("a", config.Legacy, 9), standing("b", config.Standard, 2)}, usual("2")},
		"the fewest requests left": {all{standing("a", config.Standard, 3), standing("b", config.Standard, 60, costly)}, usual("60")},
		"the one that refused":     {all{standing("a", config.Standard, 0), standing("b", config.Standard, 5, refused)}, usual("5")},
		"draft 10 lists each zone once": {
			all{standing("a", config.Draft10, 9), standing(`b "c"`, config.Standard, 7, slots), standing("a", config.Draft10, 2)},
			`RL: "a";r=2;t=30, "b%20%22c%22";r=7;t=30 | RL-Policy: "a";q=100;w=60, "b%20%22c%22";q=8;qu="concurrent-requests"`,
		},
	} {
		h := http.Header{}
		if writeQuota(h, tt.standings); headerText(h) != tt.want {
			t.Errorf("%s:\n got %s\nwant %s", name, headerText(h), tt.want)
		}
	}
}

func TestBackendsHeadersStayOnlyIfTheyAreTighter(t *testing.T) {
	for line, stays := range map[string]bool{
		"Ratelimit-Remaining: 7": true, "Ratelimit-Remaining: 8": false, "Ratelimit-Remaining: soon": false, "Ratelimit-Limit: 3": false,
		"X-Ratelimit-Remaining:  3 ": true, "X-Ratelimit-Remaining: 50": false,
		`Ratelimit: "a";r=50;t=1, "b";r=4;t=1`: true, "Ratelimit: limit=9, remaining=4, reset=1": true, `Ratelimit: "a";r=50;other=1`: false,
		"Ratelimit: api;a=0;w=30": true, "Ratelimit: api;a=50;w=3;c=1": false, `Ratelimit: "day";a=90, "hour"; a=2;pk=:YWE=:`: true,
	} {
		name, value, _ := strings.Cut(line, ": ")
		h := http.Header{name: {value}}
		want := usual("7")
		if stays {
			want = headerText(h)
		}
		if writeQuota(h, all{standing("a", config.Standard, 7)}); headerText(h) != want {
			t.Errorf("%s became %s", line, headerText(h))
		}
		if writeQuota(h, all{standing("a", config.Standard, 7, refused)}); headerText(h) != usual("7") {
			t.Errorf("in a refusal, %s became %s", line, headerText(h))
		}
	}
}

func TestAddingToOneHeaderLeavesTheOthers(t *testing.T) {
	h := http.Header{}
	writeQuota(h, all{standing("a", config.Standard, 7)})
	for _, name := range []string{limitHeader, remainingHeader, resetHeader} {
		h.Add(name, "x")
	}
	if want := "RL-Limit: 100 & x | RL-Policy: 100;w=60 | RL-Remaining: 7 & x | RL-Reset: 30 & x"; headerText(h) != want {
		t.Errorf("got %s", headerText(h))
	}
}

// all is a quota of the standings as they are.
type all []decide.Standing

func (a all) Standings() []decide.Standing { return a }

func (a all) Tightest() (decide.Standing, bool) {
	return slices.MinFunc(a, func(x, y decide.Standing) int { return decide.Tighter(&x, &y) }), true
}
