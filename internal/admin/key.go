package admin

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/store"
)

// A keyReport is where one key stands. Times are seconds from now.
type keyReport struct {
	Zone       string      `json:"zone"`
	Key        string      `json:"key"`
	Limit      json.Number `json:"limit"`
	Used       json.Number `json:"used"`
	Remaining  json.Number `json:"remaining"`
	Unit       config.Unit `json:"unit,omitempty"`
	Reset      int64       `json:"reset"`
	RetryAfter int64       `json:"retry_after"`
	Banned     bool        `json:"banned"`
	BanEnds    int64       `json:"ban_ends,omitempty"`
	// Hold is how long a request that passes would wait first.
	Hold   int64 `json:"hold,omitempty"`
	DryRun bool  `json:"dry_run,omitempty"`
	// RoleUnknown is set if the zone has roles and the query names none. The limit,
	// and what follows from it, is then that of a client without a role.
	RoleUnknown bool `json:"role_unknown,omitempty"`
	// LimitUnknown is the same for a zone whose limit comes from a placeholder.
	LimitUnknown bool `json:"limit_unknown,omitempty"`
	// LastLimit is a hint for either: the limit that this node has lately applied to the key.
	LastLimit json.Number `json:"last_limit,omitempty"`
	// Entries are those that apply. The figures above follow them, unless one makes the key Unlimited.
	Entries   []entryReport `json:"entries,omitempty"`
	Unlimited bool          `json:"unlimited,omitempty"`
	// Store is "memory", "redis", or "fallback" while Redis is away.
	Store string `json:"store"`
	// Warning says why a reset may not last.
	Warning string `json:"warning,omitempty"`
}

func (n *Node) inspect(query keyQuery) (keyReport, error) {
	c, err := n.candidatesFor(query)
	if err != nil {
		return keyReport{}, err
	}
	return n.reportOn(query, c), nil
}

// reset reports what the key had used, so that a mistyped value shows as 0.
func (n *Node) reset(query keyQuery) (keyReport, error) {
	c, err := n.candidatesFor(query)
	if err != nil {
		return keyReport{}, err
	}
	before := n.reportOn(query, c)
	if err := n.resetKeys(c.checks); err != nil {
		return keyReport{}, err
	}
	n.Log.Info("key reset", zap.String("zone", before.Zone), zap.Reflect("used", before.Used), zap.Bool("banned", before.Banned))
	before.Warning = n.save(c.checks[0].Zone.PerNode)
	return before, nil
}

func (n *Node) resetKeys(checks []store.Check) error {
	for _, result := range n.Backend.Store.Reset(checks) {
		if err := cmp.Or(result.Err, result.Outage); err != nil {
			return apiError(http.StatusServiceUnavailable,
				"could not reach Redis, so the key is reset on this node only, until Redis is back; try again then: %v", err)
		}
	}
	return nil
}

// peek asks for a few keys at a time, so that no call holds up the store.
func (n *Node) peek(checks []store.Check) (results store.Results) {
	for some := range slices.Chunk(checks, 50) {
		results = append(results, n.Backend.Peek(some)...)
	}
	return results
}

func byUsage(a, b store.Result) int {
	return cmp.Or(cmp.Compare(a.Ban, b.Ban), cmp.Compare(a.Used, b.Used))
}

// addressBanOf finds the longest ban of an address in a name.
func (n *Node) addressBanOf(name key.Name) (ban *entry.Entry, left algorithms.Micros) {
	for _, address := range name.Addresses() {
		if lasts := n.Engine.Entries.BanLeft(address); lasts > left {
			ban, left = n.Engine.Entries.BanOf(address), lasts
		}
	}
	return ban, left
}

// reportOn describes the most used of the candidates.
func (n *Node) reportOn(query keyQuery, c candidates) keyReport {
	checks, terms := slices.Clone(c.checks), make([]entry.Terms, len(c.checks))
	for i, name := range c.names {
		terms[i] = n.Engine.Entries.Apply(name.Subject(), c.terms)
		checks[i].Limit = terms[i].Limit
	}
	results := n.peek(checks)
	result := slices.MaxFunc(results, byUsage)
	i := slices.IndexFunc(results, func(r store.Result) bool { return r.Key == result.Key })

	entries := n.Engine.Entries.Of(c.names[i].Subject())
	addressBan, left := n.addressBanOf(c.names[i])
	if addressBan != nil {
		entries = append(entries, addressBan)
	}
	if terms[i].Unlimited {
		result.Result = algorithms.Result{Used: result.Used, Reset: result.Reset}
	}
	if ban := max(terms[i].Ban, left); ban > 0 {
		result.Verdict = algorithms.Refused
		result.Ban, result.Wait = max(result.Ban, ban), max(result.Wait, ban)
	}

	report := n.reportOfResult(result, c.uses[0].Unit)
	report.Key, report.Unlimited, report.Entries = c.names[i].String(), terms[i].Unlimited, n.reportsOf(entries)
	setsLimit := func(e *entry.Entry) bool { return e.Kind == entry.Events || e.Kind == entry.Unlimited }
	if query.Events == nil && !slices.ContainsFunc(entries, setsLimit) {
		report.RoleUnknown = query.Role == "" && len(c.uses[0].Roles) > 0
		report.LimitUnknown = slices.ContainsFunc(c.uses, func(z *policy.Zone) bool { return z.EventsSource != nil })
	}
	if last := n.lastLimitOf(result.Check); last != nil && (report.RoleUnknown || report.LimitUnknown) {
		report.LastLimit = report.Unit.Number(last.Quota())
	}
	return report
}

func (n *Node) lastLimitOf(check store.Check) *algorithms.Limit {
	return n.Counters.Zone(check.Zone.Name).Top.LastLimit(n.Backend.Now(), check.Key)
}

func (n *Node) reportOfResult(result store.Result, unit config.Unit) keyReport {
	report := keyReport{
		Zone: result.Zone.Name, Limit: unit.Number(result.Limit.Quota()), Used: unit.Number(result.Used), Remaining: unit.Number(0), Unit: unit,
		Reset: result.Reset.Seconds(), Banned: result.Ban > 0, BanEnds: result.Ban.Seconds(), Hold: result.Delay().Seconds(),
		Store: n.storeName(result.Zone.PerNode), DryRun: result.Zone.DryRun,
	}
	if !report.Banned {
		report.Remaining = unit.Number(result.Limit.Remaining(result.Used))
	}
	if result.Verdict != algorithms.Allowed {
		report.RetryAfter = result.RetryAfter().Seconds()
	}
	if result.Outage != nil {
		report.Store = "fallback"
	}
	return report
}
