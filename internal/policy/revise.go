package policy

import "github.com/caddysluice/caddy-sluice/algorithms"

// Revise brings a request that waits for a slot up to date with the entries, and with the
// zones of the running config. It reports whether the request has been banned meanwhile.
func (d *Demand) Revise() (banned bool) {
	ignored := len(d.Ignored)
	for i := range d.Checks {
		check, origin := &d.Checks[i], d.Origins[i]
		zone := *origin.Zone
		if zone.Limit.QueuesForSlots() {
			if uses := d.Policy.running().Uses(zone.Name); uses != nil && uses[0].Limit.QueuesForSlots() {
				zone.Budget = uses[0].Budget
			}
		} else if !zone.entries.Any() {
			continue // only a ban could change it
		}
		terms := d.Policy.entries.Apply(origin.Name.Subject(), d.termsIn(&zone))
		switch {
		case terms.Ban > 0 && !zone.DryRun:
			d.Bans, banned = append(d.Bans, Ban{origin, *check, terms.Ban}), true
		case !check.Limit.QueuesForSlots():
		case terms.Unlimited:
			check.Limit = terms.Limit.WithEvents(algorithms.MaxEvents)
		default:
			check.Limit = terms.Limit
		}
	}
	d.Ignored = d.Ignored[:ignored] // they have been noted once
	return banned || d.Policy.entries.BansAddresses() && d.isAddressBanned()
}
