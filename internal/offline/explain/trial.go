package explain

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/decide"
	"github.com/caddysluice/caddy-sluice/internal/key"
	"github.com/caddysluice/caddy-sluice/internal/offline/sandbox"
	"github.com/caddysluice/caddy-sluice/internal/policy"
	"github.com/caddysluice/caddy-sluice/internal/rejection"
	"github.com/caddysluice/caddy-sluice/internal/terminal"
)

// A Zone is what one does to the request.
type Zone struct {
	Applies bool `json:"applies"`
	// Reason says why it does not apply, or why it has no key.
	Reason string `json:"reason,omitempty"`
	// Key is the first of Keys, which a request has several of if it can be read in several ways.
	Key  string   `json:"key,omitempty"`
	Keys []string `json:"keys,omitempty"`
	Role string   `json:"role,omitempty"`
	// Limit is the client's events, and Rule all of its limit.
	Limit     json.Number `json:"limit"`
	Rule      string      `json:"rule"`
	Algorithm string      `json:"algorithm"`
	Cost      json.Number `json:"cost,omitempty"`
	Unit      config.Unit `json:"unit,omitempty"`
	DryRun    bool        `json:"dry_run,omitempty"`
	// Refused and Delayed count requests, also in a dry run.
	Refused int `json:"refused"`
	Delayed int `json:"delayed"`

	// by is the trial that has found it to apply.
	by          *trial
	isElsewhere bool // in another site
	cost        int64
	// lacksKey is the zone's first template, if the request has no value for it.
	lacksKey string
}

func newZone(use *sandbox.Zone, reason string) *Zone {
	z := &Zone{Reason: reason, Algorithm: use.Limit.Algorithm.Name, Unit: use.Unit, DryRun: use.DryRun}
	z.setLimit(use, use.Limit)
	return z
}

func (z *Zone) setLimit(use *sandbox.Zone, limit *algorithms.Limit) {
	z.Limit, z.Rule = use.Unit.Number(limit.Events), use.Unit.FormatLimit(limit)
}

// A trial is one sending of the request. It implements sandbox.Trial.
type trial struct {
	*explanation
	answer *Answer
}

// Lacks nothing but a client's certificate. What a meter would measure is noted with its zone.
func (*trial) Lacks(in sandbox.Input) sandbox.Cause {
	if in.Kind == sandbox.TLS {
		return sandbox.NotRecorded
	}
	return sandbox.Known
}

// Value takes placeholders and identity headers as they are given.
func (t *trial) Value(placeholder string) (value string, known bool) {
	if value, isSet := t.request.set[placeholder]; isSet {
		delete(t.unread, placeholder)
		return value, true
	}
	if header, ok := strings.CutPrefix(placeholder, key.HeaderPrefix); ok {
		return strings.Join(t.request.Header[header], ","), true
	}
	if user, _, ok := t.request.BasicAuth(); ok && placeholder == sandbox.UserID && t.box.TakesAnyPassword {
		return user, true
	}
	return "", false
}

func (t *trial) TurnedAway(gate *sandbox.Gate) (status int) {
	if !gate.IsForwardAuth {
		t.note("The authentication is not run: the request is taken to pass it.")
		return 0
	}
	note := "forward_auth is not asked: the request is taken to pass it"
	if len(gate.Placeholders) > 0 {
		note += ", with " + strings.ReplaceAll(strings.Join(gate.Placeholders, ", "), key.HeaderPrefix, "") + " as -H gives them"
	}
	t.note(note + ".")
	return 0
}

func (t *trial) Answer(backend sandbox.Backend) sandbox.Answer {
	if backend != sandbox.Static {
		t.note(fmt.Sprintf("The backend is not asked: it is taken to answer %d in %v. --status and --duration change that.", t.options.Status, t.options.Duration))
	}
	return sandbox.Answer{Status: t.options.Status, Took: t.options.Duration}
}

func (t *trial) RoutedWithout(lack sandbox.Lack) {
	t.note(fmt.Sprintf("A route was chosen without %s, which is not known here.", lack.Input))
}

func (t *trial) NotJudged(use *sandbox.Zone, lack sandbox.Lack) {
	reason := fmt.Sprintf("not judged: it needs %s, which is not known here", lack.Input)
	if lack.Kind == sandbox.Placeholder {
		reason += "; give it with --set " + lack.Name + "=<value>"
	}
	t.passOver(use, reason)
}

func (t *trial) Spared(use *sandbox.Zone, reason policy.Reason) {
	t.passOver(use, [...]string{
		policy.HandlerDoesNotMatch: "the request does not match " + describe(use.Handler.MatchRaw),
		policy.AsksUsage:           "the request only asks for its usage",
		policy.Exempt:              "the request is exempt: " + describe(use.Handler.ExemptRaw),
		policy.ZoneDoesNotMatch:    "the request does not match " + describe(use.Handler.Zones[use.Name].MatchRaw),
		policy.CostsNothing:        "the request costs 0",
		policy.Unlimited:           "the client's role is unlimited",
		policy.PaidAlready:         "the request has paid it already",
	}[reason])
}

func (t *trial) passOver(use *sandbox.Zone, reason string) {
	if t.Zones[use.Name] == nil {
		t.Zones[use.Name] = newZone(use, reason)
	}
}

// applying returns the zone, and reports whether it is this trial's to describe.
func (t *trial) applying(use *sandbox.Zone) (_ *Zone, isOurs bool) {
	z := t.Zones[use.Name]
	if z == nil || !z.Applies {
		z = newZone(use, "")
		z.Applies, z.by = true, t
		t.Zones[use.Name] = z
	}
	return z, z.by == t
}

func (t *trial) Asks(claim sandbox.Claim) bool {
	use := claim.Zone
	z, isOurs := t.applying(use)
	if !isOurs {
		return true
	}
	name := terminal.Plain(claim.Name.Short().String())
	if !slices.Contains(z.Keys, name) {
		z.Keys = append(z.Keys, name)
	}
	z.Key = z.Keys[0]
	// A later handler asks only for what it costs more.
	if name == z.Key {
		z.cost += claim.Cost
	}
	z.Role, z.Cost = claim.Role, use.Unit.Number(z.cost)
	z.setLimit(use, claim.Limit)
	if !claim.Name.IsBy(use.Keys.Templates[0]) {
		z.lacksKey = key.ShortForm(use.Options.Key)
	}
	if use.Limit.Metered {
		t.note("What a meter measures is not known: a request costs no bytes, the time of --duration, and of anything else its reservation.")
	}
	return true
}

func (t *trial) Unreadable(use *sandbox.Zone, cause *rejection.Error) {
	z, _ := t.applying(use)
	z.Reason = cause.Message
	if !use.DryRun {
		t.answer.Message = cause.Message
	}
}

func (t *trial) Decided(use *sandbox.Zone, _ decide.Answer, effect decide.Effect) {
	switch z := t.Zones[use.Name]; effect {
	case decide.Refused, decide.DryRunRefused:
		z.Refused++
	case decide.Delayed, decide.DryRunDelayed:
		z.Delayed++
	}
}
