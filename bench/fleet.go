package main

import (
	"errors"
	"fmt"
	"sync"
)

// A fleet is the nodes of one site. Each gets its part of the connections.
type fleet []*server

func startFleet(c benchCase, s site, work string) (f fleet, err error) {
	for range c.nodes {
		node, err := startServer(c.product, s, work)
		if err != nil {
			f.stop()
			return nil, err
		}
		f = append(f, node)
	}
	return f, nil
}

func (f fleet) stop() {
	for _, node := range f {
		node.stop()
	}
}

// runSlice loads all nodes at once. Its latencies are the slowest node's.
func (f fleet) runSlice(c benchCase) (sum load, err error) {
	each, failures := make(loads, len(f)), make([]error, len(f))
	var all sync.WaitGroup
	for i, node := range f {
		keyPrefix := "key-"
		if c.sticky {
			keyPrefix = fmt.Sprint("key", i, "-")
		}
		all.Go(func() { each[i], failures[i] = node.runSlice(c, keyPrefix) })
	}
	all.Wait()
	sum = each.total()
	sum.Micros /= float64(len(f))
	for _, l := range each {
		sum.P50, sum.P99 = max(sum.P50, l.P50), max(sum.P99, l.P99)
	}
	return sum, errors.Join(failures...)
}
