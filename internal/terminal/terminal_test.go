package terminal

import (
	"strings"
	"testing"
	"time"
)

func TestABarShowsOnlyInALongRunAndLeavesNothing(t *testing.T) {
	var out strings.Builder
	start := time.Unix(0, 0)
	short := NewProgress(&out, 100, start)
	short.Update(start.Add(quietTime/2), 99, 1)
	if short.End(); out.Len() > 0 {
		t.Errorf("a short run has drawn %q", out.String())
	}

	long, piped := NewProgress(&out, 200, start), NewProgress(&out, 0, start)
	long.Update(start.Add(quietTime), 100, 12_000)
	long.Update(start.Add(quietTime+drawInterval/2), 110, 13_000)
	piped.Update(start.Add(quietTime), 5_000_000, 7)
	long.End()
	if want := eraseLine + "[###############               ]  50%  12,000 requests" + eraseLine + "5.0 MB  7 requests" + eraseLine; out.String() != want {
		t.Errorf("%q", out.String())
	}
}
