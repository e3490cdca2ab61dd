// Package address reads IP addresses, and says whose they are.
package address

import (
	"net/netip"
	"strings"
)

// Parse returns an invalid address for anything but an IP, with or without a port.
func Parse(text string) netip.Addr {
	if strings.Count(text, ":") == 1 || strings.Contains(text, "]:") {
		withPort, _ := netip.ParseAddrPort(text)
		return withPort.Addr().Unmap().WithZone("")
	}
	address, _ := netip.ParseAddr(strings.Trim(text, "[]"))
	return address.Unmap().WithZone("")
}

// Subscriber returns one address for all those that a customer of an ISP has. That is
// usually a whole IPv6 /56.
func Subscriber(address netip.Addr) netip.Addr {
	address = Unwrap(address)
	if address.Is6() {
		prefix, _ := address.Prefix(56)
		return prefix.Addr()
	}
	return address
}

// Unwrap returns the IPv4 address that an IPv6 one carries, or else the address.
// All clients of one translator would otherwise share its /64.
func Unwrap(address netip.Addr) netip.Addr {
	address = address.Unmap().WithZone("")
	if !address.Is6() {
		return address
	}
	switch b := address.As16(); {
	case nat64.Contains(address) || translated.Contains(address):
		return netip.AddrFrom4([4]byte(b[12:]))
	case localNAT64.Contains(address):
		return fromLocalNAT64(b)
	case sixToFour.Contains(address):
		return netip.AddrFrom4([4]byte(b[2:6]))
	case teredo.Contains(address):
		return netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	}
	return address
}

var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	translated = netip.MustParsePrefix("::ffff:0:0:0/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")
)

// A network's own prefix has 48, 56, 64 or 96 bits (RFC 6052). The address follows
// it, skipping byte 8, and zeros fill the rest.
func fromLocalNAT64(b [16]byte) netip.Addr {
	switch {
	case b[13]|b[14]|b[15] != 0:
		return netip.AddrFrom4([4]byte(b[12:]))
	case b[12] != 0:
		return netip.AddrFrom4([4]byte(b[9:13]))
	case b[11] != 0:
		return netip.AddrFrom4([4]byte{b[7], b[9], b[10], b[11]})
	}
	return netip.AddrFrom4([4]byte{b[6], b[7], b[9], b[10]})
}
