package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// decompositions holds the operators that OpenVINO takes apart, as it reads a model or as it compiles one.
// Each function adds the pieces to a builder, or adds nothing if the node has a form that it does not know.
var decompositions = map[graph.Op]func(*builder){
	op.LayerNormalization: (*builder).layerNorm,
	op.LogSoftmax:         (*builder).logSoftmax,
	op.Expand:             (*builder).expand,
	op.Trilu:              (*builder).trilu,
	op.MatMulInteger:      (*builder).matMulInteger,

	op.LSTM:         (*builder).timeFirstSequence,
	op.GRU:          (*builder).timeFirstSequence,
	op.RNN:          (*builder).timeFirstSequence,
	op.LSTMSequence: (*builder).batchFirstSequence,
	op.GRUSequence:  (*builder).batchFirstSequence,
	op.RNNSequence:  (*builder).batchFirstSequence,

	op.MSSkipLayerNormalization:           (*builder).skipLayerNorm,
	op.MSSkipSimplifiedLayerNormalization: (*builder).skipRMSNorm,
	op.MSEmbedLayerNormalization:          (*builder).embedLayerNorm,
	op.MSAttention:                        (*builder).projectedAttention,
	op.MSGroupQueryAttention:              (*builder).groupQueryAttention,
}

// decompose replaces each operator that the plugin has no kernel for by the nodes that it runs instead.
func decompose(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		takeApart := decompositions[n.Op]
		if takeApart == nil || n.Input(0) == nil || output(n, 0) == nil && output(n, 1) == nil {
			return
		}
		b := u.build(n)
		takeApart(b)
		if b.Nodes != nil {
			b.Commit()
		}
	})
	return nil
}

// output returns n's output i, or nil if it is absent.
func output(n *graph.Node, i int) *graph.Value {
	if i >= len(n.Outputs) {
		return nil
	}
	return n.Outputs[i]
}

// wanted returns the source's output i if something reads it, and else nil.
func (b *builder) wanted(i int) *graph.Value {
	if v := output(b.Source, i); v != nil && b.Use(v).Count > 0 {
		return v
	}
	return nil
}

// givesOnlyResult reports whether the source has its first output, and nothing reads the two after it.
func (b *builder) givesOnlyResult() bool {
	return output(b.Source, 0) != nil && b.wanted(1) == nil && b.wanted(2) == nil
}

// axisOf returns n's axis counted from the first, if it is one of the given rank.
func axisOf(n *graph.Node, rank int, def int64) (int, bool) {
	axis := graph.Attr(n, "axis", def)
	if axis < 0 {
		axis += int64(rank)
	}
	return int(axis), axis >= 0 && axis < int64(rank)
}

// reduce adds a reduction that keeps its axes, with length 1.
func (b *builder) reduce(operator graph.Op, x *graph.Value, axes ...int64) *graph.Value {
	shape := slices.Clone(x.Shape)
	for _, axis := range axes {
		shape[axis] = dim.One
	}
	return b.Shaped(shape, operator, graph.Attrs{"axes": axes}, x)
}

func (b *builder) layerNorm() {
	n := b.Source
	axis, ok := axisOf(n, len(n.Inputs[0].Shape), -1)
	if ok && b.givesOnlyResult() && n.Input(1) != nil {
		b.normalize(n.Inputs[0], axis, graph.Attr(n, "epsilon", defaultEpsilon), n.Inputs[1], n.Input(2))
		b.FinishAs(n.Outputs[0])
	}
}

// maxKeptAxes is how many leading axes the plugin's kernel for a norm can leave out: the batch and the channels.
const maxKeptAxes = 2

// defaultEpsilon is ONNX's for a layer norm.
const defaultEpsilon = 1e-5

// normalize adds a layer norm over the axes from first on. The bias may be nil.
func (b *builder) normalize(x *graph.Value, first int, epsilon float64, gain, bias *graph.Value) {
	var axes []int64
	for axis := first; axis < len(x.Shape); axis++ {
		axes = append(axes, int64(axis))
	}

	var scaled *graph.Value
	if first <= maxKeptAxes {
		attrs := graph.Attrs{"axes": axes, "epsilon": epsilon, "eps_mode": "inside_sqrt"}
		scaled = b.Alike(op.Mul, nil, b.Alike(op.MeanVarianceNormalization, attrs, x), gain)
	} else {
		centred := b.Alike(op.Sub, nil, x, b.reduce(op.ReduceMean, x, axes...))
		scaled = b.Alike(op.RMSNormalization, graph.Attrs{"axis": int64(first), "epsilon": epsilon}, centred, gain)
	}
	if bias != nil {
		b.Alike(op.Add, nil, scaled, bias)
	}
}

