package onnx

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A window says which rows one piece has of each cut.
type window struct {
	count func(cut) dim.Expr     // how many, of the cut's length
	rows  func(cut) *graph.Value // which
}

// A pieceWriter copies a region's nodes so that they compute one piece.
type pieceWriter struct {
	*builder
	*region
	window

	pieces  map[*graph.Value]*graph.Value // of what members make
	taken   map[source]*graph.Value
	indices map[cut]*graph.Value
	brought map[*graph.Value]*graph.Value // what members read whole
}

type source struct {
	value *graph.Value
	cut   cut
}

// writePieces adds r's nodes, and returns the piece of each value that they make.
func (b *builder) writePieces(r *region, w window) map[*graph.Value]*graph.Value {
	p := &pieceWriter{
		builder: b, region: r, window: w, pieces: map[*graph.Value]*graph.Value{}, taken: map[source]*graph.Value{},
		indices: map[cut]*graph.Value{}, brought: map[*graph.Value]*graph.Value{},
	}
	for _, n := range r.nodes {
		p.write(n, r.members[n])
	}
	return p.pieces
}

// shapeOf returns the shape of a piece of v.
func (w window) shapeOf(v *graph.Value, c cut) dim.Shape {
	if c == whole || c.axis >= len(v.Shape) {
		return v.Shape
	}
	return v.Shape.With(c.axis, c.outer.Mul(w.count(c)).Mul(c.inner))
}

func (p *pieceWriter) write(n *graph.Node, joined member) {
	clone := p.clone(n)
	restated := graph.None
	for i, read := range joined.inputs {
		switch v := n.Inputs[i]; {
		case v == nil:
		case read.Access == ops.Sizes:
			restated = i
		case p.makes(v, read), read.cut == whole && p.pieces[v] != nil: // the latter is a piece's own scale
			clone.Inputs[i] = p.pieces[v]
		case read.cut == whole:
			clone.Inputs[i] = p.bring(v, isFilter(n, i))
		default:
			clone.Inputs[i] = p.take(v, read.cut)
		}
	}
	if restated != graph.None {
		clone.Inputs[restated] = p.list(p.restate(n, joined, clone)...)
	}
	for i, v := range n.Outputs {
		if v != nil {
			p.pieces[v] = clone.Outputs[i]
			// Runtimes fuse some operators only where they know the shapes, so a piece says what its whole did.
			if v.Declared != nil {
				p.declare(clone.Outputs[i], p.shapeOf(v, joined.cut))
			}
		}
	}
	p.builder.nodes = append(p.builder.nodes, clone)
}

// clone returns a copy of n that has new outputs.
func (b *builder) clone(n *graph.Node) *graph.Node {
	clone := *n
	clone.Inputs, clone.Outputs = slices.Clone(n.Inputs), slices.Clone(n.Outputs)
	for i, v := range n.Outputs {
		if v != nil {
			clone.Outputs[i] = b.value(v.Key, v.Type)
		}
	}
	return &clone
}

// restate returns the sizes that a node needs to make a piece. They are constants where that is possible.
func (p *pieceWriter) restate(n *graph.Node, joined member, clone *graph.Node) dim.Shape {
	in := p.shapeOf(n.Inputs[0], joined.inputs[0].cut)
	out := p.shapeOf(n.Outputs[0], joined.cut)
	sizes := slices.Clone(out)
	switch n.Op {
	case op.Reshape:
		return p.restateReshape(in, out, clone)
	case op.Expand: // 1 leaves an axis as it is
		for i, e := range in {
			if at := len(out) - len(in) + i; out[at] == e {
				sizes[at] = dim.One
			}
		}
	case op.Resize:
		if axes := graph.Attr[[]int64](n, "axes", nil); len(axes) > 0 {
			sizes = nil
			for _, axis := range axes {
				sizes = append(sizes, out.Along(int(axis)))
			}
		}
	default:
		p.err = errNoFormula
	}
	return sizes
}

