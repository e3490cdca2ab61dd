package accesslog

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
)

// A line may have a secret, so only its start is shown, and never a query.
const shownSkips, shownCharacters = 3, 48

// A Skipped is a line that could not be used. Its text is the log's, and may hold anything.
type Skipped struct {
	File   string `json:"file"`
	Line   int64  `json:"line"`
	Reason string `json:"reason"`
	Text   string `json:"text,omitempty"`

	place Place
}

type skips struct {
	mu      sync.Mutex
	names   []string
	skipped int64
	first   []Skipped
	// opening is the first skipped line of the latest file that has one.
	opening Skipped
}

// Skip counts a line that cannot be used.
func (s *skips) Skip(at Place, reason error, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.skipped++
	i, _ := slices.BinarySearchFunc(s.first, at, func(other Skipped, at Place) int { return other.place.compare(at) })
	opens := s.opening.Line == 0 || s.opening.place.file < at.file
	if i >= shownSkips && !opens {
		return
	}
	text, _, _ = bytes.Cut(text, []byte("?"))
	skipped := Skipped{s.names[at.file], at.number, reason.Error(), fmt.Sprintf("%.*s", shownCharacters, text), at}
	if opens {
		s.opening = skipped
	}
	s.first = slices.Insert(s.first, i, skipped)
	s.first = s.first[:min(len(s.first), shownSkips)]
}

// Skipped returns how many lines were, and the first few.
func (s *skips) Skipped() (count int64, first []Skipped) { return s.skipped, s.first }

// whyNoRequest ends the error for a file that has just been opened, and has no request.
func (s *skips) whyNoRequest(file int32) string {
	if s.opening.Line == 0 || s.opening.place.file != file {
		return `: its lines are other loggers'. The "log" directive in a site turns the access log on`
	}
	return fmt.Sprintf(". Line %d, %q: %s", s.opening.Line, s.opening.Text, s.opening.Reason)
}
