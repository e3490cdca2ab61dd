package e2e_test

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"

	"github.com/caddysluice/caddy-sluice/internal/testkit/redistest"
)

// startFarAway relays one client's UDP to server, 10 ms each way. A deaf client
// gets no answer, like one that has forged its address.
func startFarAway(t *testing.T, server string, deaf bool) string {
	front, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	back, err := net.Dial("udp", server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = front.Close(), back.Close() })

	var client atomic.Pointer[net.Addr]
	relay := func(read, write func([]byte) (int, error)) {
		for {
			packet := make([]byte, 2048)
			n, err := read(packet)
			if err != nil {
				return
			}
			time.AfterFunc(10*time.Millisecond, func() { _, _ = write(packet[:n]) })
		}
	}
	go relay(func(packet []byte) (int, error) {
		n, address, err := front.ReadFrom(packet)
		if err == nil {
			client.Store(&address)
		}
		return n, err
	}, back.Write)
	if !deaf {
		go relay(back.Read, func(packet []byte) (int, error) { return front.WriteTo(packet, *client.Load()) })
	}
	return front.LocalAddr().String()
}

func TestEarlyDataWaitsForItsHandshake(t *testing.T) {
	t.Parallel()
	certificates := redistest.StartTLS(t)
	s := start(t, `{
		grace_period 100ms
	}
	https://localhost:{$PORT} {
		tls `+certificates.LocalhostCertFile+" "+certificates.LocalhostKeyFile+`
		log
		route {
			@early tls early_data
			header @early X-Early yes
			rate_limit clients 100 1h
			rate_limit {
				exempt client_ip 10.0.0.0/8
				zone peers {
					key {remote_host}
					events 200
					window 1h
				}
			}
			respond ok
		}
	}`)
	config := &tls.Config{InsecureSkipVerify: true, ServerName: "localhost", ClientSessionCache: tls.NewLRUClientSessionCache(1)}
	visit := func(ctx context.Context, deaf bool) (*http.Response, error) {
		relay := startFarAway(t, strings.TrimPrefix(s.URL, "http://"), deaf)
		transport := &http3.Transport{TLSClientConfig: config, Dial: func(ctx context.Context, _ string, c *tls.Config, q *quic.Config) (*quic.Conn, error) {
			return quic.DialAddrEarly(ctx, relay, c, q)
		}}
		t.Cleanup(func() { _ = transport.Close() })
		r, _ := http.NewRequestWithContext(ctx, http3.MethodGet0RTT, strings.Replace(s.URL, "http://127.0.0.1", "https://localhost", 1), nil)
		return transport.RoundTrip(r)
	}

	// On a busy machine, a handshake may end before its request is looked at.
	visits := 0
	for early := false; !early; visits++ {
		response, err := visit(t.Context(), false)
		if err != nil || response.StatusCode != http.StatusOK || visits == 20 {
			t.Fatalf("visit %d: %v, %v", visits+1, response, err)
		}
		early = response.Header.Get("X-Early") != ""
	}

	forged, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := visit(forged, true); err == nil {
		t.Fatal("the deaf client got an answer")
	}
	s.AwaitLog(`"status":425`) // when QUIC gives up on the handshake
	if byClient, byPeer := s.inspect("clients", "127.0.0.1").Used, s.inspect("peers", "127.0.0.1").Used; byClient != visits || byPeer != visits {
		t.Errorf("%d and %d used after %d proven visits", byClient, byPeer, visits)
	}
}
