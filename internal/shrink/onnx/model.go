package onnx

import (
	"context"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A model is a graph seen twice. Its shapes hold at any sizes, and all that makes a copy right rests on them.
// Its measures are at the user's sizes, and only decide what is worth doing.
type model struct {
	*ops.Inferred
	source   *onnx.Source
	prefix   string                  // that no name in the source has
	declared map[string][]graph.Axis // what an earlier rewrite has restated

	nodes    []*graph.Node // those that some output needs, in order
	place    map[*graph.Node]int
	readers  map[*graph.Value][]*graph.Node // of its elements: a node that only asks for its shape is none
	outputs  map[*graph.Value]bool
	measures map[string]measure // by key

	origins map[dim.Expr]origin   // by term
	pinned  map[*graph.Value]bool // the origins, which must stay whole
	needs   map[question]answer
}

// A measure is a value at the user's sizes.
type measure struct {
	sizes []int64
	bytes int64
	work  float64 // of the node whose first output it is: multiply-accumulates, or else one for each element
}

// An origin is where a size that no formula gives can be read at run time: the axis is a multiple of it.
type origin struct {
	value *graph.Value
	axis  int
	times int64
}

// analyze looks at a source's graph, or at a rewrite of it. The caller then measures it.
func analyze(ctx context.Context, source *onnx.Source, g *graph.Graph, o ops.Options) (*model, error) {
	whole := *source.Model
	whole.Graph = g
	inferred, err := ops.InferAnySize(ctx, &whole, o)
	if err != nil {
		return nil, err
	}
	m := &model{
		Inferred: inferred, source: source, nodes: liveNodes(inferred.Graph),
		place: map[*graph.Node]int{}, readers: map[*graph.Value][]*graph.Node{}, outputs: map[*graph.Value]bool{},
		needs: map[question]answer{},
	}
	for i, n := range m.nodes {
		m.place[n] = i
		if m.readsOnlyShape(n) {
			continue
		}
		for _, v := range n.Reads() {
			m.readers[v] = append(m.readers[v], n)
		}
	}
	for _, v := range m.Graph.Outputs {
		m.outputs[v] = true
	}
	m.findOrigins()
	return m, nil
}

// liveNodes returns the nodes that g's outputs need.
func liveNodes(g *graph.Graph) []*graph.Node {
	needed := map[*graph.Value]bool{}
	for _, v := range g.Outputs {
		needed[v] = true
	}
	var live []*graph.Node
	for _, n := range slices.Backward(g.Nodes) {
		if slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return needed[v] }) {
			live = append(live, n)
			for _, v := range n.Reads() {
				needed[v] = true
			}
		}
	}
	slices.Reverse(live)
	return live
}

// measure takes the user's sizes from the same model's values as a report inferred them.
func (m *model) measure(sized []*graph.Value, b dim.Binding) {
	m.measures = make(map[string]measure, len(sized))
	for _, v := range sized {
		m.measures[v.Key] = measure{sizes: b.Sizes(v.Shape), bytes: v.BytesAt(b)}
	}
	for _, n := range m.nodes {
		v := n.Output(0)
		if v == nil || v.Kind == graph.Constant || ops.Lookup(n.Op).Storage == ops.View {
			continue
		}
		first := m.measures[v.Key]
		first.work = m.elements(v)
		if mayMultiply := !m.Proved(v) || ops.MultiplyAdds(n) != dim.Zero; mayMultiply {
			atSizes := *n
			atSizes.Inputs, atSizes.Outputs = m.withSizes(n.Inputs), m.withSizes(n.Outputs)
			first.work = max(first.work, float64(ops.MultiplyAdds(&atSizes).Peek().Hi))
		}
		m.measures[v.Key] = first
	}
}

// withSizes returns copies of some values whose shapes are those at the user's sizes.
func (m *model) withSizes(values []*graph.Value) []*graph.Value {
	copies := make([]*graph.Value, len(values))
	for i, v := range values {
		if v != nil {
			copies[i] = &graph.Value{Type: v.Type, Shape: dim.ShapeOf(m.measures[v.Key].sizes...)}
		}
	}
	return copies
}

func (m *model) bytes(v *graph.Value) int64 { return m.measures[v.Key].bytes }

// size returns the length of an axis at the user's sizes.
func (m *model) size(v *graph.Value, axis int) int64 {
	if sizes := m.measures[v.Key].sizes; axis >= 0 && axis < len(sizes) {
		return sizes[axis]
	}
	return 0
}

func (m *model) work(n *graph.Node) float64 {
	if v := n.Output(0); v != nil {
		return m.measures[v.Key].work
	}
	return 0
}

// outputBytes returns the size of n's largest output.
func (m *model) outputBytes(n *graph.Node) (most int64) {
	for _, v := range outputsOf(n) {
		most = max(most, m.bytes(v))
	}
	return most
}

func outputsOf(n *graph.Node) []*graph.Value {
	if !slices.Contains(n.Outputs, nil) {
		return n.Outputs
	}
	return slices.DeleteFunc(slices.Clone(n.Outputs), func(v *graph.Value) bool { return v == nil })
}

// readsOnlyShape reports whether a formula can stand in for n, so that its input need never exist whole.
func (m *model) readsOnlyShape(n *graph.Node) bool {
	asks := (n.Op == op.Shape || n.Op == op.Size) && n.Input(0) != nil && n.Output(0) != nil
	return asks && m.Proved(n.Inputs[0]) && m.Proved(n.Outputs[0])
}

// findOrigins makes every proved size computable. Each is a formula of those before it, or else is an origin.
func (m *model) findOrigins() {
	m.origins, m.pinned = map[dim.Expr]origin{}, map[*graph.Value]bool{}
	computable := map[dim.Expr]bool{dim.One: true}
	var computes func(e dim.Expr) bool
	computes = func(e dim.Expr) bool {
		_, term := e.Factor()
		known, asked := computable[term]
		if !asked {
			operation, operands := e.Operands()
			known = e.Peek().Exact() || operation != dim.Opaque &&
				!slices.ContainsFunc(operands, func(e dim.Expr) bool { return !computes(e) })
			computable[term] = known
		}
		return known
	}
	visit := func(values []*graph.Value) {
		for _, v := range values {
			for axis, e := range v.Shape {
				if m.Proved(v) && !computes(e) {
					times, term := e.Factor()
					m.origins[term] = origin{v, axis, times}
					m.pinned[v] = true
					computable[term] = true
				}
			}
		}
	}
	visit(m.Graph.Inputs)
	for _, n := range m.nodes {
		visit(n.Reads()) // for defaults, which a caller may replace
		visit(outputsOf(n))
	}
}
