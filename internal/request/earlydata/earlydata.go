// Package earlydata holds an HTTP/3 request that came before the end of its TLS
// handshake. Until then anyone could have forged its address, or replayed it.
package earlydata

import (
	"net/http"
	"reflect"

	"github.com/quic-go/quic-go"

	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/request/rawwriter"
)

var errTooEarly = rejection.New(http.StatusTooEarly, "too_early", "the client's address is not proven until the TLS handshake is complete")

// Await returns once r's handshake is complete, which takes one round trip, and
// tells r so. QUIC ends a connection that does not get that far within seconds.
func Await(w http.ResponseWriter, r *http.Request) error {
	if r.TLS == nil || r.TLS.HandshakeComplete {
		return nil
	}
	connection := connectionOf(w)
	if connection == nil {
		return errTooEarly
	}
	select {
	case <-connection.HandshakeComplete():
		// The state is this request's own copy, and Caddy's matchers read it too.
		r.TLS.HandshakeComplete = true
		return nil
	case <-r.Context().Done():
		return errTooEarly
	}
}

// connectionOf reads private fields: quic-go hands out a connection only through a
// hook that Caddy does not set. A test with a real client pins their names.
func connectionOf(w http.ResponseWriter) *quic.Conn {
	for v := reflect.ValueOf(rawwriter.Of(w)); v.Kind() == reflect.Pointer && v.Elem().Kind() == reflect.Struct; v = v.Elem().FieldByName("conn") {
		if v.Type() == reflect.TypeFor[*quic.Conn]() {
			return (*quic.Conn)(v.UnsafePointer())
		}
	}
	return nil
}
