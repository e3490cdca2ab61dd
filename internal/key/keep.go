package key

import (
	"fmt"
	"slices"
	"strings"
)

// MaxShown is how many characters of a client's text are kept to be shown.
const MaxShown = 512

// Names has the values of one request's names, which outlast its Reader's identities.
type Names struct{ values []value }

// Add returns name n of an identity, which is good until Reset. A value from the body is
// cut short, since it may be as long as the body, and would keep that in memory.
func (ns *Names) Add(id *Identity, n int) Name {
	first := len(ns.values)
	if id.names == 1 {
		ns.values = append(ns.values, id.values...)
	} else {
		ns.values = append(ns.values, id.pick(n)...)
	}
	for i, p := range id.template.Placeholders {
		if p.readsBody {
			ns.values[first+i].cut()
		}
	}
	return Name{id.template, id.masks, ns.values[first:]}
}

// Reset keeps only the memory.
func (ns *Names) Reset() {
	clear(ns.values)
	ns.values = ns.values[:0]
}

func (v *value) cut() {
	if len(v.text) <= MaxShown {
		v.text = strings.Clone(v.text)
	} else {
		v.text = fmt.Sprintf("%.*s", MaxShown, v.text)
	}
}

// Short returns a copy that is only good for showing, and holds on to nothing of a request.
func (n Name) Short() Name {
	n.values = slices.Clone(n.values)
	for i := range n.values {
		n.values[i].cut()
	}
	return n
}
