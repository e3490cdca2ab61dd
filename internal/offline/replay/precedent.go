package replay

import (
	"path"
	"time"
)

// mostPrecedents caps a table whose keys are the clients' text.
const mostPrecedents = 4096

// precedents has the time and the size of the latest answer for each path, and for each directory.
// A request that a limit has refused took none of either, but would have if it had passed.
type precedents map[target]precedent

type target struct{ host, method, path string }

type precedent struct {
	took time.Duration
	size int64
}

// apply gives a refused request those of its precedent, and makes any other a precedent.
func (p precedents) apply(l *logged) {
	directory, _ := path.Split(l.url.Path)
	exact, near := target{l.Host, l.Method, l.url.Path}, target{l.Host, l.Method, directory + "*"}
	if l.RefusedBy == "" {
		if len(p) >= mostPrecedents {
			clear(p)
		}
		latest := precedent{l.took(), l.line.Size}
		p[exact], p[near] = latest, latest
		return
	}
	like, found := p[exact]
	if !found {
		like, found = p[near]
	}
	if found {
		l.line.Duration, l.line.Wait, l.line.Size = like.took, 0, like.size
	}
}
