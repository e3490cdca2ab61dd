package key

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/request"
	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

// NamesOf returns the names that an operator may mean by some values, one for each
// placeholder. They do not say which template they are for, so each that fits is tried.
func (s *Scheme) NamesOf(typed []string) (names []Name, err error) {
	for _, t := range s.Reachable() {
		var id Identity
		id.reset(t, s.masks)
		fits, err := id.fillTyped(typed)
		if err != nil {
			return nil, err
		}
		for n := 0; fits && n < id.Len(); n++ {
			names = append(names, id.Name(n))
		}
	}
	return names, nil
}

// fillTyped cleans what a person typed as a request's values would be cleaned.
func (id *Identity) fillTyped(typed []string) (fits bool, err error) {
	t := id.template
	switch {
	case len(t.Placeholders) == 0 && strings.Join(typed, " ") == t.Text:
		return true, nil
	case len(t.Placeholders) > 1 && len(typed) == 1:
		typed = strings.Fields(typed[0])
	}
	if len(typed) != len(t.Placeholders) {
		return false, nil
	}
	for i, p := range t.Placeholders {
		values, err := id.typedValues(p, strings.TrimSpace(typed[i]))
		if err != nil {
			return false, err
		}
		first := len(id.values)
		for _, v := range values {
			_ = id.add(first, p.mostValues, v) // a request could have no more
		}
		id.complete(first)
		if id.names > maxKeys*maxKeys {
			return false, nil
		}
	}
	return true, nil
}

// typedValues takes an address as logs show it too: as a prefix, or with its port.
func (id *Identity) typedValues(p *Placeholder, text string) (values []value, err error) {
	network, notNetwork := netip.ParsePrefix(text)
	switch {
	case id.template.Partial && text == absentText:
		return []value{absent}, nil
	case notNetwork == nil && !strings.Contains(p.Name, "/"):
		if bits := id.masks.bitsOf(network.Addr()); network.Bits() < bits {
			return nil, fmt.Errorf("%s is a range of many keys, since the zone counts each /%d by itself: give one address", text, bits)
		}
		return []value{id.masks.apply(network.Addr())}, nil
	case p.isAddress && address.Parse(text).IsValid():
		return []value{id.masks.apply(address.Parse(text))}, nil
	case p.isAddress && text != request.NoAddress:
		return nil, nil
	}
	for _, spelling := range p.typed(text) {
		values = append(values, id.masks.valueOf(p.clean(spelling)))
	}
	return values, nil
}
