package meter

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/limiter"
	"github.com/caddysluice/caddy-sluice/internal/llm"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/testkit/requesttest"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
)

// An exchange is one request in one zone, in a bubble where time passes only when all wait.
// It is its own client.
type exchange struct {
	*Set
	*httptest.ResponseRecorder
	t       *testing.T
	limiter *limiter.Limiter
	check   store.Check
	// usedAtWrite is the key's usage when the client last got bytes.
	usedAtWrite int64
}

func exchangeIn(t *testing.T, zone string, cost int64, r *request.Request, test func(e *exchange)) {
	var options config.HandlerOptions
	if err := json.Unmarshal([]byte(`{"rate_limits":{"z":{"key":"static","window":"1h",`+zone+`}}}`), &options); err != nil {
		t.Fatal(err)
	}
	p, err := policy.Compile(&options)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		e := &exchange{ResponseRecorder: httptest.NewRecorder(), t: t, limiter: limiter.New(memory.New(nil), limiter.SystemClock{}, func() {})}
		e.check = store.Check{Zone: &p.Zones[0].Zone, Limit: p.Zones[0].Limit, Cost: cost}
		reservation := e.limiter.Reserve([]store.Check{e.check})
		demand := &policy.Demand{Request: r, Origins: []policy.Origin{{Zone: p.Zones[0]}}, Prompt: llm.ReadRequest("/", 1, nil)}
		r.Writer = e
		e.Set = Start(Exchange{Demand: demand, Reservation: &reservation, Client: t.Context(), Now: time.Now, HeldUntil: func() time.Time { return time.Time{} }})
		defer e.limiter.Retire()
		defer reservation.End()
		test(e)
	})
}

func (e *exchange) used() int64 { return e.limiter.Peek([]store.Check{e.check})[0].Used }

func (e *exchange) Write(p []byte) (int, error) {
	e.usedAtWrite = e.used()
	return len(p), nil
}

func (e *exchange) sends(body io.Writer, size int, wantUsed int64) {
	e.t.Helper()
	if n, err := body.Write(make([]byte, size)); n != size || err != nil || e.used() != wantUsed {
		e.t.Errorf("wrote %d of %d, %v; used %d, want %d", n, size, err, e.used(), wantUsed)
	}
}

func get(headers ...string) *request.Request { return requesttest.New("/", "", headers...) }

const bytesZone, llmZone = `"max_events":"1GB","meter":{"type":"bytes"}`, `"max_events":5000,"meter":{"type":"llm_tokens"}`

func TestAmountIsSettledBeforeTheClientHasTheLastByte(t *testing.T) {
	const answer = `{"usage":{"input_tokens":29}}`
	for _, zone := range []string{bytesZone, llmZone} {
		exchangeIn(t, zone, 100, get(), func(e *exchange) {
			e.Header().Set("Content-Length", "29")
			body := e.Answered(http.StatusOK)
			_, _ = io.WriteString(body, answer[:10])
			_, _ = io.WriteString(body, answer[10:])
			if e.End(false); e.usedAtWrite != 29 || e.used() != 29 {
				t.Errorf("%s: used %d at the last byte, and %d in the end", zone, e.usedAtWrite, e.used())
			}
		})
	}
}

func TestSlowDownloadIsChargedEachSecondOnceItHasOutgrownItsReservation(t *testing.T) {
	exchangeIn(t, bytesZone, 1000, get(), func(e *exchange) {
		body := e.Answered(http.StatusOK)
		time.Sleep(time.Second)
		e.sends(body, 600, 1000)
		e.sends(body, 600, 1200)
		e.sends(body, 600, 1200)
		time.Sleep(time.Second)
		e.sends(body, 600, 2400)
	})
}

func TestBytesOfAStatusThatDoesNotCountAreNotCharged(t *testing.T) {
	exchangeIn(t, bytesZone+`,"count_status":[200]`, 1, get(), func(e *exchange) {
		e.sends(e.Answered(http.StatusNotFound), 50_000_000, 1)
	})
}

func TestPacerGivesBackTheRestOfItsLastTurn(t *testing.T) {
	const perSecond = `"algorithm":"leaky_bucket","max_events":"3.6GB","meter":{"type":"bytes"}`
	exchangeIn(t, perSecond, 1, get(), func(e *exchange) {
		e.Header().Set("Content-Length", "1000000")
		e.sends(e.Answered(http.StatusOK), 1000, 25_001)
		if e.End(true); e.used() != 1000 {
			t.Errorf("used %d", e.used())
		}
	})
}

func TestBodyOfAGetDoesNotDelayTheClock(t *testing.T) {
	r := requesttest.New("/", "x")
	r.Method = http.MethodGet
	exchangeIn(t, `"max_events":"20s","meter":{"type":"time"}`, 1, r, func(e *exchange) {
		time.Sleep(3 * time.Second)
		_, _ = io.ReadAll(e.Demand.Request.Body)
		if e.End(false); e.used() != 3000 {
			t.Errorf("used %d", e.used())
		}
	})
}

func TestEncodingThatCannotBeReadPassesAndKeepsTheReservation(t *testing.T) {
	exchangeIn(t, llmZone, 100, get("Accept-Encoding: br", "Upgrade: h2c"), func(e *exchange) {
		if asked := e.Demand.Request.Header; asked.Get("Accept-Encoding") != "identity" || asked.Get("Upgrade") != "" {
			t.Errorf("the backend is asked with %v", asked)
		}
		e.Header().Set("Content-Encoding", "br")
		e.sends(e.Answered(http.StatusOK), 50, 100)
		if e.End(false); e.used() != 100 || e.Header().Get("Content-Encoding") != "br" {
			t.Errorf("used %d, with the headers %v", e.used(), e.Header())
		}
	})
}
