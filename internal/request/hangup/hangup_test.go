package hangup

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestRequestOutlivesItsClientUntil(t *testing.T) {
	for name, tt := range map[string]struct {
		happens func(g *Grace, exit chan struct{})
		want    time.Duration
	}{
		"the status is known": {func(g *Grace, _ chan struct{}) { g.StatusKnown() }, 3 * time.Second},
		"Caddy exits":         {func(_ *Grace, exit chan struct{}) { close(exit) }, 3 * time.Second},
		"patience ends":       {func(*Grace, chan struct{}) {}, time.Second + Patience},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			r, exit, began := httptest.NewRequestWithContext(client, http.MethodGet, "/", nil), make(chan struct{}), time.Now()
			g := Begin(r, func() func() { return func() {} }, exit)
			time.AfterFunc(3*time.Second, func() { tt.happens(g, exit) })
			<-r.Context().Done()
			if g.End(); time.Since(began) != tt.want || r.Context() != client {
				t.Errorf("%s: cancelled after %v, want %v", name, time.Since(began), tt.want)
			}
		})
	}
}
