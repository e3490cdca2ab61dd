package accesslog

import (
	"io"
	"slices"
)

// NewTwiceReader is NewReader for when it matters how long requests last. A WebSocket is logged hours after its
// start, so the sources are read once just to find such lines, and progress is told the bytes of that. If one
// cannot be rewound, they are read only once.
func NewTwiceReader(sources []Source, wanted *Wanted, progress func(bytes int64)) (*Reader, error) {
	offsets := make([]int64, len(sources))
	for i, source := range sources {
		var err error
		if offsets[i], err = source.Seek(0, io.SeekCurrent); err != nil {
			return NewReader(sources, wanted)
		}
	}
	first, err := NewReader(sources, wanted)
	if err != nil {
		return nil, err
	}
	first.keepsOverdue = true
	for len(first.Next()) > 0 {
		progress(first.BytesRead())
	}
	for i, source := range sources {
		if _, err := source.Seek(offsets[i], io.SeekStart); err != nil {
			return nil, err
		}
	}
	r, err := NewReader(sources, wanted)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(first.overdue, byStart)
	r.known = first.overdue
	r.Overdue = -int64(len(r.known)) // this reading will count them as left out, though it has them
	return r, nil
}

// withKnown adds to the lines that are going out the overdue ones that start among them.
func (r *Reader) withKnown(lines []Line) []Line {
	due := countBefore(r.known, r.released)
	if due > 0 {
		lines, r.known = slices.Concat(lines, r.known[:due]), r.known[due:]
		slices.SortFunc(lines, byStart)
	}
	return lines
}
