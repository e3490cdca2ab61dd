package entry

import (
	"bytes"
	"cmp"

	"github.com/caddysluice/caddy-sluice/algorithms"
)

// An archive has the latest version of each entry, as its JSON. Like the index, it has no
// pointer for each: with 100,000 entries as objects, the garbage collector would take a tenth of the throughput.
type archive struct {
	byID map[id]version
	// texts only grows, until most of it is garbage. What is in it never changes.
	texts   []byte
	garbage int
}

type version struct {
	at, until  algorithms.Micros
	start, end int
	lifted     bool
}

func (a *archive) text(v version) []byte { return a.texts[v.start:v.end:v.end] }

// find returns nil if there is none.
func (a *archive) find(id id) *Entry {
	if v, found := a.byID[id]; found {
		return decode(a.text(v))
	}
	return nil
}

// compare orders an entry, with its JSON, against a version of it in the same way on every node.
func (a *archive) compare(e *Entry, text []byte, v version) int {
	switch {
	case e.At != v.at:
		return cmp.Compare(e.At, v.at)
	case e.Lifted && !v.lifted:
		return 1
	case v.lifted && !e.Lifted:
		return -1
	}
	return bytes.Compare(text, a.text(v))
}

func (a *archive) add(e *Entry, text []byte) {
	a.byID[e.id()] = version{at: e.At, until: e.Until, start: len(a.texts), end: len(a.texts) + len(text), lifted: e.Lifted}
	a.texts = append(a.texts, text...)
}

func (a *archive) remove(id id) {
	a.garbage += len(a.text(a.byID[id]))
	delete(a.byID, id)
	if 2*a.garbage <= len(a.texts) {
		return
	}
	kept := make([]byte, 0, len(a.texts)-a.garbage)
	for id, v := range a.byID {
		text := a.text(v)
		v.start, v.end = len(kept), len(kept)+len(text)
		a.byID[id] = v
		kept = append(kept, text...)
	}
	a.texts, a.garbage = kept, 0
}
