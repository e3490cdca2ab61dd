package policy

import "github.com/caddysluice/caddy-sluice/internal/request"

func (p *Policy) asksUsage(r *request.Request) (bool, error) {
	if len(p.usage) == 0 {
		return false, nil
	}
	return r.Readings().Every(p.usage)
}

// addUsage gives the demand a check in each zone that the caller may know of, whatever
// requests that zone matches.
func (d *Demand) addUsage() {
	d.AsksUsage, d.Err = true, d.Request.ProveAddress()
	d.Policy.spare(d.Request, AsksUsage, d.Policy.Zones...)
	for _, zone := range d.Policy.Zones {
		if d.Err == nil && zone.ShowsUsage() {
			d.addChecks(claim{zone: zone, terms: d.termsIn(zone), cost: 1})
		}
	}
}

// ShowsUsage is false for a zone that is secret, or whose key a request for usage does not have.
func (z *Zone) ShowsUsage() bool { return !z.DryRun && !z.Options.HideHeaders && !z.Keys.ReadsBody() }
