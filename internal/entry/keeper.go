package entry

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

// MaxEntries caps those in force. It leaves room for an incident beside 100,000 contracts.
const MaxEntries = 200_000

// These are the caller's mistakes. Any other error is the log's.
var (
	ErrUnknown = errors.New("no entry in force has this id")
	ErrTooMany = fmt.Errorf("there may be %d entries at most", MaxEntries)
)

// A Keeper changes a list. With a log, it writes each change there first, and follows what
// other nodes write.
type Keeper struct {
	list *List

	mu       sync.Mutex
	follower *follower // nil without a log
}

// NewKeeper takes nil for the log of a node that is alone.
func NewKeeper(list *List, log store.Log) *Keeper {
	k := &Keeper{list: list}
	if log != nil {
		k.follower = &follower{list: list, log: log}
	}
	return k
}

// Sync brings the list and the log up to date with each other.
func (k *Keeper) Sync() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.sync()
}

func (k *Keeper) sync() error {
	if k.follower == nil {
		for len(k.list.takeUnsent()) > 0 {
			continue // there is nobody to tell
		}
		return nil
	}
	return k.follower.sync()
}

// Put gives new entries their ids and times, and puts them in force in order. It returns how
// many are. Those after them are not, if the error is store.ErrNotApplied, and else may be.
func (k *Keeper) Put(entries []*Entry) (done int, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.sync(); err != nil {
		return 0, unchanged(err)
	}

	at := k.list.stamps(len(entries))
	total := k.list.Len()
	isNews := map[string]bool{}
	for i, e := range entries {
		e.ID, e.At = e.newID(), at+algorithms.Micros(i)
		switch known := k.list.find(e.id()); {
		case isNews[e.ID]:
		case known == nil || known.Lifted:
			total++
			isNews[e.ID] = true
		case !e.repeats(known):
			isNews[e.ID] = true
		}
	}
	if total > MaxEntries {
		return 0, ErrTooMany
	}
	for page := range slices.Chunk(entries, pageSize) {
		// An entry that is only repeated keeps its age, and so outranks no later one.
		news := slices.DeleteFunc(slices.Clone(page), func(e *Entry) bool { return !isNews[e.ID] })
		if err := k.write(news); err != nil {
			return done, err
		}
		done += len(page)
	}
	return done, nil
}

func (e *Entry) repeats(known *Entry) bool {
	return e.Kind == known.Kind && e.Units == known.Units && e.Factor == known.Factor && e.Reason == known.Reason &&
		slices.Equal(e.Subjects, known.Subjects)
}

// Lift ends an entry, and returns it.
func (k *Keeper) Lift(id string) (*Entry, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if err := k.sync(); err != nil {
		return nil, unchanged(err)
	}
	e := k.list.find(parseID(id))
	if e == nil || e.ID != id || !e.isInForce(k.list.Now()) {
		return nil, ErrUnknown
	}
	lifted := &Entry{ID: id, Kind: e.Kind, At: k.list.stamps(1), Until: e.Until, Lifted: true}
	if e.Until == 0 {
		lifted.Until = lifted.At + LiftedTime
	}
	return e, k.write([]*Entry{lifted})
}

func (k *Keeper) write(entries []*Entry) error {
	if k.follower != nil && len(entries) > 0 {
		if err := k.follower.log.Edit(store.LogEdit{Append: encodeForLog(entries)}); err != nil {
			return err
		}
	}
	k.list.Merge(entries)
	return nil
}

// unchanged is for an error that came before the caller's change was sent.
func unchanged(err error) error {
	if errors.Is(err, store.ErrNotApplied) {
		return err
	}
	return store.NotApplied(err)
}
