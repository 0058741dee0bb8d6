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
	{name: "expand-functions", run: (*Optimizer).expandFunctions, needs: needs(op.CastLike, op.HardSwish, op.Mish, op.Swish)},
	{name: "copy-dequantizers", run: (*Optimizer).copyDequantizers, needs: needs(op.DequantizeLinear)},

	{name: "simplify", level: Basic, run: (*Optimizer).simplify},
	{name: "fuse-reciprocals", level: Basic, run: (*Optimizer).fuseReciprocals, needs: needs(op.Div)},
	{name: "fold-into-convolutions", level: Basic, run: (*Optimizer).foldIntoConvolutions, needs: needs(op.Conv, op.Pad)},
	{name: "make-gemms", level: Basic, run: (*Optimizer).makeGemms, needs: needs(op.MatMul)},
	{name: "merge-transposes", level: Basic, run: (*Optimizer).mergeTransposes, needs: needs(op.Transpose)},

	{name: "widen-float16", run: (*Optimizer).widenFloat16},

	{name: "fuse-quantized-groups", level: Extended, run: (*Optimizer).fuseQuantizedGroups, needs: needs(op.QuantizeLinear)},
	{
		name: "fuse-integer-products", level: Extended, run: (*Optimizer).fuseIntegerProducts,
		needs: needs(op.DequantizeLinear, op.MatMulInteger, op.MSMatMulNBits),
	},
	{name: "fuse-activations", level: Extended, run: (*Optimizer).fuseActivations, needs: needs(op.Conv, op.Gemm, op.MatMul)},
	{name: "fuse-gelus", level: Extended, basicFrom: geluOpset, run: (*Optimizer).fuseGelus, needs: needs(op.Erf, op.Tanh)},
	{
		name: "fuse-layer-norms", level: Extended, basicFrom: layerNormOpset, run: (*Optimizer).fuseLayerNorms,
		needs: needs(op.ReduceMean),
	},
	{name: "fuse-rms-norms", level: Extended, run: (*Optimizer).fuseRMSNorms, needs: needs(op.ReduceMean)},
	{name: "fuse-gelu-biases", level: Extended, run: (*Optimizer).fuseGeluBiases, needs: needs(op.Erf, op.Gelu, op.Tanh)},
	{
		name: "fuse-skip-layer-norms", level: Extended, run: (*Optimizer).fuseSkipLayerNorms,
		needs: needs(op.LayerNormalization, op.ReduceMean),
	},
	{name: "fuse-quick-gelus", level: Extended, run: (*Optimizer).fuseQuickGelus, needs: needs(op.Sigmoid, op.Swish)},
	{name: "fuse-into-matmuls", level: Extended, run: (*Optimizer).fuseIntoMatMuls, needs: needs(op.MatMul)},

	{
		name: "block-channels", level: All, run: (*Optimizer).blockChannels,
		needs: needs(op.AveragePool, op.Conv, op.GlobalAveragePool, op.GlobalMaxPool, op.MaxPool, op.MSFusedConv),
	},
}

func needs(operators ...graph.Op) []graph.Op { return operators }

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
		passes = append(passes, pass.Pass[*Optimizer]{Name: t.name, Stage: stageNames[t.level], Run: run, Needs: t.needs})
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

// fuse replaces nodes, given in an order that computes the last, by a new one with the operator's own inputs.
// It returns nil and changes nothing if another node needs an inner value.
func (o *Optimizer) fuse(operator graph.Op, attrs graph.Attrs, inputs []*graph.Value, nodes ...*graph.Node) *graph.Node {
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
