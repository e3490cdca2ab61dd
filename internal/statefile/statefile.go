// Package statefile keeps a node's long counts and its entries on disk, over a restart.
//
// A process writes only a file whose lock it holds, and replaces that whole. It takes over
// only a file that was written for its own addresses.
package statefile

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/caddysluice/caddy-sluice/internal/entry"
	"github.com/caddysluice/caddy-sluice/store/table"
)

const (
	suffix       = ".state"
	choosingTime = 3 * time.Second
)

// A File is the state of one process.
type File struct {
	table   *table.Table
	entries *entry.List
	log     func() *zap.Logger

	mu     sync.Mutex
	dir    string // empty until it is opened
	header header
	// path and lock are unset until there is a file to write.
	path string
	lock *flock.Flock
	// isStale is set if the file has to be written even if nothing changes.
	isStale bool
	// failure is that of the last save.
	failure      atomic.Pointer[error]
	entryChanges int64
}

// New returns a file that does nothing until it is opened.
func New(t *table.Table, entries *entry.List, log func() *zap.Logger) *File {
	return &File{table: t, entries: entries, log: log}
}

// Open restores the owner's state, which must come before any request. A later call only
// notes the owner as it now is. Whatever goes wrong is logged, and stops nothing.
func (f *File) Open(dir string, owner Owner) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.header.Owner, f.isStale = owner, true
	if f.dir != "" {
		return
	}
	f.dir, f.header.Started = dir, f.entries.Now()

	// Two processes that start together would otherwise take each other's look for a use.
	choosing := flock.New(filepath.Join(dir, "lock"))
	defer choosing.Close()
	ctx, cancel := context.WithTimeout(context.Background(), choosingTime)
	defer cancel()
	_, _ = choosing.TryLockContext(ctx, 10*time.Millisecond) // a process that hangs must not stop this one

	files := likeliest(f.candidates(), owner)
	for _, c := range files {
		f.header.Started = max(f.header.Started, c.Started+1)
		if f.lock == nil && owner.listensWith(c.Owner) {
			_ = f.claim(c.path) // if another process has it, Save finds a free name
		}
	}
	if len(files) > 0 {
		f.restore(files[0])
	}
}

func (f *File) candidates() (found []*candidate) {
	names, _ := os.ReadDir(f.dir) // there is none before the first save
	for _, name := range names {
		if filepath.Ext(name.Name()) != suffix {
			continue
		}
		c := &candidate{path: filepath.Join(f.dir, name.Name())}
		lock := flock.New(c.path + ".lock")
		isFree, err := lock.TryLock()
		c.inUse = !isFree && err == nil
		_ = lock.Close()
		c.header, _, err = decode(c.path, false)
		if err != nil {
			f.setAside(c, err)
		} else {
			found = append(found, c)
		}
	}
	return found
}

// setAside moves only a file that is damaged, and not one that may be of use to someone else.
func (f *File) setAside(c *candidate, cause error) {
	if c.inUse || errors.Is(cause, errOtherVersion) || errors.Is(cause, fs.ErrPermission) {
		f.log().Warn("the saved state cannot be read, and is left alone", zap.String("file", c.path), zap.Error(cause))
		return
	}
	aside := c.path + ".damaged"
	f.log().Warn("the saved state is damaged, and is set aside; its counts start afresh",
		zap.String("file", aside), zap.Error(errors.Join(cause, os.Rename(c.path, aside))))
}

func (f *File) restore(c *candidate) {
	h, parts, err := decode(c.path, true)
	if err != nil {
		f.setAside(c, err)
		return
	}
	// Redis may have forgotten by now that some of them were lifted, and has the rest.
	entriesAreOld := h.Owner.Shared && f.entries.Now()-h.Saved > entry.LiftedTime
	keys := 0
	for _, p := range parts {
		if len(p.Keys) > 0 {
			keys += f.table.Import(p.Zone, p.Keys)
		} else if !entriesAreOld {
			f.entries.Merge(entry.Decode(p.Entries))
		}
	}
	f.log().Info("restored the saved state", zap.String("file", c.path), zap.Int("keys", keys), zap.Int("entries", f.entries.Len()))
}

var errInUse = errors.New("another process has the file")

func (f *File) claim(path string) error {
	lock := flock.New(path + ".lock")
	isOurs, err := lock.TryLock()
	if isOurs {
		f.path, f.lock = path, lock
	} else if err == nil {
		err = errInUse
	}
	return err
}

func (f *File) claimNew() error {
	if err := os.MkdirAll(f.dir, 0o700); err != nil {
		return err
	}
	for n := 1; ; n++ {
		path := filepath.Join(f.dir, strconv.Itoa(n)+suffix)
		if _, err := os.Lstat(path); err == nil {
			continue
		}
		if err := f.claim(path); !errors.Is(err, errInUse) {
			return err
		}
	}
}

// Save writes the file if anything has changed. Of several failures in a row it logs the first.
func (f *File) Save() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	zones, countsChanged := f.table.Durable()
	entryChanges := f.entries.Changes()
	hasNothing := f.lock == nil && len(zones) == 0 && entryChanges == 0
	isUpToDate := !f.isStale && !countsChanged && entryChanges == f.entryChanges
	if f.dir == "" || hasNothing || isUpToDate {
		return nil
	}

	err := f.write(zones)
	if err != nil && f.Failure() == nil {
		f.log().Error("cannot save the state, so a restart would lose long counts and entries: make the directory writable",
			zap.String("directory", f.dir), zap.Error(err))
	}
	f.isStale, f.entryChanges = err != nil, entryChanges
	f.failure.Store(&err)
	return err
}

// LacksEntries reports whether the entries have changed since the last save.
func (f *File) LacksEntries() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.entries.Changes() != f.entryChanges
}

// Failure is why the last save has failed, or nil.
func (f *File) Failure() error {
	if err := f.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (f *File) write(zones []string) error {
	if f.lock == nil {
		if err := f.claimNew(); err != nil {
			return err
		}
	}
	next, err := os.OpenFile(f.path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	f.header.Saved = f.entries.Now()
	if err := errors.Join(encode(next, f.header, f.table, zones, f.entries.Records()), next.Sync(), next.Close()); err != nil {
		_ = os.Remove(next.Name()) // it may be what fills the disk
		return err
	}
	return os.Rename(next.Name(), f.path)
}

// Close lets another process have the file. One that exits need not call it.
func (f *File) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lock != nil {
		_ = f.lock.Close()
	}
	f.dir, f.lock = "", nil
}
