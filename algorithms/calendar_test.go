package algorithms_test

import (
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// Havana, Santiago and Beirut change their clocks at midnight, and Lord Howe by half an hour.
func TestWindowsBeginWithTheirDayAndLeaveNoGap(t *testing.T) {
	for _, name := range []string{"America/Havana", "America/Santiago", "Asia/Beirut", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Kiritimati"} {
		location, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		local := func(at algorithms.Micros) time.Time { return time.UnixMicro(int64(at)).In(location) }
		for unit, windows := range map[algorithms.CalendarUnit]int{algorithms.Day: 800, algorithms.Week: 120, algorithms.Month: 30} {
			calendar := &algorithms.Calendar{Unit: unit, Location: location, StartsOn: 6}
			limit := algorithms.Limit{Calendar: calendar}
			_, edge := calendar.WindowAt(algorithms.Micros(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()))
			for range windows {
				start, end := calendar.WindowAt(edge)
				first := local(start)
				isItsDay := unit == algorithms.Day || unit == algorithms.Week && first.Weekday() == time.Saturday || unit == algorithms.Month && first.Day() == 6
				if start != edge || end <= start || !isItsDay || local(start-1).Day() == first.Day() || start%limit.Alignment() != 0 {
					t.Fatalf("%s, %s: after %v comes %v to %v", name, unit, local(edge), first, local(end))
				}
				fresh := &algorithms.Calendar{Unit: unit, Location: location, StartsOn: 6}
				if again, _ := fresh.WindowAt(end - 1); again != start {
					t.Fatalf("%s, %s: the last instant of %v is in %v", name, unit, first, local(again))
				}
				edge = end
			}
		}
	}
}
