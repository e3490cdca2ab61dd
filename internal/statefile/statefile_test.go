package statefile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/internal/statefile"
	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/memory"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

// A machine is a data directory and a clock, which outlast its processes.
type machine struct {
	testing.TB
	dir   string
	clock *storetest.Clock
}

func newMachine(t testing.TB) machine {
	return machine{t, filepath.Join(t.TempDir(), "rate_limit"), new(storetest.Clock)}
}

type process struct {
	machine
	*statefile.File
	store   *memory.Store
	entries *entry.List
	logs    *observer.ObservedLogs
}

func serving(address string, zones ...string) statefile.Owner {
	return statefile.Owner{Host: "host", Addresses: []string{address}, Zones: zones}
}

func (m machine) start(owner statefile.Owner) process {
	core, logs := observer.New(zap.WarnLevel)
	p := process{machine: m, store: memory.New(m.clock.Now), entries: entry.NewList(m.clock.Now, func() {}), logs: logs}
	p.File = statefile.New(p.store.Table, p.entries, func() *zap.Logger { return zap.New(core) })
	p.Open(m.dir, owner)
	p.store.MakeDurable(storetest.Zone.Name)
	m.Cleanup(p.Close)
	return p
}

func (p process) save() {
	p.Helper()
	if err := p.Save(); err != nil {
		p.Fatal(err)
	}
}

func (p process) exit() {
	p.Helper()
	p.save()
	p.Close()
}

var quota = storetest.Limit(algorithms.FixedWindow, 100, 24*time.Hour)

func (p process) spends(units int64) process {
	p.store.Reserve([]store.Check{storetest.Check("ann", quota, units)})
	return p
}

func (p process) hasUsed(want int64) process {
	p.Helper()
	if got := p.store.Peek([]store.Check{storetest.Check("ann", quota, 1)})[0].Used; got != want {
		p.Fatalf("%d are used, want %d", got, want)
	}
	return p
}

// live gives keys of every algorithm a short history and a long one, and returns their checks.
func (p process) live() (checks []store.Check) {
	limits := []*algorithms.Limit{storetest.Calendar(20, algorithms.Month, "America/New_York", 15)}
	for _, algorithm := range algorithms.All {
		if algorithm != algorithms.Concurrency {
			limits = append(limits, storetest.Limit(algorithm, 20, 24*time.Hour))
		}
	}
	for n, l := range limits {
		if l.Algorithm.Takes("ban") {
			l.Ban = 48 * 3600 * algorithms.Second
		}
		for _, requests := range []int{2, 9, 25} {
			check := storetest.Check(fmt.Sprint(n, "/", requests), l, 1)
			for range requests {
				p.clock.Move(algorithms.Second)
				p.store.Reserve([]store.Check{check})
			}
			check.Cost = 15
			checks = append(checks, check)
		}
	}
	ban := &entry.Entry{Kind: entry.Ban, Zone: "zone", Subjects: []entry.Subject{{1}}, Until: storetest.Midnight + entry.LiftedTime}
	if _, err := entry.NewKeeper(p.entries, nil).Put([]*entry.Entry{ban}); err != nil {
		p.Fatal(err)
	}
	return checks
}

func (p process) answersLike(other process, checks []store.Check) {
	p.Helper()
	for range 3 {
		if got, want := p.store.Peek(checks), other.store.Peek(checks); !slices.Equal(got, want) {
			p.Fatalf("got  %+v\nwant %+v", got, want)
		}
		p.clock.Move(12 * 3600 * algorithms.Second)
	}
	if p.entries.Apply(entry.Subject{1}, entry.Terms{Limit: quota}).Ban == 0 || p.logs.Len() > 0 {
		p.Errorf("the entry is gone, or there are warnings: %v", p.logs.All())
	}
}

func TestRestartChangesNoAnswer(t *testing.T) {
	m := newMachine(t)
	before := m.start(serving(":80"))
	checks := before.live()
	before.exit()
	m.start(serving(":80")).exit()
	m.start(serving(":80")).answersLike(before, checks)
}

// The file was written after process.live, and is what running deployments hold.
func TestFileOfVersion1KeepsItsMeaning(t *testing.T) {
	m := newMachine(t)
	same := machine{t, t.TempDir(), m.clock}.start(serving(":80"))
	checks := same.live()
	if err := os.CopyFS(m.dir, os.DirFS("testdata")); err != nil {
		t.Fatal(err)
	}
	m.start(serving(":80")).answersLike(same, checks)
}

func TestDamageAnywhereIsSetAside(t *testing.T) {
	m := newMachine(t)
	m.start(serving(":80")).spends(7).exit()
	path := filepath.Join(m.dir, "1.state")
	whole, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var damaged [][]byte
	for at := range whole {
		damaged = append(damaged, whole[:at])
	}
	for at := 40; at < len(whole)-20; at += 7 {
		damaged = append(damaged, slices.Concat(whole[:at], []byte{^whole[at]}, whole[at+1:]))
	}
	for n, content := range damaged {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		p := m.start(serving(":80")).hasUsed(0)
		if kept, _ := os.ReadFile(path + ".damaged"); !slices.Equal(kept, content) || p.logs.FilterMessageSnippet("set aside").Len() != 1 {
			t.Fatalf("damage %d of %d was not set aside: %v", n, len(damaged), p.logs.All())
		}
		p.Close()
	}
	m.start(serving(":80")).spends(3).exit()
	m.start(serving(":80")).hasUsed(3)
}

