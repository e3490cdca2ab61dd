package caddytest

import (
	"fmt"
	"os"
	"runtime/metrics"
	"strconv"
	"time"
)

const memoryCapVariable = "SLUICE_TEST_MEMORY_CAP"

// MemoryCap returns the variable that makes a node die, as a container would, once
// it has taken that many bytes from the system.
func MemoryCap(bytes int) string { return fmt.Sprint(memoryCapVariable, "=", bytes) }

// enforceMemoryCap asks the Go runtime, since a cap of the kernel's would count the
// race detector's memory too.
func enforceMemoryCap() {
	most, err := strconv.ParseUint(os.Getenv(memoryCapVariable), 10, 64)
	if err != nil {
		return
	}
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	for range time.Tick(20 * time.Millisecond) {
		metrics.Read(samples)
		if samples[0].Value.Uint64() > most {
			panic(fmt.Sprintf("out of memory: %d bytes, with a cap of %d", samples[0].Value.Uint64(), most))
		}
	}
}
