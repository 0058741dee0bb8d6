// Package optimize rewrites an inferred graph as onnxruntime does when it loads a model for its CPU provider,
// as far as that changes memory. It also has the order in which the nodes then run, and the weak shapes by which
// their tensors share buffers.
//
// The result has the real graph's tensors and their sizes. It is not meant to be computed.
package optimize

import (
	"context"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A Level is one of onnxruntime's levels of graph optimisation.
type Level int

// The levels. Each includes those before it.
const (
	None Level = iota
	Basic
	Extended
	All
)

// The operator sets that brought these operators. From then on the basic level makes them; before, the extended.
const (
	layerNormOpset = 17
	geluOpset      = 20
)

// transformers returns the passes in the order of graph_transformer_utils.cc, for a model of the given operator set.
// A pass's stage is the lowest level that runs it.
func transformers(opset int64) []pass.Pass[*Optimizer] {
	basicSince := func(first int64) Level {
		if opset >= first {
			return Basic
		}
		return Extended
	}
	return []pass.Pass[*Optimizer]{
		from(None, "expand-functions", (*Optimizer).expandFunctions, op.CastLike, op.HardSwish, op.Mish, op.Swish),
		from(None, "copy-dequantizers", (*Optimizer).copyDequantizers, op.DequantizeLinear),

		from(Basic, "simplify", (*Optimizer).simplify),
		from(Basic, "fuse-reciprocals", (*Optimizer).fuseReciprocals, op.Div),
		from(Basic, "fold-into-convolutions", (*Optimizer).foldIntoConvolutions, op.Conv, op.Pad),
		from(Basic, "make-gemms", (*Optimizer).makeGemms, op.MatMul),
		from(Basic, "merge-transposes", (*Optimizer).mergeTransposes, op.Transpose),

		from(None, "widen-float16", (*Optimizer).widenFloat16),

		from(Extended, "fuse-quantized-groups", (*Optimizer).fuseQuantizedGroups, op.QuantizeLinear),
		from(Extended, "fuse-integer-products", (*Optimizer).fuseIntegerProducts,
			op.DequantizeLinear, op.MatMulInteger, op.MSMatMulNBits),
		from(Extended, "fuse-activations", (*Optimizer).fuseActivations, op.Conv, op.Gemm, op.MatMul),
		from(basicSince(geluOpset), "fuse-gelus", (*Optimizer).fuseGelus, op.Erf, op.Tanh),
		from(basicSince(layerNormOpset), "fuse-layer-norms", (*Optimizer).fuseLayerNorms, op.ReduceMean),
		from(Extended, "fuse-rms-norms", (*Optimizer).fuseRMSNorms, op.ReduceMean),
		from(Extended, "fuse-gelu-biases", (*Optimizer).fuseGeluBiases, op.Erf, op.Gelu, op.Tanh),
		from(Extended, "fuse-skip-layer-norms", (*Optimizer).fuseSkipLayerNorms, op.LayerNormalization, op.ReduceMean),
		from(Extended, "fuse-quick-gelus", (*Optimizer).fuseQuickGelus, op.Sigmoid, op.Swish),
		from(Extended, "fuse-into-matmuls", (*Optimizer).fuseIntoMatMuls, op.MatMul),

		from(All, "block-channels", (*Optimizer).blockChannels,
			op.AveragePool, op.Conv, op.GlobalAveragePool, op.GlobalMaxPool, op.MaxPool, op.MSFusedConv),
	}
}

// ordering lists the passes that must come before others. A test holds the table to it.
var ordering = []struct{ first, then, why string }{
	{"expand-functions", "simplify", "the Cast of a CastLike may change nothing"},
	{"expand-functions", "fuse-quick-gelus", "a Swish is fused from its definition"},
	{"copy-dequantizers", "fuse-quantized-groups", "a kernel absorbs only a DequantizeLinear of its own"},
	{"simplify", "fold-into-convolutions", "a scale must be a constant by then"},
	{"simplify", "make-gemms", "folded shapes tell which operands can be flattened"},
	{"fuse-reciprocals", "fuse-rms-norms", "the norm's pattern has a quotient"},
	{"fold-into-convolutions", "fuse-activations", "a batch normalization lies between a Conv and its activation"},
	{"make-gemms", "fuse-activations", "a Gemm takes an activation, and a MatMul does not"},
	{"make-gemms", "fuse-into-matmuls", "a FusedMatMul takes no bias"},
	{"merge-transposes", "fuse-into-matmuls", "a product absorbs one Transpose of each operand"},
	{"widen-float16", "fuse-activations", "the fused kernels are for float32"},
	{"fuse-gelus", "fuse-gelu-biases", "the bias joins a whole GELU"},
	{"fuse-gelus", "fuse-into-matmuls", "a product would absorb the GELU's factor of a half"},
	{"fuse-layer-norms", "fuse-rms-norms", "a layer normalization has an RMS one inside it"},
	{"fuse-layer-norms", "fuse-skip-layer-norms", "the sum joins a whole normalization"},
	{"fuse-activations", "block-channels", "a blocked Conv takes over the activation of a fused one"},
}

// from returns a pass of the given level and those above. It finds work only in a model that has
// one of the operators, if any are listed.
func from(level Level, name string, transform func(*Optimizer), needs ...graph.Op) pass.Pass[*Optimizer] {
	run := func(o *Optimizer) error {
		o.resolves = 0
		if o.resolve(func() { transform(o) }); o.resolves > 0 {
			o.LevelUsed = max(o.LevelUsed, level)
		}
		return nil
	}
	return pass.Pass[*Optimizer]{Name: name, Stage: stageNames[level], Run: run, Needs: needs}
}

// stageNames are what a trace calls the work of each level.
var stageNames = [...]string{None: "TransformGraph", Basic: "Level1", Extended: "Level2", All: "Level3"}

// Names returns the names of the passes, in order.
func Names() []string { return pass.Names(transformers(0)) }

// Options are the session's options, and the facts of the model and the machine, that the passes depend on.
type Options struct {
	Level Level
	Opset int64 // the model's version of the default operator set
	// BlockChannels is how many float32 channels fill a vector register, and so a block of the NCHWc layout.
	BlockChannels int64
	// FixedSizes says that the session is told the inputs' sizes when it loads.
	FixedSizes bool
}

// An Optimizer is a graph on its way through the passes.
type Optimizer struct {
	*pass.Unit
	Options
	Depths Depths
	// LevelUsed is the highest level that has changed the graph. Any from there up gives the same one.
	LevelUsed Level

	graphDepths map[*graph.Graph]int
	shapes      []weakShape // by value ID
	// numbers are the nodes' indices in onnxruntime's graph, counted from 1. They decide the order of a run.
	numbers    map[*graph.Node]int
	lastNumber int
	deadEnds   map[*graph.Value]bool // the outputs of the nodes that led nowhere in the file
	changed    bool                  // since the graph was last tidied
	resolves   int                   // how often the present pass has changed it

	repeats   pass.Repeats
	positions []int // by value ID, for producersOf; all 0 between its calls
}

// New returns an optimizer whose graph is what onnxruntime makes of the file before it transforms anything.
func New(u *pass.Unit, options Options) *Optimizer {
	o := &Optimizer{
		Unit:        u,
		Options:     options,
		Depths:      make(Depths, u.NumValues),
		graphDepths: map[*graph.Graph]int{},
		numbers:     make(map[*graph.Node]int, len(u.Graph.Nodes)),
		deadEnds:    map[*graph.Value]bool{},
		repeats:     pass.Repeats{MaxElements: maxSharedElements, May: mayShare},
	}
	o.resolve(o.loadGraph)
	return o
}

// Run runs the passes of the level. It leaves the nodes in the order of a run.
func (o *Optimizer) Run(ctx context.Context) error {
	above := func(p pass.Pass[*Optimizer]) bool { return slices.Contains(stageNames[o.Level+1:], p.Stage) }
	return pass.Run(ctx, o, slices.DeleteFunc(transformers(o.Opset), above))
}

// resolve runs one step, and reports whether it changed the graph. If so, it does what onnxruntime's
// Graph::Resolve does: it sorts the nodes, and infers shapes again.
func (o *Optimizer) resolve(step func()) bool {
	step()
	if !o.changed {
		return false
	}
	o.changed = false
	o.resolves++
	o.tidy(o.Graph)
	o.inferShapes(o.Graph)
	return true
}

// replace puts nodes, or nothing, in n's place.
func (o *Optimizer) replace(n *graph.Node, with ...*graph.Node) {
	o.Replace(n, with...)
	o.changed = true
}

// like returns a new value of which as much is known as of v.
func (o *Optimizer) like(v *graph.Value, suffix string, t graph.DType) *graph.Value {
	made := o.Like(v, suffix, t)
	o.learn(made, o.shape(v))
	return made
}

// maxParts ends a run of fusions into one node, each of which copies its list of parts. No real model comes near it.
const maxParts = 64

// fuse replaces nodes, given in an order that computes the last, by a new one with the operator's own inputs.
// It returns nil and changes nothing if another node needs an inner value.
func (o *Optimizer) fuse(
	operator graph.Op, attrs graph.Attrs, inputs []*graph.Value, nodes ...*graph.Node,
) *graph.Node {
	if slices.ContainsFunc(nodes, func(n *graph.Node) bool { return len(n.Parts) > maxParts }) {
		return nil
	}
	fused := o.Fuse(graph.Node{Op: operator, Type: typeOf(operator), Attrs: attrs}, nodes...)
	if fused != nil {
		fused.Inputs = slices.Clone(inputs)
		o.changed = true
	}
	return fused
}

// absorb makes a node do the work of its only reader too, with new inputs. It keeps its number.
func (o *Optimizer) absorb(n, reader *graph.Node, inputs ...*graph.Value) {
	if fused := o.fuse(n.Op, n.Attrs, inputs, n, reader); fused != nil {
		fused.Name = n.Label()
		o.numbers[fused] = o.numbers[n]
	}
}

// apply returns a new node that computes out.
func apply(operator graph.Op, attrs graph.Attrs, out *graph.Value, inputs ...*graph.Value) *graph.Node {
	n := pass.Apply(operator, attrs, out, inputs...)
	n.Type = typeOf(operator)
	return n
}

// typeOf returns an operator's name without the prefix that stands for its domain.
func typeOf(operator graph.Op) string {
	return string(operator[strings.LastIndexByte(string(operator), '.')+1:])
}
