package litert

import (
	"context"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/xnnpack"
	"github.com/memstat/memstat/stats"
)

// These are fitted by tools/oracle/refit.py, to LiteRT 2.4.1 on x86-64 Linux.
// threadedLibraryBytes stays above its fit, which rests on six rows, since the largest of those need it.
const (
	libraryBytes         = 2_800_000 // of code that any model touches
	delegateLibraryBytes = 600_000   // more, once the delegate takes an operator
	threadedLibraryBytes = 600_000   // more, once a builtin convolution runs on several threads
	kernelBytes          = 20_000    // more, for each builtin kernel and type
	threadBytes          = 20_000    // each further thread
	interpreterBytes     = 102_000   // the interpreter and its table of operators
	subgraphBytes        = 30_000    // each further subgraph
	tensorBytes          = 1_200
	scaleBytes           = 50 // each scale and zero point of a tensor, and the multiplier made of them
)

// These are read off single measurements.
const (
	// maxBlockingBytes is the most that a float product takes to lay out blocks of its operands.
	maxBlockingBytes    = 2_200_000
	threadBlockingBytes = 700_000 // more, for each thread of a convolution
	// A subgraph's arena left from 1 to 5 holes before the heap settled. glibc's cache of the scraps between them takes 7.
	usualHoles, mostHoles = 3, 8
)

// The limit's margin covers the largest measured shortfall of the prediction.
const (
	marginPercent = 10
	marginBytes   = 1 << 20
	// borrowedHoles is for the blocks that kernels free. As with float16 weights, the heap may hold three where one is in use.
	borrowedHoles = 2
)

const hostNote = "Your own program comes on top (--base): an idle Python process with LiteRT takes about 35 MiB."

// holes names the memory that was freed, and that the heap has neither used again nor returned.
const holes = "holes in the heap"

// estimate returns a charge that each interpreter makes.
func estimate(name string, bytes int64, when process.Phase) process.Charge {
	return process.Charge{Name: name, Bytes: bytes, Per: process.PerStream, When: when, Accuracy: stats.Estimate}
}

// Serve implements [target.Lowered]. Each stream is an interpreter of its own, and they share the mapped file.
func (h *held) Serve(_ context.Context, r target.Request) (target.Usage, error) {
	tensors, regrowth, err := h.running(r.Binding)
	if err != nil {
		return target.Usage{}, err
	}
	tensors[0].Accuracy = r.Held.Activations.Accuracy
	bill := process.Bill{
		Charges:       slices.Concat(tensors, h.loaded(r.Binding)),
		MarginPercent: marginPercent, MarginBytes: marginBytes, Note: hostNote,
		NotCounted: h.notCounted,
	}
	allow := func(name string, bytes int64, narrow string) {
		a := process.Allowance{Name: name, Bytes: bytes, Per: process.PerStream, Narrow: narrow}
		bill.Allowances = append(bill.Allowances, a)
	}
	allow("temporaries that are not modelled", r.Binding.Range(h.guessed).Hi, "")
	if len(r.Traffic.Dims) > 0 {
		allow("any mix of sizes", regrowth, "--traffic fixed")
	}
	// The interpreter keeps the tensors of each signature that it has run.
	for _, other := range h.signatures {
		b := other.program.Env.Binding()
		charges, _, err := other.running(b)
		if err != nil {
			return target.Usage{}, err
		}
		bytes := b.Range(other.guessed).Hi
		for _, c := range charges {
			bytes = sat.Sum(bytes, c.Bytes, c.Margin)
		}
		allow("other signatures", sat.Sum(bytes, sat.Percent(bytes, marginPercent)), "--entry NAME")
	}
	return target.Usage{Bill: bill, Records: []stats.Manager{h.persistentRecord(r.Binding)}}, nil
}

// running returns the charges for running the program, the arenas' first. It also returns the most that
// is held twice if a slightly smaller request came before, as each block then moves to grow.
func (h *held) running(b dim.Binding) (charges []process.Charge, regrowth int64, err error) {
	blocks, loose, err := h.blocks(b)
	if err != nil {
		return nil, 0, err
	}
	size := func(e dim.Expr) int64 { return b.Range(e).Hi }
	add := func(name string, bytes int64, when process.Phase) *process.Charge {
		charges = append(charges, estimate(name, bytes, when))
		return &charges[len(charges)-1]
	}
	main, workspace, bodies := blocks[arenaPool], blocks[workspacePool], blocks[subgraphPool]

	// Arenas are first touched by a request, but the delegate clears its workspace while loading.
	tensors := "tensors in the arena"
	if len(h.partitions) > 0 {
		tensors = "tensors in the arena and workspace"
	}
	add(tensors, sat.Sum(main.touched, bodies.touched, loose), process.Serving)
	add(tensors, workspace.touched, process.Always)

	// One block moves at a time. A new arena then holds only the copy, but a new workspace is cleared whole.
	const growing = "a block while it grows"
	twice := max(main.whileMoving(), bodies.whileMoving())
	if len(h.pauses[arenaPool]) > 0 { // the later partitions are then prepared in the first request
		twice = max(twice, workspace.outgrown)
	} else {
		add(growing, workspace.outgrown, process.Loading)
	}
	// The limit also holds if the heap keeps all that was outgrown.
	kept := sat.Sum(leftInHeap(main.outgrown), leftInHeap(bodies.outgrown), leftInHeap(workspace.outgrown))
	add(growing, twice, process.Running).Margin = max(kept-twice, 0)

	// A subgraph's arena is freed after each run. Its hole is then just too small for the next, as that is aligned anew.
	hole := leftInHeap(bodies.touched)
	add(holes, sat.Mul(hole, usualHoles), process.Serving).Margin = sat.Mul(hole, mostHoles-usualHoles)

	const state = "unpacked weights and state"
	add(state, size(h.program.State), process.Serving).Accuracy = h.program.Accuracy.State
	for _, variable := range h.variables {
		add(state, size(variable), process.Serving)
	}

	const buffers = "kernels' buffers"
	packing := packingBytes(h.products, b)
	add(buffers, size(h.pointerTables), process.Always)
	add(buffers, sat.Sum(size(h.temporaries), packing), process.Serving)
	borrowed := size(h.borrowed)
	add(buffers, borrowed, process.Running).Margin = borrowedHoles * leftInHeap(borrowed)
	return charges, sat.Sum(main.touched, workspace.touched, packing), nil
}

