package key

import (
	"cmp"
	"net/netip"
	"strings"

	"github.com/caddysluice/caddy-sluice/internal/request/address"
)

// A value is what a request gives for a placeholder: an address, or else text.
type value struct {
	text    string
	address netip.Addr
}

// absent stands for a value that a partial template lacks. No header can hold it,
// and folding drops it from a field.
var absent = value{text: "\x00"}

// absentText is how operators see and type it.
const absentText = "-"

// Masks are the leading bits of an address that make one client. 0 stands for the default.
type Masks struct{ IPv4, IPv6 int }

func (m Masks) bitsOf(ip netip.Addr) int {
	if ip.Is4() {
		return cmp.Or(m.IPv4, 32)
	}
	return cmp.Or(m.IPv6, 64)
}

func (m Masks) apply(ip netip.Addr) value {
	ip = address.Unwrap(ip)
	prefix, _ := ip.Prefix(m.bitsOf(ip)) // the bits were checked at load
	return value{address: prefix.Addr()}
}

// valueOf masks text if it is an address.
func (m Masks) valueOf(text string) value {
	// Most values are no address, and a failed parse allocates.
	looksLikeAddress := len(text) <= 64 && (strings.Count(text, ".") == 3 || strings.Count(text, ":") >= 2)
	if looksLikeAddress {
		if ip, err := netip.ParseAddr(text); err == nil {
			return m.apply(ip)
		}
	}
	return value{text: text}
}

func (m Masks) textOf(v value) string {
	switch {
	case v == absent:
		return absentText
	case !v.address.IsValid():
		return v.text
	case m.bitsOf(v.address) == v.address.BitLen():
		return v.address.String()
	}
	return netip.PrefixFrom(v.address, m.bitsOf(v.address)).String()
}
