package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets the heap grow between collections by a fixed amount or by a share of
// what is live, whichever is more. Go's default is to double it, which collects
// too often on an ordinary model, and wastes hundreds of mebibytes on a huge one.
func paceCollector() {
	const (
		leastGrowth  = 32 << 20
		leastPercent = 30
		smallestHeap = 4 << 20 // the runtime takes a smaller one to be this large
	)
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(max(int(100*leastGrowth/max(live[0].Value.Uint64(), smallestHeap)), leastPercent))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{}) // after the next collection
}
