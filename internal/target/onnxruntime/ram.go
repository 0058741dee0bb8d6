package onnxruntime

import (
	"slices"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
)

// These are fitted to the recorded processes; docs/targets/onnxruntime.md has the errors.
const (
	sessionBytes = 11 * mib // mostly the library's code, as loading and running touch it
	libraryBytes = 9 * mib  // the part of that which is the library's own pages
	nodeBytes    = 2500     // for each node of the file
	threadBytes  = 128 << 10

	// freedPercent is how much of the size of the rewritten weights stays in glibc's heap as freed temporaries.
	freedPercent = 55
	// holePercent and maxHoleBytes say the same of the originals of packed weights. Most processes stay under the cap.
	holePercent  = 60
	maxHoleBytes = 24 * mib
	// widenedPercent is how much of the float16 originals is resident when the last is widened.
	widenedPercent = 85
	// reusedPercent is how much of the freed heap the runs' small requests come to use.
	reusedPercent = 25
	// sharedPercent is how much of it the next session to load uses again.
	sharedPercent = 75

	// The limit's margin is a share of the estimate and a fixed amount. It adds shares of the parts that depend
	// on glibc's heap, which differ between processes.
	marginPercent      = 10
	marginBytes        = 8 * mib
	freedMarginPercent = 50
	heapMarginPercent  = 125 // of the heap that serves the runs' requests, where the arena does not
	cacheMarginPercent = 25  // of a KV cache that each conversation allocates again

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
	partFile     = "the file's bytes"
	partReplaced = "the session being replaced"
	partInputs   = "inputs"
	partCache    = "KV cache for max-length"
	partArena    = "arena for activations"
	partRuns     = "activations"
)

// charges returns all that the session holds.
func (v *service) charges() []process.Charge {
	charges := append(v.loadedCharges(), v.runCharges()...)
	if v.fromBytes {
		charges = append(charges, v.fileCharges(charges)...)
	}
	if v.reloads {
		charges = append(charges, v.reloadCharges(charges)...)
	}
	return charges
}

// loadedCharges returns what loading takes, and what it leaves.
func (v *service) loadedCharges() []process.Charge {
	const perProcess, loading = process.PerProcess, process.Loading
	w := &v.weights
	freed, holes := w.freed(), w.holes()
	// Among filters of one size no temporary may be used again, so that as much is freed as is rewritten.
	freedMargin := max(sat.Percent(freed, freedMarginPercent), w.rewrittenOnHeap-freed)
	// In some processes the holes never join, and so pass their cap.
	holeMargin := sat.Sum(sat.Percent(holes, freedMarginPercent), w.allHoles()-holes)
	shared := sat.Percent(freed, sharedPercent)
	reused := min(v.ofAllCallers(v.history.peak.heaped), sat.Percent(freed, reusedPercent))
	return []process.Charge{
		{Name: partRuntime, Bytes: libraryBytes, Per: perProcess, Droppable: true, Fitted: "sessionBytes"},
		{Name: partRuntime, Bytes: sessionBytes - libraryBytes, Per: perProcess, Fitted: "sessionBytes"},
		{Name: partRuntime, Bytes: nodeBytes * w.nodes, Fitted: "nodeBytes"},
		{Name: partRuntime, Bytes: threadBytes * (v.threads - 1), Fitted: "threadBytes"},
		{Name: partEmbedded, Bytes: sat.Sum(w.embedded, w.attributes)},
		{Name: partRepacked, Bytes: sat.Sum(w.packed, w.rewritten)},

		{Name: partFreed, Bytes: shared, Per: perProcess, Fitted: "freedPercent"},
		{Name: partFreed, Bytes: freed - shared - reused, Margin: freedMargin, Fitted: "freedPercent"},
		{Name: partFreed, Bytes: reused, When: loading, Fitted: "freedPercent"},
		{Name: partFreed, Bytes: holes, Margin: holeMargin, Fitted: "holePercent"},

		{Name: partLoading, Bytes: w.loadingCopies(), When: loading},
		{Name: partMapped, Bytes: w.pinned, Droppable: true},
	}
}

