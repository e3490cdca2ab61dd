package e2e_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
)

// A faultCase is servers that are ready to fail.
type faultCase struct {
	store string
	// begin is nil for a fault that is there before Caddy starts, and end for
	// one that passes by itself.
	begin, end func()
	// outage is set if the fault takes Redis out of use, and cause is what the log then says.
	outage bool
	cause  string
	// blip is set if it may fail a request or two, which is no outage.
	blip bool
	// inDoubt is how many requests may fail on their way, and so never be charged.
	inDoubt int64
	loses   faultLoss
}

// A faultLoss is what Redis forgets.
type faultLoss int

const (
	faultLosesNothing faultLoss = iota
	faultLosesLatestWrites
	faultLosesEverything
)

// faultCutOff is the most requests that a broken connection can take with it.
const faultCutOff = 2 * faultWorkers

// Ann spends her quota before, in and after the fault, and Bob runs out in it.
// Each must get 10, while a crowd is served and charged once.
func TestFault(t *testing.T) {
	t.Parallel()
	for name, prepare := range faultCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fault := prepare(t)
			s := start(t, config(fault.store, faultSite))
			crowd := faultStartCrowd(s)
			s.admits(faultAnn, 3, 3)
			s.admits(faultBob, 3, 3)

			if fault.begin != nil {
				await.Until(t, faultPatience, "the crowd to have leases", func() bool { return s.metric("leases") >= faultClients/2 })
				fault.begin()
			}
			fault.awaitEffect(s)
			mayLack := fault.inDoubt
			if fault.loses != faultLosesNothing {
				mayLack += crowd.admitted.Load() + faultCutOff
			}
			s.admits(faultAnn, 4, 4)
			s.admits(faultBob, 12, 7)
			crowd.goesOn()

			outages := fault.awaitRecovery(s)
			crowd.goesOn()
			forgotten := 0
			if fault.loses == faultLosesEverything {
				forgotten = 3
			}
			faultOnRedis(s, func() {
				s.admits(faultAnn, 10, 3+forgotten)
				s.admits(faultBob, 10, forgotten)
			})
			crowd.isCharged(mayLack)
			faultLogsOutages(s, outages, fault.cause)
			if failed := s.metric("store_errors_total"); (failed > 0) != fault.outage && !fault.blip {
				t.Errorf("Redis failed %v requests", failed)
			}
			if dropped := crowd.dropped.Load(); dropped > 0 {
				t.Errorf("%d requests got no answer", dropped)
			}
		})
	}
}

func (f faultCase) awaitEffect(s *site) {
	s.t.Helper()
	if f.outage {
		s.AwaitLog(faultLeftLine)
	} else if f.blip {
		// A client without a lease meets the fault, unless a ping or a renewal has already.
		s.expect(get("/crowd", from("192.0.2.9")), http.StatusOK)
	}
}

func (f faultCase) awaitRecovery(s *site) (outages int) {
	s.t.Helper()
	if f.end != nil {
		f.end()
	}
	if f.outage {
		outages = 1
	}
	ended := time.Now()
	faultAwaitLines(s, faultRecovery, faultBackLine, outages)
	s.t.Logf("in use again after %v", time.Since(ended).Round(time.Millisecond))
	if up := s.metric("store_up"); up != 1 {
		s.t.Errorf("store_up is %v", up)
	}
	return outages
}
