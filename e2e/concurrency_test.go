package e2e_test

import (
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/testkit/await"
	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

func echoSockets(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // the client has gone
	for err == nil {
		var message []byte
		if _, message, err = socket.Read(r.Context()); err == nil {
			err = socket.Write(r.Context(), websocket.MessageText, message)
		}
	}
}

const socketRoutes = `rate_limit {
		zone sockets {
			key static
			events 2
			algorithm concurrency
			role {header.X-Role} {
				admin 3
			}
		}
	}
	error /error 502
	abort /panic
	respond /ok ok
	reverse_proxy {$APP} {
		stream_close_delay 1h
	}`

// dial returns nil if the socket is refused.
func (s *site) dial(role string) *websocket.Conn {
	s.t.Helper()
	socket, response, err := websocket.Dial(s.t.Context(), s.URL, &websocket.DialOptions{HTTPHeader: http.Header{"X-Role": {role}}})
	if response != nil && response.StatusCode == http.StatusTooManyRequests {
		return nil
	} else if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = socket.CloseNow() })
	if err := socket.Write(s.t.Context(), websocket.MessageText, []byte("hello")); err != nil {
		s.t.Fatal(err)
	}
	if _, message, err := socket.Read(s.t.Context()); string(message) != "hello" || response.Header.Get("RateLimit-Limit") == "" {
		s.t.Fatalf("echo %q, %v, after headers %v", message, err, response.Header)
	}
	return socket
}

func (s *site) awaitSlots(used int, within time.Duration) {
	s.t.Helper()
	await.Until(s.t, within, strconv.Itoa(used)+" slots in use", func() bool { return s.inspect("sockets").Used == used })
}

func TestSlotsComeBack(t *testing.T) {
	t.Parallel()
	onEachStore(t, func(t *testing.T, store string) {
		s := start(t, config(store, socketRoutes), startBackend(t, echoSockets))
		s.send(get("/ok")).is(200).has("RateLimit-Limit: 2", "RateLimit-Remaining: 1", "RateLimit-Policy:")
		s.expect(get("/error"), 502, 502, 502)
		for range 3 {
			if _, err := s.client.Do(s.request(t.Context(), get("POST /panic"))); err == nil {
				t.Fatal("the aborted request got an answer")
			}
		}

		first, second := s.dial(""), s.dial("")
		if first == nil || second == nil || s.dial("") != nil {
			t.Fatal("want two sockets of three")
		}
		s.Reload(config(store, socketRoutes))
		s.send(get("/ok")).is(429).has("Retry-After: 1")
		s.send(get("/ok", "X-Role: admin")).is(200)

		_ = first.CloseNow()
		s.awaitSlots(1, 10*time.Second)
		if s.dial("") == nil {
			t.Error("the closed socket's slot did not come back")
		}
	})
}

func TestSlotsAcrossNodesOutagesAndDeaths(t *testing.T) {
	t.Parallel()
	redis, app := redistest.Start(t), startBackend(t, echoSockets)
	caddyfile := config(patientStore(redis.URL()), socketRoutes)
	doomed, survivor := start(t, caddyfile, app, stillClock), start(t, caddyfile, app, stillClock)

	if doomed.dial("") == nil || survivor.dial("") == nil || survivor.dial("") != nil {
		t.Fatal("want two sockets of three")
	}
	redis.Kill()
	if survivor.dial("") != nil || survivor.dial("admin") == nil {
		t.Fatal("the outage changed the limit")
	}
	redis.Start()
	await.Until(t, 15*time.Second, "all three slots in the empty Redis", func() bool {
		doomed.advance(time.Second)
		survivor.advance(time.Second)
		state := doomed.inspect("sockets")
		return state.Store == "redis" && state.Used == 3
	})

	doomed.Kill()
	for range 2 * algorithms.SlotTime.Seconds() {
		survivor.advance(time.Second)
	}
	survivor.awaitSlots(2, 10*time.Second)
	if survivor.dial("") != nil {
		t.Error("a socket that stayed open lost its slot")
	}
}
