// Package transform rewrites an inferred graph as OpenVINO's CPU plugin does, as far as that changes memory.
package transform

import (
	"context"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

const (
	transformation = "Transformation"
	common         = "ApplyCommonGraphOptimizations"
)

// rewriting holds the passes that make the plugin's nodes from the model's.
var rewriting = []pass.Pass[*Unit]{
	{Name: "fold-constants", Stage: transformation, Run: (*Unit).FoldConstants},
	{Name: "decompose", Stage: transformation, Run: decompose, Needs: slices.Sorted(maps.Keys(decompositions))},
	{Name: "simplify-shapes", Stage: transformation, Run: simplifyShapes, Needs: needs(op.Shape)},
	{Name: "convert-precision", Stage: transformation, Run: convertPrecision},
	{Name: "join-transposes", Stage: transformation, Run: joinTransposes,
		Needs: needs(op.Transpose, op.LSTM, op.GRU, op.RNN)},
	{Name: "drop-noops", Stage: transformation, Run: dropNoOps},
	{Name: "drop-dead-nodes", Stage: transformation, Run: (*Unit).DropDeadNodes},
	{Name: "merge-repeats", Stage: transformation, Run: mergeRepeats,
		Needs: needs(op.Shape, op.Where, op.LayerNormalization)},
	{Name: "lower-quantization", Stage: transformation, Run: lowerQuantization,
		Needs: needs(op.DequantizeLinear, op.FakeQuantize)},
	{Name: "fuse-norms", Stage: transformation, Run: fuseNorms, Needs: needs(op.ReduceMean)},
	{Name: "fuse-activations", Stage: transformation, Run: fuseActivations, Needs: needs(op.Mul)},
	{Name: "fuse-rope", Stage: transformation, Run: fuseRoPE, Needs: needs(op.Concat)},
	{Name: "join-slices", Stage: transformation, Run: joinSlices, Needs: needs(op.Slice)},
	{Name: "fuse-shuffles", Stage: transformation, Run: fuseShuffles, Needs: needs(op.Transpose)},
	{Name: "fuse-kv-cache", Stage: transformation, Run: fuseKVCache, Needs: needs(op.ReadValue)},
	{Name: "scale-keys", Stage: transformation, Run: scaleKeys,
		Needs: needs(op.MatMul, op.ScaledDotProductAttention, op.Attention, op.MSMultiHeadAttention)},
	{Name: "hoist-elementwise", Stage: transformation, Run: hoistElementwise,
		Needs: needs(op.Reshape, op.Flatten, op.Squeeze, op.Unsqueeze, op.Transpose, op.Expand, op.DepthToSpace)},
	{Name: "fuse-attention", Stage: transformation, Run: fuseAttention,
		Needs: needs(op.Softmax, op.ScaledDotProductAttention)},
	{Name: "fuse-decompression", Stage: common, Run: fuseDecompression,
		Needs: needs(op.Conv, op.ConvTranspose, op.Gather, op.Gemm, op.MatMul)},
	{Name: "fuse-post-ops", Stage: common, Run: fusePostOps},
	{Name: "fuse-elementwise", Stage: common, Run: fuseElementwise},
	{Name: "insert-reorders", Stage: "InitEdges", Run: insertReorders, Needs: needs(op.Conv, op.ConvTranspose)},
}

// planning holds the passes that change no node, and so suit an execution graph too.
var planning = []pass.Pass[*Unit]{
	{Name: "sort-depth-first", Stage: "SortTopologically", Run: sortDepthFirst},
	{Name: "share-storage", Stage: "ResolveInPlaceEdges", Run: shareStorage},
}

func needs(operators ...graph.Op) []graph.Op { return operators }

// ordering lists the passes that must come before others. A test holds the table to it.
var ordering = []struct{ first, then, why string }{
	{"fold-constants", "convert-precision", "shape arithmetic folds at its own width"},
	{"fold-constants", "decompose", "a broadcast to a constant shape stays whole"},
	{"decompose", "convert-precision", "the pieces have the model's types"},
	{"simplify-shapes", "convert-precision", "it reads the indices that inference read, and not their casts"},
	{"simplify-shapes", "merge-repeats", "it makes all readers of one size alike"},
	{"drop-noops", "merge-repeats", "a cast that changes nothing would tell two nodes apart"},
	{"simplify-shapes", "drop-dead-nodes", "it leaves the arithmetic of shapes unread"},
	{"join-transposes", "drop-noops", "two transpositions may cancel"},
	{"join-transposes", "scale-keys", "a product takes in only a transposition that it reads directly"},
	{"fuse-kv-cache", "scale-keys", "attention with a cache stays whole"},
	{"scale-keys", "hoist-elementwise", "the scale moves on up, to the keys' projection"},
	{"fuse-activations", "hoist-elementwise", "a spelt-out GELU moves as one"},
	{"hoist-elementwise", "fuse-post-ops", "it brings functions to the kernels that can apply them"},
	{"convert-precision", "drop-noops", "it leaves casts that change nothing"},
	{"drop-noops", "drop-dead-nodes", "a dropped reshape no longer reads its shape"},
	{"drop-dead-nodes", "fuse-norms", "a dead reader would keep an inner value alive"},
	{"lower-quantization", "fuse-post-ops", "it gives each reader its own dequantisation to absorb"},
	{"fuse-norms", "fuse-activations", "both are made of elementwise nodes"},
	{"fuse-activations", "fuse-post-ops", "a post-operation has one input, and a spelt-out GELU reads it twice"},
	{"fuse-rope", "join-slices", "the two halves belong to the rotation"},
	{"fuse-rope", "fuse-attention", "the transposition before a rotation belongs to the rotation"},
	{"fuse-kv-cache", "fuse-attention", "attention would absorb the nodes that lead to the cache"},
	{"fuse-attention", "fuse-post-ops", "the scaling of the scores belongs to attention"},
	{"fuse-post-ops", "fuse-elementwise", "chains take only what no convolution took"},
	{"fuse-elementwise", "insert-reorders", "a reorder would cut a chain"},
	{"insert-reorders", "sort-depth-first", "the order covers every node"},
	{"sort-depth-first", "share-storage", "overwriting is safe only in the final order"},
}

// Unit is a graph on its way through the plugin's passes.
type Unit struct {
	*pass.Unit

	// Precision is the type of floating-point activations. Undefined is float32.
	Precision graph.DType
	// Compiled says that the graph is an execution graph, whose nodes are final.
	Compiled bool
	// FromONNX says that OpenVINO's ONNX reader makes the graph, which leaves its traces.
	FromONNX bool
	// Uncached says that the plugin has no cache of kernels. It then fuses attention only where its shapes are fixed.
	Uncached bool
	// Arrange may put the sorted nodes in another order, and reports whether it did.
	Arrange func() bool

	flat  bool                            // no node has bodies
	masks map[*graph.Value][]*graph.Value // what attention has made of each mask index

	depthFirst bool
	marks      []mark  // by value ID; all outer between calls of Steps
	places     []Place // by value ID
}

// Names returns the names of the passes, in order.
func Names() []string { return pass.Names(slices.Concat(rewriting, planning)) }

// Run runs the passes.
func (u *Unit) Run(ctx context.Context) error {
	if u.Compiled {
		return pass.Run(ctx, u, planning)
	}
	u.flat = !slices.ContainsFunc(u.Graph.Nodes, func(n *graph.Node) bool { return n.Bodies != nil })
	u.masks = map[*graph.Value][]*graph.Value{}
	return pass.Run(ctx, u, slices.Concat(rewriting, planning))
}
