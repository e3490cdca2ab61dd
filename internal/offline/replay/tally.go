package replay

import (
	"slices"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/offline/peak"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
)

// A tally is what all uses of one zone's name have done.
type tally struct {
	*sandbox.Zone // the first use
	uses          []*sandbox.Zone

	// requests are those that it has judged. lacks counts the others.
	requests, refused, delayed, invalid int64
	lacks                               map[sandbox.Lack]int64
	// hasHadKey is set once a request has had the values of its first template.
	hasHadKey bool

	clients peak.Ledger
	// ownLimits is the group of the clients whose limit a placeholder has given.
	ownLimits *peak.Group
}

// isPaced is true where a download books its bytes turn by turn, so that no sum of them is a peak.
func (z *tally) isPaced() bool { return z.Limit.Metered && z.Limit.Algorithm.Queues }

func (z *tally) isAfterForwardAuth() bool {
	return slices.ContainsFunc(z.uses, func(use *sandbox.Zone) bool { return use.AfterForwardAuth })
}

func (z *tally) isInResponseRoute() bool {
	return slices.ContainsFunc(z.uses, func(use *sandbox.Zone) bool { return use.InResponseRoute })
}

func (z *tally) groupOf(claim *sandbox.Claim) *peak.Group {
	if claim.HasOwnLimit && z.ownLimits != nil {
		return z.ownLimits
	}
	for _, g := range z.clients.Groups {
		if !claim.HasOwnLimit && g != z.ownLimits && g.Role == claim.Role {
			return g
		}
	}
	g := &peak.Group{Role: claim.Role, Limit: claim.Limit, KeepsBurst: z.Options.Burst.IsSet()}
	if claim.Role != "" {
		for role, limit := range claim.Zone.Options.Role.Limits {
			g.KeepsBurst = g.KeepsBurst || config.RoleName(role) == claim.Role && limit.Burst.IsSet()
		}
	}
	if claim.HasOwnLimit {
		z.ownLimits = g
	}
	z.clients.Groups = append(z.clients.Groups, g)
	return g
}
