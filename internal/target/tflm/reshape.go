package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A few kernels replace their output's stored shape in Prepare, which comes before the arena is planned. They are
// those that call CreateWritableTensorDimsWithCopy. If a GATHER of 5 rows is stored as [1,8], because its indices
// were free when it was exported, its output still takes 5 rows of the arena, and its readers see them all.

// reshapers says, for each such kernel, whether it accepts the shape that it makes in place of the stored one.
var reshapers = map[tflite.Op]func(made, stored dim.Shape) bool{
	tflite.Gather:       fitsCopiedShape,
	tflite.GatherND:     fitsCopiedShape,
	tflite.DepthToSpace: sameRank,
	tflite.SpaceToDepth: sameRank,
	tflite.L2Pool2D:     sameRank,
	tflite.BatchMatMul: func(made, stored dim.Shape) bool {
		return len(made) <= len(stored) && made.Elements() == stored.Elements()
	},
	tflite.EmbeddingLookup: func(made, stored dim.Shape) bool {
		return sameRank(made, stored) && !dim.Less(stored.Elements(), made.Elements())
	},
	tflite.Reshape: func(_, _ dim.Shape) bool { return true },
}

func sameRank(made, stored dim.Shape) bool { return len(made) == len(stored) }

// fitsCopiedShape reports whether a shape fits the aligned copy of the stored one, past which it would corrupt the tail.
func fitsCopiedShape(made, stored dim.Shape) bool {
	const perUnit = microAlign / wordBytes
	return len(made)/perUnit <= len(stored)/perUnit
}

// rewrittenShapes holds the shapes that kernels have replaced, by the key of the file's tensor.
type rewrittenShapes map[string][]graph.Axis

// prepare returns n as it is once its own kernel, and those before it, have rewritten its shapes.
func (r rewrittenShapes) prepare(n *graph.Node) *graph.Node {
	// A subgraph's results may be rewritten too, and the node that calls it copies them.
	for _, b := range n.Bodies {
		for _, inner := range b.Nodes {
			r.prepare(inner)
		}
	}
	n = r.applyTo(n)
	o := tflite.View(n)
	accepts, y := reshapers[o.Operator()], o.Out(0)
	if accepts == nil || !y.Present() {
		return n
	}
	var shape dim.Shape
	if o.Is(tflite.Reshape) {
		shape = stretched(o)
	} else if shapes, _ := made(n); shapes != nil { // else the kernel's checks say what is wrong
		shape = shapes[0]
	}
	sizes, known := shape.Ints()
	if shape == nil || !known || slices.Equal(shape, y.Dims()) && !hasUnknownSize(y) || !accepts(shape, y.Dims()) {
		return n
	}
	r[graph.Original(y.Key)] = graph.Fixed(sizes...)
	return r.applyTo(n)
}

// stretched returns the shape that RESHAPE makes of its stored one, or nil if that stays.
// It works out one size of -1, and takes [0] for the scalar that old converters meant by it.
func stretched(o tflite.Node) dim.Shape {
	y := o.Out(0)
	if len(o.Inputs) == 1 && len(y.Declared) == 1 && y.Declared[0].Size == 0 {
		return dim.Shape{}
	}
	axis := slices.IndexFunc(y.Declared, func(a graph.Axis) bool { return a.Size < 0 })
	if axis < 0 {
		return nil
	}
	rest := y.Dims().With(axis, dim.One).Elements()
	if rest == dim.Zero {
		return nil
	}
	return y.Dims().With(axis, o.In(0).Elements().Div(rest))
}

// applyTo returns a copy of n whose operands, and whose subgraphs' results, have their rewritten shapes.
func (r rewrittenShapes) applyTo(n *graph.Node) *graph.Node {
	if len(r) == 0 {
		return n
	}
	rewritten := func(values []*graph.Value) []*graph.Value {
		values = slices.Clone(values)
		for i, v := range values {
			if v == nil {
				continue
			}
			if shape, ok := r[graph.Original(v.Key)]; ok {
				values[i] = new(*v)
				values[i].Declared = shape
			}
		}
		return values
	}
	n = new(*n)
	n.Inputs, n.Outputs, n.Bodies = rewritten(n.Inputs), rewritten(n.Outputs), slices.Clone(n.Bodies)
	for i, b := range n.Bodies {
		n.Bodies[i] = new(*b)
		n.Bodies[i].Outputs = rewritten(b.Outputs)
	}
	return n
}

// store returns a model that stores the rewritten shapes.
func (r rewrittenShapes) store(m *graph.Model) *graph.Model {
	if len(r) == 0 {
		return m
	}
	m = new(*m)
	m.Graph, _ = m.Graph.Clone()
	for _, v := range m.Graph.Values() {
		if shape, ok := r[graph.Original(v.Key)]; ok {
			v.Declared = shape
		}
	}
	return m
}
