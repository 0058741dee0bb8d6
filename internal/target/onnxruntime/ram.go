package onnxruntime

import (
	"context"

	"github.com/memstat/memstat/internal/graph/dim"
	ledger "github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// These are fitted to the recorded processes; docs/targets/onnxruntime.md has the errors.
const (
	sessionBytes = 11 * mib // mostly the library's code, as loading and running touch it
	nodeBytes    = 2500     // for each node of the file
	threadBytes  = 128 << 10

	// freedPercent is how much of the size of the rewritten weights stays in glibc's heap as freed temporaries.
	freedPercent = 55
	// holePercent and maxHoleBytes say the same of the originals of packed weights.
	holePercent  = 60
	maxHoleBytes = 24 * mib
	// widenedPercent is how much of the float16 originals is resident when the last is widened.
	widenedPercent = 85
	// reusedPercent is how much of the freed heap the runs' small requests come to use.
	reusedPercent = 25

	// The limit's margin is a share of the estimate and a fixed amount. It adds shares of the parts that depend
	// on glibc's heap, which differ between processes.
	marginPercent      = 10
	marginBytes        = 8 * mib
	freedMarginPercent = 50
	heapMarginPercent  = 125 // of the heap that serves the runs' requests, where the arena does not

	idlePythonBytes = 43 * mib
)

// The names of the RAM's parts.
const (
	partRuntime  = "runtime"
	partMapped   = "weights mapped from their file"
	partEmbedded = "weights read into memory"
	partRepacked = "weights repacked for the kernels"
	partFreed    = "freed, but kept by malloc"
	partLoading  = "extra copy while loading"
	partInputs   = "inputs"
	partArena    = "arena for activations"
	partRuns     = "activations"
)

// Serve implements [target.Lowered]. Each stream is a caller of the one session.
func (s *session) Serve(ctx context.Context, r target.Request) (target.Usage, error) {
	callers := int64(max(r.Streams, 1))
	replayed := min(callers, maxReplayedCallers)
	p := s.resume(r.Before)
	if err := s.serve(ctx, p, r.Binding, int(replayed)); err != nil {
		return target.Usage{}, err
	}
	ofAllCallers := func(bytes int64) int64 {
		if callers == replayed {
			return bytes
		}
		return sat.Mul(bytes/replayed, callers)
	}

	runs := footprint{mapped: ofAllCallers(p.peak.mapped), heaped: ofAllCallers(p.peak.heaped)}
	heaped := p.bypassed
	if !s.arena {
		heaped = p.mostHeaped
	}
	usage := target.Usage{Kept: p, Bill: ledger.Bill{
		Charges:  s.charges(p, runs, ofAllCallers(heaped)),
		Accuracy: stats.Estimate, MarginPercent: marginPercent, MarginBytes: marginBytes, HostBytes: idlePythonBytes,
	}}
	if a, ok := p.allocator.(*arena); ok {
		record := a.record()
		record.TotalBytes = uint64(ofAllCallers(int64(record.TotalBytes)))
		record.OptimalBytes = uint64(ofAllCallers(p.mostLive))
		usage.Records = []stats.Manager{record}
	}
	return usage, nil
}

// charges returns what the session holds. The runs of all its callers take that footprint, and so much of it from the heap.
func (s *session) charges(p *process, runs footprint, heaped int64) []ledger.Charge {
	w := s.weights
	reused := min(runs.heaped, sat.Percent(w.freed(), reusedPercent))
	runsName := partRuns
	if s.arena {
		runsName = partArena
	}
	freedMargin := sat.Percent(sat.Sum(w.freed(), w.holes()), freedMarginPercent)
	return []ledger.Charge{
		{Name: partRuntime, Bytes: libraryBytes, Per: ledger.PerProcess, Droppable: true, Fitted: "sessionBytes"},
		{Name: partRuntime, Bytes: sessionBytes - libraryBytes, Per: ledger.PerProcess, Fitted: "sessionBytes"},
		{Name: partRuntime, Bytes: nodeBytes * int64(s.program.Model.SourceNodes), Fitted: "nodeBytes"},
		{Name: partRuntime, Bytes: threadBytes * (s.threads - 1), Fitted: "threadBytes"},
		{Name: partEmbedded, Bytes: sat.Sum(w.embedded, w.attributes)},
		{Name: partRepacked, Bytes: sat.Sum(w.packed, w.rewritten)},
		{Name: partFreed, Bytes: w.freed() - reused, Margin: freedMargin, Fitted: "freedPercent"},
		{Name: partFreed, Bytes: reused, When: ledger.Loading, Fitted: "freedPercent"},
		{Name: partFreed, Bytes: w.holes(), Fitted: "holePercent"},
		{Name: partLoading, Bytes: w.loadingCopies(), When: ledger.Loading},
		{Name: partMapped, Bytes: sat.Sum(w.mapped, p.tablesRead), When: ledger.Serving, Droppable: true, Margin: p.tablesAround},
		{Name: partInputs, Bytes: p.inputs, Per: ledger.PerStream, When: ledger.Running},
		{Name: runsName, Bytes: sat.Sum(runs.mapped, runs.heaped), When: ledger.Serving, Margin: sat.Percent(heaped, heapMarginPercent)},
	}
}

// libraryBytes is the part of sessionBytes that is the library's own pages.
const libraryBytes = 9 * mib

// freed returns the heap that loading frees and glibc keeps: the optimisers' temporaries, and the weights
// on the heap that their results replaced.
func (w *weights) freed() int64 {
	return sat.Sum(sat.Percent(w.rewrittenOnHeap, freedPercent), min(w.discarded, w.rewrittenOnHeap))
}

// loadingCopies returns the most that loading holds beyond what it keeps: the largest weight twice, or else
// most of the float16 originals beside their widened copies. The holes take some of either.
func (w *weights) loadingCopies() int64 {
	return max(w.largest-w.holes()/2, sat.Percent(w.widened, widenedPercent)-w.holes(), 0)
}

// holes returns what stays of the originals on the heap that packed copies replaced. A copy is aligned, so it does
// not quite fit where one of its size was, until several such holes have joined.
func (w *weights) holes() int64 { return min(sat.Percent(w.unpacked, holePercent), maxHoleBytes) }

// faultBytes is how much of a file Linux maps around a page that is read.
const faultBytes = 64 << 10

// tablePages returns how much of the external tables one request reads, and how much more of them
// is mapped if its rows lie far apart.
func (w *weights) tablePages(b dim.Binding) (read, around int64) {
	for _, t := range w.tables {
		rows := dim.Of(b.Range(t.rows).Hi)
		least := min(t.bytes, rows.Times(t.rowBytes).Peek().Hi)
		most := min(t.bytes, rows.Times(t.rowBytes+faultBytes).Peek().Hi)
		read = sat.Sum(read, least)
		around = sat.Sum(around, most-least)
	}
	return read, around
}
