package table

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

type seed [2]uint64

// hash only has to mix in the seed, since a key is a hash already.
func (s seed) hash(key store.Key) uint64 {
	high, low := bits.Mul64(binary.LittleEndian.Uint64(key[:])^s[0], binary.LittleEndian.Uint64(key[8:])^s[1])
	return high ^ low
}

type entry struct {
	key     store.Key
	packed  algorithms.Packed
	expires algorithms.Micros // steady
	copy    Copy
	extra   uint32 // its place in the shard's extras, from 1
	spent   uint16 // the part of the limit that was used at the last change
	class   class
}

// An extra is what an entry cannot hold without a pointer.
type extra struct {
	account *algorithms.Account // nil if it is packed
	note    Note
}

const (
	chunkSize = 16
	// An index slot is an entry's number from 1, under some bits of its hash.
	numberBits, numberMask = 26, 1<<26 - 1
)

// A shard has its entries side by side in chunks, and an index into them. A Go map would
// take half as much again, and move the entries as it grows.
type shard struct {
	seed   seed
	chunks []*[chunkSize]entry
	length uint32
	index  []uint32 // open addressing; at most three quarters full

	extras     []extra
	freeExtras []uint32
}

func (s *shard) at(n uint32) *entry { return &s.chunks[n/chunkSize][n%chunkSize] }

func tagOf(hash uint64) uint32 { return uint32(hash>>32) &^ numberMask }

func (s *shard) home(hash uint64) int { return int(hash/shardCount) & (len(s.index) - 1) }

func (s *shard) after(slot int) int { return (slot + 1) & (len(s.index) - 1) }

// find returns a key's entry and its slot, or nil and the slot that it would get.
func (s *shard) find(key store.Key, hash uint64) (*entry, int) {
	for slot := s.home(hash); ; slot = s.after(slot) {
		found := s.index[slot]
		if found == 0 {
			return nil, slot
		}
		if found&^numberMask != tagOf(hash) {
			continue
		}
		if e := s.at(found&numberMask - 1); e.key == key {
			return e, slot
		}
	}
}

func (s *shard) hashOf(key store.Key) uint64 { return s.seed.hash(key) }

// add moves no other entry.
func (s *shard) add(key store.Key, hash uint64) *entry {
	if int(s.length+1)*4 > len(s.index)*3 {
		s.reindex()
	}
	if int(s.length) == len(s.chunks)*chunkSize {
		s.chunks = append(s.chunks, new([chunkSize]entry))
	}
	_, slot := s.find(key, hash)
	e := s.at(s.length)
	s.length++
	*e = entry{key: key}
	s.index[slot] = tagOf(hash) | s.length
	return e
}

// reindex makes an index that is at most half full.
func (s *shard) reindex() {
	s.index = make([]uint32, 4<<bits.Len32(s.length/2))
	for n := range s.length {
		key := s.at(n).key
		hash := s.hashOf(key)
		_, slot := s.find(key, hash)
		s.index[slot] = tagOf(hash) | (n + 1)
	}
}

// remove puts the last entry in the place of e.
func (s *shard) remove(e *entry) {
	s.setExtra(e, extra{})
	_, slot := s.find(e.key, s.hashOf(e.key))
	number := s.index[slot] & numberMask
	s.vacate(slot)

	s.length--
	if last := s.at(s.length); last != e {
		_, slot = s.find(last.key, s.hashOf(last.key))
		*e = *last
		s.index[slot] = s.index[slot]&^numberMask | number
	}
	if spare := len(s.chunks) - 1; int(s.length)+chunkSize <= spare*chunkSize {
		s.chunks = slices.Delete(s.chunks, spare, spare+1)
	}
}

// vacate moves up the slots that a search would otherwise stop short of.
func (s *shard) vacate(hole int) {
	mask := len(s.index) - 1
	for slot := s.after(hole); s.index[slot] != 0; slot = s.after(slot) {
		home := s.home(s.hashOf(s.at(s.index[slot]&numberMask - 1).key))
		if (slot-home)&mask >= (slot-hole)&mask {
			s.index[hole], hole = s.index[slot], slot
		}
	}
	s.index[hole] = 0
}

func (s *shard) extraOf(e *entry) extra {
	if e.extra == 0 {
		return extra{}
	}
	return s.extras[e.extra-1]
}

func (s *shard) setExtra(e *entry, x extra) {
	isEmpty := x.account == nil && x.note == nil
	switch free := len(s.freeExtras); {
	case e.extra != 0:
	case isEmpty:
		return
	case free > 0:
		e.extra, s.freeExtras = s.freeExtras[free-1], s.freeExtras[:free-1]
	default:
		s.extras = append(s.extras, extra{})
		e.extra = uint32(len(s.extras))
	}
	s.extras[e.extra-1] = x
	if isEmpty {
		s.freeExtras = append(s.freeExtras, e.extra)
		e.extra = 0
	}
}