func TestLaterVersionIsLeftAlone(t *testing.T) {
	m := newMachine(t)
	m.start(serving(":80")).spends(7).exit()
	path, later := filepath.Join(m.dir, "1.state"), "sluice state 2\nmore"
	if err := os.WriteFile(path, []byte(later), 0o600); err != nil {
		t.Fatal(err)
	}
	m.start(serving(":80")).spends(3).exit()
	if kept, _ := os.ReadFile(path); string(kept) != later {
		t.Errorf("the file is now %q", kept)
	}
	m.start(serving(":80")).hasUsed(3)
}

func TestProcessesKeepTheirOwnFiles(t *testing.T) {
	m := newMachine(t)
	shop, blog := serving(":80", "zone"), serving(":81", "zone")
	first := m.start(shop).spends(1)
	first.save()
	second := m.start(blog).hasUsed(0).spends(2)
	second.exit()
	m.start(blog).hasUsed(2).exit()
	first.exit()
	m.start(serving(":82", "other", "zone")).hasUsed(0).spends(50).exit()
	m.start(blog).hasUsed(2)
	m.start(shop).hasUsed(1)
}

func TestServiceKeepsItsCountsWhenItMovesOrOverlaps(t *testing.T) {
	m := newMachine(t)
	m.start(serving(":80", "zone")).spends(1).exit()
	old := m.start(serving(":8080", "zone")).hasUsed(1).spends(1)
	old.save()
	next := m.start(serving(":8080", "zone")).hasUsed(2).spends(5)
	next.save()
	old.spends(1).exit()
	m.start(serving(":8080", "zone")).hasUsed(7)

	replica := serving(":8080", "zone")
	replica.Host = "another container"
	m.start(replica).spends(20).exit()
	next.exit()
	m.start(serving(":80", "zone")).hasUsed(1)
}

func TestServicesThatBothMoveAreToldApartByTheirCommand(t *testing.T) {
	m := newMachine(t)
	run := func(command byte, address string) process {
		owner := serving(address, "zone")
		owner.Command[0] = command
		return m.start(owner)
	}
	first, second := run(1, ":80").spends(1), run(2, ":81").spends(2)
	first.exit()
	second.exit()
	run(2, ":8081").hasUsed(2)
	run(1, ":8080").hasUsed(1)
}

func TestOtherServiceWithTheSameZoneNamesStartsEmpty(t *testing.T) {
	m := newMachine(t)
	run := func(address string, command, setup byte) process {
		owner := serving(address, "zone")
		owner.Command[0], owner.Setup[0] = command, setup
		return m.start(owner)
	}
	run(":80", 1, 1).spends(7).exit()
	run(":81", 2, 2).hasUsed(0).exit()
	run(":82", 1, 3).hasUsed(7).exit()
	run(":83", 4, 1).hasUsed(7)
}

func TestResetAndExpiryAreSavedToo(t *testing.T) {
	m := newMachine(t)
	p := m.start(serving(":80")).spends(7)
	p.save()
	p.store.Reset([]store.Check{storetest.Check("ann", quota, 1)})
	p.exit()
	m.start(serving(":80")).hasUsed(0).spends(3).exit()
	m.clock.Move(quota.Window)
	if keys, _ := m.start(serving(":80")).store.Size(storetest.Zone.Name); keys != 0 {
		t.Errorf("%d keys of yesterday are back", keys)
	}
}

func TestOldCopyOfRedisBringsNoEntryBack(t *testing.T) {
	for shared, want := range map[bool]int{true: 0, false: 1} {
		m, owner := newMachine(t), serving(":80")
		owner.Shared = shared
		p := m.start(owner)
		p.entries.Merge([]*entry.Entry{{ID: "1", Kind: entry.Unlimited}})
		p.exit()
		m.clock.Move(entry.LiftedTime + 1)
		if got := m.start(owner).entries.Len(); got != want {
			t.Errorf("shared %v: %d entries", shared, got)
		}
	}
}

func TestNothingToKeepWritesNothingAndAFailureIsLoggedOnce(t *testing.T) {
	m := newMachine(t)
	p := m.start(serving(":80"))
	p.save()
	if err := os.WriteFile(m.dir, nil, 0o600); err != nil {
		t.Fatalf("the directory was made: %v", err)
	}
	p.spends(7)
	if first, second := p.Save(), p.Save(); first == nil || second == nil || p.logs.Len() != 1 {
		t.Fatalf("%v, %v, and %v", first, second, p.logs.All())
	}
	_ = os.Remove(m.dir)
	p.exit()
	m.start(serving(":80")).hasUsed(7)
}
