package main

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/skeg-sh/skeg/internal/backoff"
	"github.com/skeg-sh/skeg/internal/nosample"
)

// A small heap is cheap to scan, so it is collected eagerly and stays small. One that has outgrown
// the processor's caches is not: at the eager pace, collecting took half of the time of a burst.
const (
	eagerPercent, calmPercent = 30, 60
	largeHeap                 = 12 << 20
)

// tuneCollector leaves alone what Go's own variables have set.
func (a *app) tuneCollector(ctx context.Context) error {
	limit := a.core.MemoryLimit
	if limit != 0 && limit < 1<<20 {
		return fmt.Errorf("MEMORY_LIMIT is %d: give it in bytes, such as 536870912 for 512Mi", limit)
	}
	if a.env["GOGC"] == "" {
		go paceCollector(ctx)
	}
	if limit > 0 && a.env["GOMEMLIMIT"] == "" {
		// The rest is for the pages of the binary and the store, and for rendering charts.
		debug.SetMemoryLimit(limit / 4 * 3)
	}
	if a.core.Debug {
		runtime.MemProfileRate = nosample.Rate
	}
	return nil
}

// paceCollector sets the garbage collector's pace by the size of the heap, until the context ends.
func paceCollector(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for pace := 0; ctx.Err() == nil; backoff.Sleep(ctx, time.Second) {
		metrics.Read(live)
		wanted := eagerPercent
		if live[0].Value.Uint64() > largeHeap {
			wanted = calmPercent
		}
		if wanted != pace {
			pace = wanted
			debug.SetGCPercent(pace)
		}
	}
}
