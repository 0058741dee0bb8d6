package litert

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// These are fitted to the files of the corpus, with LiteRT 2.4.1 on x86-64 Linux.
const (
	libraryBytes         = 2_750_000 // of code that the builtin kernels touch
	delegateLibraryBytes = 3_300_000
	interpreterBytes     = 102_000 // the interpreter and its table of operators
	subgraphBytes        = 40_000  // each further subgraph
	tensorBytes          = 450
	scaleBytes           = 20 // each scale and zero point of a tensor, and the multiplier made of them
	delegatedBytes       = 3_000
	// maxBlockingBytes is the most that a float product takes to lay out blocks of its operands.
	maxBlockingBytes    = 2_200_000
	threadBlockingBytes = 700_000

	idlePythonBytes = 35 << 20
)

// The limit's margin covers the largest measured shortfall of the prediction.
const (
	marginPercent = 10
	marginBytes   = 1 << 20
)

// held is what an interpreter holds besides its program's regions.
type held struct {
	program *target.Program
	threads int64

	persistent    []dim.Expr // the tensors in the persistent arena
	temporaries   dim.Expr   // those that kernels keep on the heap
	pointerTables dim.Expr
	delegated     int64    // operators
	packing       dim.Expr // the buffer in which builtin kernels lay out the operands of an 8-bit product; it is kept
	blocking      dim.Expr // the same for floats; it is freed after each product
	objects       dim.Expr
}

// noteKernel counts the buffers in which a builtin kernel multiplies matrices.
func (h *held) noteKernel(n *graph.Node) {
	switch n.Type {
	case "CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "BATCH_MATMUL":
	default:
		return
	}
	weights := n.Input(1)
	if isFloat(weights) {
		blocks := dim.Min(bytesOf(weights).Times(2), dim.Of(maxBlockingBytes))
		if h.threads > 1 && n.Type == "CONV_2D" { // each thread then unfolds patches of the image too
			patches := rows(output(n)).Mul(window(n)).Mul(axis(weights, -1)).Times(wordBytes)
			blocks = blocks.Add(dim.Min(patches, dim.Of(threadBlockingBytes*h.threads)))
		}
		h.blocking = dim.Max(h.blocking, blocks)
		return
	}
	depth := axis(weights, -1)
	if n.Type == "CONV_2D" {
		depth = depth.Mul(window(n))
	}
	if vectors := rows(output(n)); dim.Less(dim.One, vectors) { // one vector is multiplied where it lies
		h.packing = dim.Max(h.packing, bytesOf(weights).Add(vectors.Mul(depth.Plus(wordBytes))))
	}
}

// countObjects estimates the interpreter's own records of the model.
func (h *held) countObjects() {
	p := h.program
	subgraphs := int64(len(p.Model.Uncalled))
	for n := range p.Graph.AllNodes() {
		subgraphs += int64(len(n.Bodies))
	}
	h.objects = dim.Of(interpreterBytes + subgraphs*subgraphBytes + h.delegated*delegatedBytes)
	for _, v := range p.Values {
		h.objects = h.objects.Plus(tensorBytes + int64(v.Scales)*scaleBytes)
		if v.Type.Bits() >= 8 && isSparse(v) { // an int32 index for each element that is stored
			h.objects = h.objects.Plus(v.Weight.Bytes / (v.Type.Bits() / 8) * wordBytes)
		}
	}
}

// Serve implements [target.Lowered]. Each stream is an interpreter of its own, and they share the mapped file.
func (h *held) Serve(_ context.Context, r target.Request) (target.Usage, error) {
	size := func(e dim.Expr) int64 { return r.Binding.Range(e).Hi }
	p := h.program
	var packed int64
	for _, c := range p.Cached {
		packed = sat.Sum(packed, size(c.Size))
	}
	// Arenas are first touched by a request, but the delegate packs its weights and clears its workspace while loading.
	touched, tensorsName := process.Serving, "tensors in the arena"
	library := process.Charge{Name: "library code", Bytes: libraryBytes, Fitted: "libraryBytes"}
	if h.delegated > 0 {
		touched, tensorsName = process.Always, "tensors in the arena and workspace"
		library.Bytes, library.Fitted = delegateLibraryBytes, "delegateLibraryBytes"
	}
	library.Per, library.Droppable, library.Accuracy = process.PerProcess, true, stats.Estimate

	const each, estimate = process.PerStream, stats.Estimate
	buffers := sat.Sum(size(h.pointerTables), size(h.temporaries), size(h.packing))
	charges := []process.Charge{
		{Name: tensorsName, Bytes: r.Held.Activations.Bytes, Per: each, When: touched, Accuracy: r.Held.Activations.Accuracy},
		{Name: "unpacked weights and state", Bytes: size(p.State), Per: each, When: touched, Accuracy: p.Accuracy.State},
		{Name: "XNNPACK's copy of the weights", Bytes: packed, Per: each, When: touched, Accuracy: estimate},
		{Name: "interpreter's objects", Bytes: size(h.objects), Per: each, Accuracy: estimate},
		{Name: "kernels' buffers", Bytes: buffers, Per: each, When: touched, Accuracy: estimate},
		{Name: "kernels' buffers", Bytes: size(h.blocking), Per: each, When: process.Running, Accuracy: estimate},
		{Name: "weights in the mapped file", Bytes: size(p.InPlace), When: touched, Droppable: true, Accuracy: estimate},
		library,
	}
	bill := process.Bill{Charges: charges, MarginPercent: marginPercent, MarginBytes: marginBytes, HostBytes: idlePythonBytes}
	return target.Usage{Bill: bill, Records: []stats.Manager{h.persistentRecord(r.Binding)}}, nil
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