// loaded returns the charges for the model as a whole, whichever of its signatures run.
func (h *held) loaded(b dim.Binding) (charges []process.Charge) {
	p := h.program
	var packed, scales, indices int64
	for _, c := range p.Cached {
		packed = sat.Sum(packed, b.Range(c.Size).Hi)
	}
	for _, v := range p.Values {
		scales += int64(v.Scales)
		if v.Type.Bits() >= 8 && v.Sparse && v.Weight != nil { // each element that is stored has one
			indices += v.Weight.Bytes / (v.Type.Bits() / 8)
		}
	}
	subgraphs := int64(len(p.Model.Uncalled))
	for n := range p.Graph.AllNodes() {
		subgraphs += int64(len(n.Bodies))
	}

	own := func(name string, bytes int64, fitted string) process.Charge {
		return process.Charge{Name: name, Bytes: bytes, Per: process.PerStream, Accuracy: stats.Estimate, Fitted: fitted}
	}
	code := func(bytes int64, fitted string) process.Charge {
		return process.Charge{
			Name: stats.LibraryCode, Bytes: bytes, Per: process.PerProcess, Droppable: true,
			Accuracy: stats.Estimate, Fitted: fitted,
		}
	}
	// The builtin kernels first read the weights in a request, but the delegate packs them while loading.
	weights := estimate("weights in the mapped file", b.Range(p.InPlace).Hi, process.Always)
	weights.Per, weights.Droppable = process.PerModel, true
	if h.delegated == 0 {
		weights.When = process.Serving
	}
	widening, widened := h.widening(b)
	const objects = "interpreter's objects"
	return []process.Charge{
		own("XNNPACK's copy of the weights", packed, ""),
		widening,
		widened,
		own(objects, interpreterBytes, "interpreterBytes"),
		own(objects, (p.Settings.Int("threads")-1)*threadBytes, "threadBytes"),
		own(objects, subgraphs*subgraphBytes, "subgraphBytes"),
		own(objects, int64(len(p.Values))*tensorBytes, "tensorBytes"),
		own(objects, scales*scaleBytes, "scaleBytes"),
		own(objects, h.delegated*xnnpack.OperatorBytes, "OperatorBytes"),
		own(objects, indices*wordBytes, ""),
		weights,
		code(libraryBytes, "libraryBytes"),
		code(min(h.delegated, 1)*delegateLibraryBytes, "delegateLibraryBytes"),
		code(min(h.threaded, 1)*threadedLibraryBytes, "threadedLibraryBytes"),
		code(int64(len(h.kinds))*kernelBytes, "kernelBytes"),
	}
}

// widening returns the charges for the float32 copies from which float16 weights are packed, one at a time.
// glibc maps a block that is larger than any freed before, and returns it to the system. The others leave holes,
// which came to between one and three times the largest.
func (h *held) widening(b dim.Binding) (moment, lasting process.Charge) {
	var threshold, mapped, largest, second int64
	for _, e := range h.widened {
		if size := b.Range(e).Hi; size > threshold {
			threshold = max(threshold, leftInHeap(size))
			mapped = max(mapped, size)
		} else {
			second = max(second, min(size, largest))
			largest = max(largest, size)
		}
	}
	lasting = estimate(holes, sat.Sum(largest, second), process.Always)
	lasting.Margin = largest
	return estimate("a float16 weight while it is packed", max(mapped-lasting.Bytes, 0), process.Loading), lasting
}

func (h *held) persistentRecord(b dim.Binding) stats.Manager {
	record := stats.Manager{Name: "PersistentArena", Regions: uint64(len(h.persistent))}
	record.TotalBytes = uint64(b.Range(h.program.State).Hi)
	record.UniqueBlocks = min(record.TotalBytes, 1)
	for _, e := range h.persistent {
		size := uint64(b.Range(e).Hi)
		record.OptimalBytes += size
		record.MaxRegionBytes = max(record.MaxRegionBytes, size)
	}
	return record
}
