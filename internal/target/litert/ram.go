package litert

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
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

	idlePythonMiB = 35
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
func (h *held) Serve(_ context.Context, r target.Request) (target.Process, error) {
	streams := int64(len(r.Report.Streams))
	size := func(e dim.Expr) int64 { return r.Binding.Range(e).Hi }
	each := func(name string, bytes int64, accuracy stats.Accuracy) stats.Figure {
		return stats.Figure{Name: name, Bytes: size(dim.Of(bytes).Times(streams)), Accuracy: accuracy}
	}
	p := h.program
	var packed int64
	for _, c := range p.Cached {
		packed = target.Sum(packed, size(c.Size))
	}
	activations := r.Report.Part(stats.PartActivations)
	activations.Name = "tensors in the arena"
	library := stats.Figure{Name: "library code", Bytes: libraryBytes, Accuracy: stats.Estimate}
	if h.delegated > 0 {
		activations.Name = "tensors in the arena and workspace"
		library.Bytes = delegateLibraryBytes
	}
	objects := each("interpreter's objects", size(h.objects), stats.Estimate)
	anonymous := []stats.Figure{
		activations,
		each("unpacked weights and state", size(p.State), p.Accuracy.State),
		each("XNNPACK's copy of the weights", packed, stats.Estimate),
		objects,
	}
	buffers := target.Sum(size(h.pointerTables), size(h.temporaries), size(h.packing))
	keptBuffers := each("kernels' buffers", buffers, stats.Estimate)
	allBuffers := each(keptBuffers.Name, target.Sum(buffers, size(h.blocking)), stats.Estimate)
	weights := stats.Figure{Name: "weights in the mapped file", Bytes: size(p.InPlace), Accuracy: stats.Estimate}

	ram := target.SumRAM(append(anonymous, allBuffers, weights, library)...)
	ram.AnonymousBytes = target.Sum(target.SumRAM(anonymous...).Bytes, keptBuffers.Bytes)
	ram.LimitBytes = target.Sum(ram.Bytes, ram.Bytes/100*marginPercent, marginBytes)
	ram.Note = fmt.Sprintf(target.HostNote, idlePythonMiB)
	// The delegate packs its weights and clears its workspace while loading. Arenas are first touched by a request.
	ram.LoadBytes = target.Sum(library.Bytes, objects.Bytes)
	if h.delegated > 0 {
		ram.LoadBytes = target.Sum(ram.AnonymousBytes, weights.Bytes, library.Bytes)
	}
	return target.Process{RAM: ram, Records: []stats.Manager{h.persistentRecord(r.Binding)}}, nil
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
