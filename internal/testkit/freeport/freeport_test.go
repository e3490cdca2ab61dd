package freeport

import "testing"

func TestPortsAreNeverRepeatedOrEphemeral(t *testing.T) {
	seen := map[int]bool{}
	for range 3 * blockSize {
		port, err := Port()
		if err != nil {
			t.Fatal(err)
		}
		if seen[port] || port >= endPort || !isFree(port) {
			t.Fatalf("port %d is repeated, ephemeral or in use", port)
		}
		seen[port] = true
	}
}
