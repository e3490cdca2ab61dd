// Package freeport hands out loopback ports for the servers that tests start.
//
// Asking the kernel for port 0 is not enough: that port is in the ephemeral
// range, so any outgoing connection may take it while its server is down.
package freeport

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"testing"
)

const (
	firstPort = 12000
	endPort   = 32768 // where Linux's ephemeral range starts; macOS's starts higher
	blockSize = 64
	blocks    = (endPort - firstPort) / blockSize
)

// A process claims a block of ports by listening on the first of them until it
// exits. Test binaries that run side by side thus never share a port, not even
// one whose server has been killed.
var claimed struct {
	sync.Mutex
	guards    []net.Listener
	next, end int
}

// Port returns a free port that this process has not been given before.
func Port() (int, error) {
	claimed.Lock()
	defer claimed.Unlock()
	for {
		if claimed.next == claimed.end {
			if err := claimBlock(); err != nil {
				return 0, err
			}
		}
		port := claimed.next
		claimed.next++
		if isFree(port) {
			return port, nil
		}
	}
}

// Addr returns "127.0.0.1:port" for a new Port.
func Addr(t testing.TB) string {
	t.Helper()
	port, err := Port()
	if err != nil {
		t.Fatal(err)
	}
	return Loopback(port)
}

// Loopback returns "127.0.0.1:port".
func Loopback(port int) string {
	return "127.0.0.1:" + strconv.Itoa(port)
}

func claimBlock() error {
	for _, block := range rand.Perm(blocks) {
		start := firstPort + block*blockSize
		if guard, err := net.Listen("tcp", Loopback(start)); err == nil {
			claimed.guards = append(claimed.guards, guard)
			claimed.next, claimed.end = start+1, start+blockSize
			return nil
		}
	}
	return errors.New("no free port on 127.0.0.1")
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", Loopback(port))
	return err == nil && listener.Close() == nil
}
