package peak

import (
	"encoding/binary"
	"maps"
	"math/bits"

	"github.com/caddysluice/caddy-sluice/store"
)

// mostSampled is how many keys are known one by one.
const mostSampled = 200_000

// A sample has a number for each key that it has been given. Once those are too many it keeps
// half, by their hash, and then each stands for two. The zero value is empty.
type sample struct {
	numbers  map[uint64]int64
	halvings int
}

func hashOf(key store.Key) uint64 { return binary.LittleEndian.Uint64(key[:]) }

func (s *sample) keeps(hash uint64) bool { return bits.LeadingZeros64(hash) >= s.halvings }

// raise keeps a key's highest number.
func (s *sample) raise(hash uint64, number int64) {
	if !s.keeps(hash) {
		return
	}
	if s.numbers == nil {
		s.numbers = map[uint64]int64{}
	}
	s.numbers[hash] = max(s.numbers[hash], number)
	if len(s.numbers) > mostSampled {
		s.halveTo(s.halvings + 1)
	}
}

// halveTo makes a new map, since one that keys are deleted from goes on growing.
func (s *sample) halveTo(halvings int) {
	s.halvings = halvings
	maps.DeleteFunc(s.numbers, func(hash uint64, _ int64) bool { return !s.keeps(hash) })
	s.numbers = maps.Collect(maps.All(s.numbers))
}

func (s *sample) merge(other *sample) {
	s.halveTo(max(s.halvings, other.halvings))
	for hash, number := range other.numbers {
		s.raise(hash, number)
	}
}

func (s *sample) weight() int64 { return 1 << s.halvings }

func (s *sample) count() int64 { return int64(len(s.numbers)) * s.weight() }
