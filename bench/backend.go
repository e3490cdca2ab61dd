package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
)

// startBackend serves a small JSON document on loopback, for reverse_proxy.
func startBackend() *httptest.Server {
	document := `{"items":[` + strings.Repeat(`{"id":12345,"name":"an item"},`, 30) + `null]}`
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, document) // wrk counts what fails
	}))
}
