package admin

import (
	"cmp"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// A keyReport is where one key stands. Times are seconds from now.
type keyReport struct {
	Zone       string `json:"zone"`
	Key        string `json:"key"`
	Limit      int64  `json:"limit"`
	Used       int64  `json:"used"`
	Remaining  int64  `json:"remaining"`
	Reset      int64  `json:"reset"`
	RetryAfter int64  `json:"retry_after"`
	Banned     bool   `json:"banned"`
	BanEnds    int64  `json:"ban_ends,omitempty"`
	// Hold is how long a request that passes would wait first.
	Hold   int64 `json:"hold,omitempty"`
	DryRun bool  `json:"dry_run,omitempty"`
	// RoleUnknown is set if the zone has roles and the query names none. The limit,
	// and what follows from it, is then that of a client without a role.
	RoleUnknown bool `json:"role_unknown,omitempty"`
	// Store is "memory", "redis", or "fallback" while Redis is away.
	Store string `json:"store"`
}

func (n *Node) inspect(query keyQuery) (keyReport, error) {
	c, err := n.candidatesFor(query)
	if err != nil {
		return keyReport{}, err
	}
	return n.reportOn(c), nil
}

// reset reports what the key had used, so that a mistyped value shows as 0.
func (n *Node) reset(query keyQuery) (keyReport, error) {
	c, err := n.candidatesFor(query)
	if err != nil {
		return keyReport{}, err
	}
	before := n.reportOn(c)
	for _, result := range n.Backend.Store.Reset(c.checks) {
		if err := cmp.Or(result.Err, result.Outage); err != nil {
			return keyReport{}, apiError(http.StatusServiceUnavailable,
				"could not reach Redis, so the key is reset on this node only, until Redis is back; try again then: %v", err)
		}
	}
	n.Log.Info("key reset", zap.String("zone", before.Zone), zap.Int64("used", before.Used), zap.Bool("banned", before.Banned))
	return before, nil
}

// reportOn describes the most used of the candidates.
func (n *Node) reportOn(c candidates) keyReport {
	result := slices.MaxFunc(n.Backend.Store.Peek(c.checks), func(a, b store.Result) int {
		return cmp.Or(cmp.Compare(a.Ban, b.Ban), cmp.Compare(a.Used, b.Used))
	})
	report := keyReport{
		Zone: result.Zone.Name, Key: c.names[result.Key].String(), Limit: result.Limit.Quota(), Used: result.Used,
		Reset: result.Reset.Seconds(), Banned: result.Ban > 0, BanEnds: result.Ban.Seconds(), Hold: result.Delay().Seconds(),
		Store: n.storeName(result.Zone.PerNode), RoleUnknown: c.roleUnknown, DryRun: result.Zone.DryRun,
	}
	if !report.Banned {
		report.Remaining = result.Limit.Remaining(result.Used)
	}
	if result.Verdict != algorithms.Allowed {
		report.RetryAfter = result.RetryAfter().Seconds()
	}
	if result.Outage != nil {
		report.Store = "fallback"
	}
	return report
}
