package accesslog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
)

// Lines are held back until their order is certain: at least leastHeld of them, and those of
// the last two minutes, but never more than mostHeld, or than mostHeldText bytes of their texts.
const (
	leastHeld, mostHeld = 50_000, 250_000
	mostHeldText        = 64 << 20
	heldTime            = 2 * time.Minute
	batchSize           = 4096
)

var errOutOfOrder = errors.New("too far out of order: give each file by itself, and do not join them")

// A Reader merges some logs. Only Skip and BytesRead may be called while Next runs.
type Reader struct {
	skips
	// OtherLines counts those of other loggers.
	OtherLines int64
	// Overdue counts the requests that took so long that their start had been passed when
	// they were logged. They are left out.
	Overdue int64

	// overdue has the first of those. known has those of an earlier reading that are still to come, in order.
	overdue, known []Line
	keepsOverdue   bool

	files     []*file // those that have a chunk
	bytesRead atomic.Int64
	batch     []Line
	// held is in order, and is the end of room.
	held, room []Line
	heldText   int
	// reached is how far all files have been read, and released is the start of the last line that is out.
	reached, released int64
}

// NewReader fails for a source that has lines and no request, and if none has a request.
func NewReader(sources []Source, wanted *Wanted) (*Reader, error) {
	r := new(Reader)
	for i, source := range sources {
		text, err := textOf(countingReader{source, &r.bytesRead})
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", source.Name, err)
		}
		f := &file{name: source.Name, place: Place{file: int32(i)}, text: text, parser: parser{wanted: wanted}}
		r.names = append(r.names, source.Name)
		before := r.skipped + r.OtherLines
		r.readChunk(f)
		if len(f.chunk) > 0 {
			r.files = append(r.files, f)
		} else if r.skipped+r.OtherLines > before {
			return nil, fmt.Errorf("%s has no request in %s%s", source.Name, Formats, r.whyNoRequest(f.place.file))
		}
	}
	if len(r.files) == 0 {
		return nil, fmt.Errorf("the log is empty: give one in %s", Formats)
	}
	return r, nil
}

// BytesRead is how much has been taken from the sources.
func (r *Reader) BytesRead() int64 { return r.bytesRead.Load() }

// Next returns the next requests by their start, or none at the end. They are good until the next call.
func (r *Reader) Next() []Line {
	ready := r.ready()
	for ready == 0 && len(r.files) > 0 {
		r.readBatch()
		r.holdBatch()
		ready = r.ready()
	}
	if ready == 0 {
		return nil
	}
	lines := r.held[:min(ready, batchSize)]
	for i := range lines {
		r.heldText -= len(lines[i].packed)
	}
	r.held, r.released = r.held[len(lines):], lines[len(lines)-1].Start
	return r.withKnown(lines)
}

func (r *Reader) ready() int {
	if len(r.files) == 0 || r.heldText > mostHeldText {
		return len(r.held)
	}
	old := countBefore(r.held, r.reached-heldTime.Microseconds())
	return max(0, min(old, len(r.held)-leastHeld), len(r.held)-mostHeld)
}

// readBatch goes by a chunk's earliest line, so that one line with a wrong date cannot hold up its file.
func (r *Reader) readBatch() {
	r.batch = r.batch[:0]
	for len(r.batch) < batchSize && len(r.files) > 0 {
		f := slices.MinFunc(r.files, func(a, b *file) int { return cmp.Compare(a.earliestEnd, b.earliestEnd) })
		r.reached = max(r.reached, f.earliestEnd)
		for _, line := range f.chunk {
			r.addToBatch(line)
		}
		r.readChunk(f)
		if len(f.chunk) == 0 {
			r.files = slices.DeleteFunc(r.files, func(other *file) bool { return other == f })
		}
	}
}

func (r *Reader) addToBatch(line Line) {
	if line.end() < r.released {
		r.Skip(line.Place, errOutOfOrder, nil)
		return
	}
	if line.Start < r.released {
		r.Overdue++
		if r.keepsOverdue && len(r.overdue) < mostHeld {
			r.overdue = append(r.overdue, line)
		}
		return
	}
	r.batch = append(r.batch, line)
	r.heldText += len(line.packed)
}

// holdBatch merges from the back, since a batch mostly belongs there.
func (r *Reader) holdBatch() {
	slices.SortFunc(r.batch, byStart)
	old, fresh := len(r.held), len(r.batch)
	if cap(r.held) < old+fresh {
		r.room = slices.Grow(r.room[:0], 2*(old+fresh))
		r.held = append(r.room, r.held...)
	}
	r.held = append(r.held, r.batch...)
	for fresh > 0 {
		if at := old + fresh - 1; old > 0 && r.held[old-1].compare(&r.batch[fresh-1]) > 0 {
			old--
			r.held[at] = r.held[old]
		} else {
			fresh--
			r.held[at] = r.batch[fresh]
		}
	}
}

// countBefore counts the lines, which are in order, that start before a time.
func countBefore(lines []Line, at int64) int {
	n, _ := slices.BinarySearchFunc(lines, at, func(l Line, at int64) int { return cmp.Compare(l.Start, at) })
	return n
}

func byStart(a, b Line) int { return a.compare(&b) }

func (l *Line) compare(other *Line) int {
	if l.Start != other.Start {
		return cmp.Compare(l.Start, other.Start)
	}
	return l.Place.compare(other.Place)
}

func (p Place) compare(other Place) int {
	return cmp.Or(cmp.Compare(p.file, other.file), cmp.Compare(p.number, other.number))
}
