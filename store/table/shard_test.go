package table

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/caddysluice/caddy-sluice/algorithms"
	"github.com/caddysluice/caddy-sluice/store"
)

type numbered int

func (numbered) Pins(algorithms.Micros) bool { return false }

// The shard grows and empties twice, so that entries move and slots wrap around.
func TestShardAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	s, want := &shard{seed: seed{random.Uint64(), random.Uint64()}}, map[store.Key]int{}
	s.reindex()
	for step := range 80_000 {
		var key store.Key
		binary.LittleEndian.PutUint64(key[:], random.Uint64N(1500))
		e, _ := s.find(key, s.hashOf(key))
		number, present := want[key]
		if present != (e != nil) || present && (e.expires != algorithms.Micros(number) || number%2 == 0 && s.extraOf(e).note != numbered(number)) {
			t.Fatalf("step %d: found %+v, want %d", step, e, number)
		}
		switch growing := step/20_000%2 == 0; {
		case present && (!growing || random.IntN(3) == 0):
			s.remove(e)
			delete(want, key)
		case !present && growing:
			e, want[key] = s.add(key, s.hashOf(key)), step
			if e.expires = algorithms.Micros(step); step%2 == 0 {
				s.setExtra(e, extra{note: numbered(step)})
			}
		}
	}
	if s.length != 0 || len(s.chunks) > 1 || len(s.extras) > 1500 {
		t.Errorf("%d entries, %d chunks and %d extras are left", s.length, len(s.chunks), len(s.extras))
	}
}
