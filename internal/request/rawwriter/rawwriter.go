// Package rawwriter finds the server's own response writer under Caddy's wrappers.
package rawwriter

import "net/http"

// Of unwraps w as far as it goes.
func Of(w http.ResponseWriter) http.ResponseWriter {
	for {
		wrapper, ok := w.(interface{ Unwrap() http.ResponseWriter })
		if !ok {
			return w
		}
		w = wrapper.Unwrap()
	}
}
