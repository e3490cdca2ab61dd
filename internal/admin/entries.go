package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/caddyserver/caddy/v2"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/config"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/store"
)

// A changeReport is the entry that has been made or lifted.
type changeReport struct {
	entryReport
	// Store is "redis" if the change is for all nodes, and "memory" if for this one.
	Store string `json:"store"`
	// Replaced is the entry that had the same id, and Others are in force for the same client.
	Replaced *entryReport  `json:"replaced,omitempty"`
	Others   []entryReport `json:"others,omitempty"`
}

// besides returns the other entries of an entry's client.
func (n *Node) besides(e *entry.Entry) []*entry.Entry {
	var all []*entry.Entry
	if len(e.Subjects) > 0 {
		all = n.Engine.Entries.Of(e.Subjects[0])
	} else {
		all = n.Engine.Entries.OfRange(e.Range)
	}
	return slices.DeleteFunc(all, func(other *entry.Entry) bool { return other.ID == e.ID })
}

type loadReport struct {
	// IDs are in the order of the list.
	IDs     []string `json:"ids"`
	Store   string   `json:"store"`
	Warning string   `json:"warning,omitempty"`
}

func (n *Node) ban(r entryRequest) (changeReport, error) {
	r.Ban = true
	return n.putOne(r)
}

func (n *Node) override(r entryRequest) (changeReport, error) {
	if r.Ban {
		return changeReport{}, apiError(http.StatusBadRequest, "send a ban to %sban", pathPrefix)
	}
	return n.putOne(r)
}

func (n *Node) putOne(r entryRequest) (changeReport, error) {
	d, err := n.draftOf(r)
	if err != nil {
		return changeReport{}, err
	}
	_ = n.Backend.Entries.Sync() // if it fails, so does the change
	before := n.besides(d.Entry) // the draft has no id yet, so this includes the entry that it will replace
	if _, err := n.put([]draft{d}); err != nil {
		return changeReport{}, err
	}
	change := changeReport{entryReport: n.reportOf(d.Entry), Others: n.reportsOf(n.besides(d.Entry))}
	if i := slices.IndexFunc(before, func(e *entry.Entry) bool { return e.ID == d.ID }); i >= 0 {
		change.Replaced = new(n.reportOf(before[i]))
	}
	return n.changed("entry made", change, d.Reason, false), nil
}

// load checks the whole list before it changes anything.
func (n *Node) load(list []json.RawMessage) (loadReport, error) {
	if len(list) > entry.MaxEntries {
		return loadReport{}, badRequest(entry.ErrTooMany)
	}
	drafts := make([]draft, len(list))
	for i, text := range list {
		r, err := decodeStrictly[entryRequest](bytes.NewReader(text), overrideExample)
		if err == nil {
			drafts[i], err = n.draftOf(r)
		}
		if cause, ok := errors.AsType[caddy.APIError](err); ok {
			return loadReport{}, apiError(cause.HTTPStatus, "entry %d: %v; nothing was loaded", i+1, cause.Err)
		}
	}

	done, err := n.put(drafts)
	report := loadReport{IDs: make([]string, done), Store: n.storeName(false)}
	byReason := map[string]int{}
	for i, d := range drafts[:done] {
		report.IDs[i] = d.ID
		byReason[d.Reason]++
	}
	for reason, count := range byReason {
		n.Log.Info("entries loaded", zap.Int("count", count), zap.String("reason", reason))
	}
	report.Warning = n.save(false)
	return report, err
}

func (n *Node) put(drafts []draft) (done int, err error) {
	n.endCredits(drafts)
	entries := make([]*entry.Entry, len(drafts))
	for i, d := range drafts {
		entries[i] = d.Entry
	}
	done, err = n.Backend.Entries.Put(entries)
	return done, changeError(err, done)
}

// changeError says what a failure has left, after that many entries were made.
func changeError(err error, done int) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, entry.ErrTooMany):
		return apiError(http.StatusConflict, "%v: lift some first; nothing was changed", err)
	case done > 0:
		return apiError(http.StatusServiceUnavailable, "lost Redis after the first %d entries, which are in force; see list before you load the rest: %v", done, err)
	case errors.Is(err, store.ErrNotApplied):
		return apiError(http.StatusServiceUnavailable, "could not reach Redis, so nothing was changed; try again when it is back: %v", err)
	}
	return apiError(http.StatusServiceUnavailable, "Redis did not answer, so the change may not have been made; see list when it is back: %v", err)
}

type liftRequest struct {
	ID     string `json:"id"`
	Reason string `json:"reason,omitempty"`
}

func (n *Node) lift(r liftRequest) (changeReport, error) {
	if err := checkReason(r.Reason); err != nil {
		return changeReport{}, badRequest(err)
	}
	id := strings.ToLower(strings.TrimSpace(r.ID))
	if strings.HasPrefix(id, automaticPrefix) {
		return n.liftAutomatic(id, r.Reason)
	}
	e, err := n.Backend.Entries.Lift(id)
	if errors.Is(err, entry.ErrUnknown) {
		return changeReport{}, apiError(http.StatusNotFound, `no entry in force has the id %.64q: see "caddy rate-limit list"`, id)
	} else if err != nil {
		return changeReport{}, changeError(err, 0)
	}
	return n.changed("entry lifted", changeReport{entryReport: n.reportOf(e), Others: n.reportsOf(n.besides(e))}, r.Reason, false), nil
}

// changed logs a change with its own reason, and saves it.
func (n *Node) changed(message string, report changeReport, reason string, perNode bool) changeReport {
	fields := []zap.Field{zap.String("id", report.ID), zap.String("does", report.effect())}
	if report.IP != "" {
		fields = append(fields, zap.String("ip", report.IP))
	} else {
		fields = append(fields, zap.String("zone", report.Zone), zap.String("key", report.Key))
	}
	if report.Replaced != nil {
		fields = append(fields, zap.String("replaced", report.Replaced.effect()))
	}
	n.Log.Info(message, append(fields, zap.String("ends", report.end()), zap.String("reason", reason))...)
	if warning := n.save(perNode); warning != "" {
		report.Warning = warning
	}
	report.Store = n.storeName(perNode)
	return report
}

// save puts on disk what no Redis has, so that not even a crash loses it. It returns a warning if it cannot.
func (n *Node) save(perNode bool) (warning string) {
	if n.storeName(perNode) != config.Memory {
		return ""
	}
	if err := n.Engine.State.Save(); err != nil {
		return fmt.Sprint("a restart will lose this change, since it could not be saved: ", err)
	}
	return ""
}
