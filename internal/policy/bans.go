package policy

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/request/address"
	"github.com/caddysluice/caddy-sluice/store"
)

// AddressBans is what logs and metrics call the zone of a request whose address is banned.
const AddressBans = "banned_ip"

// A Ban is one that an operator has made. No store knows of it.
type Ban struct {
	Origin
	Check store.Check
	Left  algorithms.Micros
}

// newAddressZone has a limit of nothing, which clients are not told.
func newAddressZone(index int) *Zone {
	budget := &Budget{Zone: store.Zone{Name: AddressBans}, Limit: &algorithms.Limit{Algorithm: algorithms.FixedWindow}}
	return &Zone{Budget: budget, Index: index, Options: &config.Zone{HideHeaders: true}}
}

// checkAddress reports whether the request has to go no further.
func (d *Demand) checkAddress() (stops bool) {
	d.Err = d.Request.ProveAddress()
	return d.Err != nil || d.isAddressBanned()
}

// isAddressBanned adds the ban that it finds.
func (d *Demand) isAddressBanned() bool {
	// A range may be of the IPv4 address that an IPv6 one carries, or of the carrier.
	ip, zone := d.Request.ClientIP(), d.Policy.AddressZone
	left := d.Policy.entries.BanLeft(ip)
	if carried := address.Unwrap(ip); carried != ip {
		left = max(left, d.Policy.entries.BanLeft(carried))
	}
	if left > 0 {
		d.Bans = append(d.Bans, Ban{Origin{Zone: zone}, store.Check{Zone: &zone.Zone, Limit: zone.Limit, Cost: 1}, left})
	}
	return left > 0
}

// NarrowToBan makes the longest enforced ban the only check, and returns how long it lasts,
// or 0 if there is none.
func (d *Demand) NarrowToBan() (left algorithms.Micros) {
	for _, ban := range d.Bans {
		if !ban.Zone.DryRun && ban.Left > left {
			left, d.Checks, d.Origins = ban.Left, append(d.Checks[:0], ban.Check), append(d.Origins[:0], ban.Origin)
		}
	}
	return left
}
