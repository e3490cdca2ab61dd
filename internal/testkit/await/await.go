// Package await lets tests wait for a condition instead of sleeping.
package await

import (
	"testing"
	"time"
)

const pollInterval = 20 * time.Millisecond

// Until fails the test unless ok reports true within the given time.
// what completes the sentence "waited 2s for ...".
func Until(t testing.TB, within time.Duration, what string, ok func() bool) {
	t.Helper()
	if !Poll(within, ok) {
		t.Fatalf("waited %v for %s", within, what)
	}
}

// Poll calls ok until it reports true or the time is over, and returns its
// last answer.
func Poll(within time.Duration, ok func() bool) bool {
	deadline := time.Now().Add(within)
	for !ok() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pollInterval)
	}
	return true
}
