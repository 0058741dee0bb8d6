package onnxruntime

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/graph/dim"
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

	idlePythonMiB = 43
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

func percent(bytes, share int64) int64 { return bytes / 100 * share }

func estimate(name string, bytes int64) stats.Figure {
	return stats.Figure{Name: name, Bytes: bytes, Accuracy: stats.Estimate}
}

// Serve implements [target.Lowered]. Each stream is a caller of the one session.
func (s *session) Serve(ctx context.Context, r target.Request) (target.Process, error) {
	callers := max(len(r.Report.Streams), 1)
	replayed := min(callers, maxReplayedCallers)
	p := s.resume(r.Before)
	if err := s.serve(ctx, p, r.Binding, replayed); err != nil {
		return target.Process{}, err
	}
	ofAllCallers := func(bytes int64) int64 {
		if callers == replayed {
			return bytes
		}
		return dim.Of(bytes / int64(replayed)).Times(int64(callers)).Peek().Hi
	}

	runs := footprint{mapped: ofAllCallers(p.peak.mapped), heaped: ofAllCallers(p.peak.heaped)}
	inputs := dim.Of(p.inputs).Times(int64(callers)).Peek().Hi
	ram := s.ram(runs, inputs, p.tablesRead)

	ram.LimitBytes = target.Sum(ram.Bytes, percent(ram.Bytes, marginPercent), marginBytes,
		percent(target.Sum(s.weights.freed(), s.weights.holes()), freedMarginPercent), p.tablesAround)
	heaped := p.bypassed
	if !s.arena {
		heaped = p.mostHeaped
	}
	ram.LimitBytes = target.Sum(ram.LimitBytes, percent(ofAllCallers(heaped), heapMarginPercent))
	ram.Note = fmt.Sprintf(target.HostNote, idlePythonMiB)

	served := target.Process{RAM: ram, Kept: p}
	if a, ok := p.allocator.(*arena); ok {
		record := a.record()
		record.TotalBytes = uint64(ofAllCallers(int64(record.TotalBytes)))
		record.OptimalBytes = uint64(ofAllCallers(p.mostLive))
		served.Records = []stats.Manager{record}
	}
	return served, nil
}

// ram returns the larger of the peak while loading and the peak while serving, with its parts.
func (s *session) ram(runs footprint, inputs, tablesRead int64) stats.RAM {
	w := s.weights
	runtime := sessionBytes + nodeBytes*int64(s.program.Model.SourceNodes) + threadBytes*(s.threads-1)
	mapped := target.Sum(w.mapped, tablesRead)
	reused := min(runs.heaped, percent(w.freed(), reusedPercent))
	runsName := partRuns
	if s.arena {
		runsName = partArena
	}
	held := func(freed int64, more ...stats.Figure) stats.RAM {
		return target.SumRAM(append([]stats.Figure{
			estimate(partRuntime, runtime),
			estimate(partEmbedded, target.Sum(w.embedded, w.attributes)),
			estimate(partRepacked, target.Sum(w.packed, w.rewritten)),
			estimate(partFreed, target.Sum(freed, w.holes())),
		}, more...)...)
	}
	loading := held(w.freed(), estimate(partLoading, w.loadingCopies()))
	serving := held(w.freed()-reused,
		estimate(partMapped, mapped),
		estimate(partInputs, inputs),
		estimate(runsName, target.Sum(runs.mapped, runs.heaped)))

	ram := serving
	if loading.Bytes > serving.Bytes {
		ram = loading
	}
	ram.LoadBytes = loading.Bytes
	ram.AnonymousBytes = serving.Bytes - mapped - libraryBytes
	return ram
}

// libraryBytes is the part of sessionBytes that is the library's own pages.
const libraryBytes = 9 * mib

// freed returns the heap that loading frees and glibc keeps: the optimisers' temporaries, and the weights
// on the heap that their results replaced.
func (w *weights) freed() int64 {
	return target.Sum(percent(w.rewrittenOnHeap, freedPercent), min(w.discarded, w.rewrittenOnHeap))
}

// loadingCopies returns the most that loading holds beyond what it keeps: the largest weight twice, or else
// most of the float16 originals beside their widened copies. The holes take some of either.
func (w *weights) loadingCopies() int64 {
	return max(w.largest-w.holes()/2, percent(w.widened, widenedPercent)-w.holes(), 0)
}

// holes returns what stays of the originals on the heap that packed copies replaced. A copy is aligned, so it does
// not quite fit where one of its size was, until several such holes have joined.
func (w *weights) holes() int64 { return min(percent(w.unpacked, holePercent), maxHoleBytes) }

// faultBytes is how much of a file Linux maps around a page that is read.
const faultBytes = 64 << 10

// tablePages returns how much of the external tables one request reads, and how much more of them
// is mapped if its rows lie far apart.
func (w *weights) tablePages(b dim.Binding) (read, around int64) {
	for _, t := range w.tables {
		rows := dim.Of(b.Range(t.rows).Hi)
		least := min(t.bytes, rows.Times(t.rowBytes).Peek().Hi)
		most := min(t.bytes, rows.Times(t.rowBytes+faultBytes).Peek().Hi)
		read = target.Sum(read, least)
		around = target.Sum(around, most-least)
	}
	return read, around
}
