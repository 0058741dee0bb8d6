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

// A transformer is a pass, with the lowest level that runs it.
type transformer struct {
	name  string
	level Level
	run   func(*Optimizer)
	needs []graph.Op
	// basicFrom, if set, is the operator set from which the basic level runs it too.
	basicFrom int64
}

// transformers are in the order of graph_transformer_utils.cc.
var transformers = []transformer{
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
	from(Extended, "fuse-gelus", (*Optimizer).fuseGelus, op.Erf, op.Tanh).basicSince(geluOpset),
	from(Extended, "fuse-layer-norms", (*Optimizer).fuseLayerNorms, op.ReduceMean).basicSince(layerNormOpset),
	from(Extended, "fuse-rms-norms", (*Optimizer).fuseRMSNorms, op.ReduceMean),
	from(Extended, "fuse-gelu-biases", (*Optimizer).fuseGeluBiases, op.Erf, op.Gelu, op.Tanh),
	from(Extended, "fuse-skip-layer-norms", (*Optimizer).fuseSkipLayerNorms, op.LayerNormalization, op.ReduceMean),
	from(Extended, "fuse-quick-gelus", (*Optimizer).fuseQuickGelus, op.Sigmoid, op.Swish),
	from(Extended, "fuse-into-matmuls", (*Optimizer).fuseIntoMatMuls, op.MatMul),

	from(All, "block-channels", (*Optimizer).blockChannels,
		op.AveragePool, op.Conv, op.GlobalAveragePool, op.GlobalMaxPool, op.MaxPool, op.MSFusedConv),
}

// from returns a transformer of the given level and those above. It finds work only in a model that has
// one of the operators, if any are listed.
func from(level Level, name string, run func(*Optimizer), needs ...graph.Op) transformer {
	return transformer{name: name, level: level, run: run, needs: needs}
}

func (t transformer) basicSince(opset int64) transformer {
	t.basicFrom = opset
	return t
}

// stageNames are what a trace calls the work of each level.
var stageNames = [...]string{None: "TransformGraph", Basic: "Level1", Extended: "Level2", All: "Level3"}

// Names returns the names of the passes, in order.
func Names() []string {
	var names []string
	for _, t := range transformers {
		names = append(names, t.name)
	}
	return names
}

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

	shapes []weakShape // by value ID
	// numbers are the nodes' indices in onnxruntime's graph, counted from 1. They decide the order of a run.
	numbers    map[*graph.Node]int
	lastNumber int
	deadEnds   map[*graph.Value]bool // the outputs of the nodes that led nowhere in the file
	changed    bool                  // since the graph was last tidied

	identities map[*graph.Value]int // of constants: see identity
	constants  map[string]int       // the identities of small constants, by their contents
	positions  []int                // by value ID, for producersOf; all 0 between its calls
}

// New returns an optimizer whose graph is what onnxruntime makes of the file before it transforms anything.
func New(u *pass.Unit, options Options) *Optimizer {
	o := &Optimizer{
		Unit:       u,
		Options:    options,
		numbers:    make(map[*graph.Node]int, len(u.Graph.Nodes)),
		deadEnds:   map[*graph.Value]bool{},
		identities: map[*graph.Value]int{},
		constants:  map[string]int{},
	}
	o.resolve(o.loadGraph)
	return o
}

// Run runs the passes of the level. It leaves the nodes in the order of a run.
func (o *Optimizer) Run(ctx context.Context) error {
	var passes []pass.Pass[*Optimizer]
	for _, t := range transformers {
		level := t.level
		if t.basicFrom > 0 && o.Opset >= t.basicFrom {
			level = Basic
		}
		if level > o.Level {
			continue
		}
		run := func(o *Optimizer) error {
			o.resolve(func() { t.run(o) })
			return nil
		}
		stage := stageNames[t.level]
		passes = append(passes, pass.Pass[*Optimizer]{Name: t.name, Stage: stage, Run: run, Needs: t.needs})
	}
	return pass.Run(ctx, o, passes)
}

// resolve runs one step, and reports whether it changed the graph. If so, it does what onnxruntime's
// Graph::Resolve does: it sorts the nodes, and infers shapes again.
func (o *Optimizer) resolve(step func()) bool {
	step()
	if !o.changed {
		return false
	}
	o.changed = false
	o.tidy(o.Graph)
	o.inferShapes(o.Graph)
	return true
}

// replace puts nodes, or nothing, in n's place.
func (o *Optimizer) replace(n *graph.Node, with ...*graph.Node) {
	o.Replace(n, with...)
	o.changed = true
}

// alias makes later nodes read another value in v's place.
func (o *Optimizer) alias(v, other *graph.Value) {
	o.Use(v).Alias = other
	o.Use(other).Count += o.Use(v).Count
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
