package entry

import (
	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

const (
	// pageSize bounds how long one call holds up the store.
	pageSize = 500
	// compactionPause keeps nodes whose clocks disagree on what has ended from taking turns without end.
	compactionPause = 60 * algorithms.Second
)

// A follower reads a log into a list, and appends what the list has and the log lacks. That
// repairs a log that was lost. It also compacts one: all is appended again, and the old part dropped.
//
// Both only happen at the end of the log as the follower has read it. So of many nodes one
// writes each page, and the others read that.
type follower struct {
	list *List
	log  store.Log

	// read is how many records it has had, and last the last of them.
	read int
	last string
	// missing has the entries that are not among those, or only in the part to drop. It is
	// nil until the reading has begun.
	missing     map[id]struct{}
	drop        int
	compactedAt algorithms.Micros
}

func (f *follower) sync() error {
	for {
		atEnd, err := f.readPage()
		if err != nil {
			return err
		}
		if !atEnd {
			continue
		}
		edit := f.nextEdit()
		if edit == nil {
			return nil
		}
		if err := f.log.Edit(*edit); err != nil {
			return err
		}
	}
}

func (f *follower) markAllMissing() {
	f.missing = map[id]struct{}{}
	for _, id := range f.list.ids() {
		f.missing[id] = struct{}{}
	}
}

// readPage starts again if the last record has moved: the log was compacted, or has lost its end.
func (f *follower) readPage() (atEnd bool, err error) {
	if f.missing == nil {
		f.markAllMissing()
	}
	records, err := f.log.Read(max(0, f.read-1), pageSize)
	if err != nil {
		return false, err
	}
	atEnd = len(records) < pageSize
	if f.read > 0 {
		if len(records) == 0 || records[0] != f.last {
			f.read, f.last, f.drop, f.missing = 0, "", 0, nil
			return false, nil
		}
		records = records[1:]
	}
	if len(records) > 0 {
		f.read += len(records)
		f.last = records[len(records)-1]
	}

	entries := Decode(records)
	outdated := f.list.Merge(entries)
	for _, e := range entries {
		if len(outdated) > 0 && outdated[0] == e {
			outdated = outdated[1:]
		} else {
			delete(f.missing, e.id())
		}
	}
	return atEnd, nil
}

// nextEdit returns nil if the log is as it should be.
func (f *follower) nextEdit() *store.LogEdit {
	now := f.list.Now()
	if unsent := f.list.takeUnsent(); len(unsent) > 0 {
		// Should this fail, each other node ends those credits by itself.
		return &store.LogEdit{Append: encodeForLog(unsent)}
	}
	isInStep := f.drop == 0 && len(f.missing) == 0
	isMostlyOutdated := f.read > 2*f.list.size()
	if isInStep && isMostlyOutdated && now >= f.compactedAt+compactionPause {
		f.drop, f.compactedAt = f.read, now
		f.markAllMissing()
	}

	var page []*Entry
	for id := range f.missing {
		if len(page) == pageSize {
			break
		}
		if e := f.list.find(id); e != nil {
			page = append(page, e)
		} else {
			delete(f.missing, id) // it has ended meanwhile
		}
	}
	edit := &store.LogEdit{Conditional: true, Length: f.read, Last: f.last}
	switch {
	case len(page) > 0:
		edit.Append = encodeForLog(page)
	case f.drop > 0:
		edit.Drop = f.drop
	default:
		f.missing = map[id]struct{}{} // lets go of a large map
		return nil
	}
	return edit
}