// runCharges returns what the runs of all the callers take.
func (v *service) runCharges() []process.Charge {
	const perStream, serving, running = process.PerStream, process.Serving, process.Running
	h := v.history
	name, heaped := partArena, h.bypassed
	if !v.arena {
		name, heaped = partRuns, h.mostHeaped
	}
	peak := v.ofAllCallers(h.peak.total())
	resting := min(v.ofAllCallers(h.resident().total()), peak)
	return []process.Charge{
		{Name: partRuntime, Bytes: v.patternsHeld(), When: serving},
		{Name: partMapped, Bytes: sat.Sum(v.weights.mapped, v.tablesRead), When: serving, Droppable: true, Margin: v.tablesAround},
		{Name: partInputs, Bytes: h.inputs, Per: perStream, When: running},
		{Name: partCache, Bytes: h.cache, Per: perStream, When: serving, Margin: sat.Percent(h.cache, cacheMarginPercent)},
		{Name: name, Bytes: resting, When: serving, Margin: sat.Percent(v.ofAllCallers(heaped), heapMarginPercent)},
		{Name: name, Bytes: peak - resting, When: running},
	}
}

// fileCharges returns what loading from bytes adds. Python's session keeps them for good. While it loads,
// its binding has a copy of them, and the parsed message another.
func (v *service) fileCharges(others []process.Charge) []process.Charge {
	const copiesWhileParsing = 2
	file := v.weights.stored
	loading, _ := v.ownTotal(others, process.Loading)
	return []process.Charge{
		{Name: partFile, Bytes: file},
		{Name: partLoading, Bytes: max(sat.Mul(file, copiesWhileParsing)-loading, 0), When: process.Loading},
	}
}

// reloadCharges returns what it adds to load a new session while the old one is still there.
func (v *service) reloadCharges(others []process.Charge) []process.Charge {
	old, margin := v.ownTotal(others, process.Serving, process.Running)
	// The old session's weights stay in the heap once they are freed, until the next session takes their place.
	// Two sessions' weights lie among one another there, and so leave holes as large again.
	heaped := v.weights.madeOnHeap
	return []process.Charge{
		{Name: partReplaced, Bytes: old - heaped, When: process.Loading, Margin: margin},
		{Name: partReplaced, Bytes: heaped},
		{Name: partFreed, Bytes: heaped, Margin: sat.Sum(heaped, v.weights.allHoles())},
	}
}

// ownTotal returns the bytes and the margins of the charges that are held always or in one of the phases,
// without the library, which sessions share.
func (v *service) ownTotal(charges []process.Charge, phases ...process.Phase) (bytes, margin int64) {
	for _, c := range charges {
		if c.Per == process.PerStream {
			c.Bytes = sat.Mul(c.Bytes, v.callers)
		}
		if c.When == process.Always || slices.Contains(phases, c.When) {
			bytes = sat.Sum(bytes, c.Bytes)
			if c.Per != process.PerProcess {
				margin = sat.Sum(margin, c.Margin)
			}
		}
	}
	return bytes - sessionBytes, margin
}

// freed returns the heap that loading frees and glibc keeps: the optimizers' temporaries, and the weights
// on the heap that their results replaced.
func (w *weights) freed() int64 {
	return sat.Sum(sat.Percent(w.rewrittenOnHeap, freedPercent), min(w.discarded, w.rewrittenOnHeap))
}

// allHoles returns what may stay of the originals on the heap that packed copies replaced. A copy is aligned, so it
// does not quite fit where one of its size was, until several such holes have joined.
func (w *weights) allHoles() int64 { return sat.Percent(w.unpacked, holePercent) }

// holes returns what usually does.
func (w *weights) holes() int64 { return min(w.allHoles(), maxHoleBytes) }

// loadingCopies returns the most that loading holds beyond what it keeps. The holes take some of it.
func (w *weights) loadingCopies() int64 {
	// Packing frees an original once it has its copy, or in a body once all that the body reads have theirs.
	packing := max(w.largestPacked-w.holes()/2, w.packedByBody-w.holes())

	// Before that there are no packed copies yet, though most have their originals in their place.
	before := max(
		// The largest weight is held twice for a moment.
		w.largest-w.holes()/2,
		// Most of the float16 originals lie beside their widened copies.
		sat.Percent(w.widened, widenedPercent)-w.holes(),
		// A pass frees the constants that it has replaced only when it ends, and has temporaries of its own.
		sat.Sum(max(w.replacedStored, w.replacedMade), w.temporaries),
	) - w.packedBeside

	// First of all, the weights in bodies are held three times while the file is parsed.
	parsing := sat.Sum(w.stored, sat.Mul(w.storedInBodies, 2)) - sat.Sum(w.embedded, w.attributes, w.packed, w.rewritten)
	return max(packing, before, parsing, 0)
}
