package timeline_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/offline/timeline"
)

func at(second int64) time.Time { return time.Unix(second, 0) }

func TestEventsRunInOrder(t *testing.T) {
	clock := timeline.New()
	var story []string
	tell := func(what string) { story = append(story, fmt.Sprint(what, " at ", clock.Now().Unix())) }
	sleeper := func(name string, until time.Time) (wake func()) {
		clock.Go(func() {
			wake = clock.Waker()
			clock.Suspend(until)
			tell(name)
		})
		return wake
	}

	sleeper("last", at(90))
	sleeper("first", at(5))
	sleeper("second", at(5))
	clock.At(at(7), sleeper("woken early", at(50)))
	clock.At(at(8), sleeper("without a deadline", time.Time{}))
	stop := clock.At(at(9), func() { tell("stopped") })
	clock.AdvanceTo(at(5))
	tell("advanced")
	stop()
	clock.AdvanceTo(at(2))
	tell("not back")
	clock.Drain()

	want := []string{"first at 5", "second at 5", "advanced at 5", "not back at 5", "woken early at 7", "without a deadline at 8", "last at 90"}
	if !slices.Equal(story, want) {
		t.Errorf("%q", story)
	}
}

func TestATickerTicksOnlyWhileAJobWaits(t *testing.T) {
	clock, ticks := timeline.New(), 0
	defer limiter.Every(clock, time.Second, func() { ticks++ })()
	clock.Go(func() { clock.Suspend(at(10).Add(time.Millisecond)) })
	if clock.AdvanceTo(at(1e6)); ticks != 10+1 {
		t.Errorf("%d ticks", ticks)
	}
}