func (b *builder) logSoftmax() {
	n := b.Source
	x := n.Inputs[0]
	axis, ok := axisOf(n, len(x.Shape), -1)
	// Along any other axis, the old operator sets flatten the tensor first.
	if !ok || axis != len(x.Shape)-1 || pass.Result(n) == nil {
		return
	}
	shifted := b.Alike(op.Sub, nil, x, b.reduce(op.ReduceMax, x, int64(axis)))
	sum := b.reduce(op.ReduceSum, b.Alike(op.Exp, nil, shifted), int64(axis))
	b.Alike(op.Sub, nil, shifted, b.Alike(op.Log, nil, sum))
	b.FinishAs(n.Outputs[0])
}

// expand handles a broadcast in both directions to a shape that is not constant. The plugin
// broadcasts in one direction only, so it fills a tensor of that shape with ones, and multiplies.
func (b *builder) expand() {
	n := b.Source
	x, to := n.Inputs[0], n.Input(1)
	if to == nil || pass.IsConstant(to) || pass.Result(n) == nil || graph.Attr(n, "one_way", int64(0)) != 0 {
		return
	}
	shape, known := b.Symbolic(to)
	if !known || !x.Type.Numeric() || n.Outputs[0].Shape.Static() || !shape.Elements().Peek().Exact() {
		return
	}
	ones := b.Sized(b.Shaped(shape, op.Expand, nil, b.Number(x.Type, 0, 1), to))
	product := op.Mul
	if x.Type == graph.Bool {
		product = op.And
	}
	b.Shaped(n.Outputs[0].Shape, product, nil, x, ones)
	b.FinishAs(n.Outputs[0])
}

// trilu compares each column's number with each row's, and keeps the elements on one side.
// With fixed shapes that mask is a constant, which changes little.
func (b *builder) trilu() {
	n := b.Source
	x, out := n.Inputs[0], pass.Result(n)
	rank := len(x.Shape)
	if out == nil || rank < 2 || x.Shape.Static() || !x.Type.Numeric() {
		return
	}
	diagonal := n.Input(1)
	if diagonal != nil && (len(diagonal.Shape) > 0 || diagonal.Type != graph.Int64) {
		return
	}
	rows, columns := x.Shape[rank-2], x.Shape[rank-1]
	integer := func(n int) *graph.Value { return b.Number(graph.Int64, 0, int64(n)) }
	shape := b.ShapeOf(x)
	numbers := func(axis int, first *graph.Value) *graph.Value {
		end := b.Shaped(nil, op.Gather, nil, shape, integer(axis))
		if first == nil {
			first = integer(0)
		} else {
			end = b.Alike(op.Add, nil, end, first)
		}
		return b.Sized(b.Shaped(x.Shape[axis:axis+1], op.Range, nil, first, end, integer(1)))
	}
	across := b.Reshape(numbers(rank-1, nil), dim.One, columns)
	down := b.Reshape(numbers(rank-2, diagonal), rows, dim.One)

	comparison := op.GreaterOrEqual
	if graph.Attr(n, "upper", int64(1)) == 0 {
		comparison = op.LessOrEqual
	}
	kept := b.Into(b.Value("kept", graph.Bool, dim.Shape{rows, columns}), comparison, nil, across, down)
	b.Into(out, op.Where, nil, kept, x, b.Number(x.Type, 0, 0))
}

// matMulInteger widens its operand to int32, and then to float32, for which alone the plugin has a kernel.
func (b *builder) matMulInteger() {
	n := b.Source
	out := pass.Result(n)
	if out == nil || n.Input(1) == nil {
		return
	}
	widen := func(v, zero *graph.Value) *graph.Value {
		if pass.IsConstant(v) {
			return v // the weights' copies are counted with the weights
		}
		v = b.Cast(v, graph.Int32)
		if zero != nil {
			v = b.Alike(op.Sub, nil, v, zero)
		}
		return b.Cast(v, graph.Float32)
	}
	left := widen(n.Inputs[0], n.Input(2))
	right := widen(n.Inputs[1], n.Input(3))
	product := b.outline(b.Value("product", graph.Float32, out.Shape), left, right)
	b.Cast(product, out.Type)
	b.FinishAs(out)
}