// restateReshape also replaces the node, since what a size of 0 means is one of its attributes.
func (p *pieceWriter) restateReshape(in, out dim.Shape, clone *graph.Node) dim.Shape {
	clone.Record, clone.Attrs = 0, nil
	positive := func(e dim.Expr) bool { n, constant := fixed(e); return constant && n > 0 }
	sizes := slices.Clone(out)
	var open []int
	for i, e := range out {
		if positive(e) {
			continue
		}
		if i < len(in) && in[i] == e {
			sizes[i] = dim.Zero // which copies the input's
		} else {
			open = append(open, i)
		}
	}
	switch {
	case len(open) == 0:
	case len(open) == 1 && !slices.Contains(sizes, dim.Zero): // beside a size that may be 0, -1 would be ambiguous
		sizes[open[0]] = dim.Of(-1)
	case p.source.Opset >= opsetAllowZero:
		clone.Attrs = graph.Attrs{"allowzero": int64(1)}
		return out
	}
	return sizes
}

// take cuts a piece from a whole tensor.
func (p *pieceWriter) take(v *graph.Value, c cut) *graph.Value {
	if piece := p.taken[source{v, c}]; piece != nil {
		return piece
	}
	along := c
	along.axis = 0 // the indices are the same on any axis
	if p.indices[along] == nil {
		p.indices[along] = p.spread(p.rows(c), c)
	}
	piece := p.with(op.Gather, graph.Attrs{"axis": int64(c.axis)}, v, p.indices[along])
	p.declare(piece, p.shapeOf(v, c))
	p.taken[source{v, c}] = piece
	return piece
}

// spread turns rows of a cut's length into indices of its axis: (outer × length + row) × inner + each inner index.
func (p *pieceWriter) spread(rows *graph.Value, c cut) *graph.Value {
	if c.plain() {
		return rows
	}
	starts := p.alongAxis(op.Unsqueeze, p.times(p.upTo(c.outer), c.length), 1)
	blocks := p.alongAxis(op.Unsqueeze, p.times(p.apply(op.Add, starts, rows), c.inner), 2)
	return p.apply(op.Reshape, p.apply(op.Add, blocks, p.upTo(c.inner)), p.ints(-1))
}

// smallWeight is the size below which a weight moves into the body whatever reads it: biases, scales and lists.
const smallWeight = 64 << 10

// bring returns what a member reads in place of a whole value. onnxruntime changes a filter's layout, and fuses nodes with
// their small constants, only within one graph, so those move into the body. It packs a matrix wherever that is,
// and holds it twice in a body, so matrices stay outside.
func (p *pieceWriter) bring(v *graph.Value, filter bool) *graph.Value {
	if p.builder == p.top {
		return v
	}
	if p.brought[v] != nil {
		return p.brought[v]
	}
	inside := v
	switch n := v.Producer; {
	case v.Weight != nil:
		if p.source.Movable(v) && (filter || v.Weight.Bytes < smallWeight) {
			inside = p.value(v.Key, v.Type)
			inside.Kind, inside.Weight, inside.Declared = graph.Constant, v.Weight, v.Declared
			p.weights = append(p.weights, inside)
		}
	case n == nil || len(n.Outputs) != 1 || len(n.Bodies) > 0:
	case n.Op == op.DequantizeLinear, v.Kind == graph.Constant && (filter || p.fromSmallWeights(v, maxConstantDepth)):
		clone := p.clone(n)
		for i, from := range n.Inputs {
			if from != nil {
				clone.Inputs[i] = p.bring(from, filter)
			}
		}
		p.builder.nodes = append(p.builder.nodes, clone)
		inside = clone.Outputs[0]
	}
	p.brought[v] = inside
	return inside
}

// maxConstantDepth is more nodes than exporters put between a weight and its use.
const maxConstantDepth = 4

// fromSmallWeights reports whether a constant is small, and is computed from small ones in a few steps.
func (m *model) fromSmallWeights(v *graph.Value, depth int) bool {
	if v.Weight != nil {
		return v.Weight.Bytes < smallWeight
	}
	other := func(from *graph.Value) bool { return !m.fromSmallWeights(from, depth-1) }
	return depth > 0 && m.bytes(v) < smallWeight && v.Producer != nil && !slices.ContainsFunc(v.Producer.Reads(), other)
}
