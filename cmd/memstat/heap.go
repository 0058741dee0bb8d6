package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets the heap grow between collections by 30% of what is live, within bounds. Go's default
// is to double it, which collects too often on an ordinary model, and wastes hundreds of mebibytes on a huge one.
func paceCollector() {
	const (
		leastGrowth, mostGrowth = 32 << 20, 192 << 20
		smallestHeap            = 4 << 20 // the runtime takes a smaller one to be this large
	)
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(sample[0].Value.Uint64(), smallestHeap)
	debug.SetGCPercent(int(1 + 100*min(max(live*3/10, leastGrowth), mostGrowth)/live))
	runtime.AddCleanup(new(*byte), func(struct{}) { paceCollector() }, struct{}{}) // after the next collection
}
