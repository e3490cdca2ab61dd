package statefile_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/caddysluice/caddy-sluice/store"
	"github.com/caddysluice/caddy-sluice/store/storetest"
)

func BenchmarkFile(b *testing.B) {
	for _, keys := range []int{25_000, 250_000} {
		m := newMachine(b)
		p := m.start(serving(":80"))
		for i := range keys - 1 {
			p.store.Reserve([]store.Check{storetest.Check(fmt.Sprint(i), quota, 1)})
		}
		b.Run(fmt.Sprint("save/", keys), func(b *testing.B) {
			for b.Loop() {
				p.store.Reset([]store.Check{storetest.Check("ann", quota, 1)})
				p.spends(1).save()
			}
			file, _ := os.Stat(filepath.Join(m.dir, "1.state"))
			b.ReportMetric(float64(file.Size())/1e6, "MB")
		})
		b.Run(fmt.Sprint("restore/", keys), func(b *testing.B) {
			for b.Loop() {
				m.start(serving(":80")).hasUsed(1)
			}
		})
	}
}
