package store

import (
	"sync"
	"unsafe"
)

// resultPools has, by their length, results that nobody uses. Each is kept as a pointer
// to its first element, since a slice would have to be boxed in an allocation of its own.
var resultPools [9]sync.Pool

func newResults(n int) Results {
	if n < len(resultPools) {
		if first, found := resultPools[n].Get().(*Result); found {
			return unsafe.Slice(first, n)
		}
	}
	return make(Results, n)
}

// Recycle lets a later call have the results' memory. Nothing may point into them any more.
func (rs Results) Recycle() {
	if n := len(rs); n > 0 && n < len(resultPools) {
		clear(rs)
		resultPools[n].Put(&rs[0])
	}
}
