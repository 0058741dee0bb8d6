package optimize

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// Depths holds, by value ID, how many bodies lie around the graph that defines each of the file's values.
type Depths []int

// Of returns the depth of v, which a graph at the given depth reads. If a pass made v, it made it there.
func (d Depths) Of(v *graph.Value, reader int) int {
	if v.ID < len(d) {
		return d[v.ID]
	}
	return reader
}

// loadGraph makes the graph what onnxruntime starts from. Constant nodes become initializers,
// and every other node's outputs are activations, even if they follow from constants alone.
func (o *Optimizer) loadGraph() {
	var load func(g *graph.Graph, depth int)
	load = func(g *graph.Graph, depth int) {
		o.graphDepths[g] = depth
		for _, n := range g.Nodes {
			for v := range pass.Present(n.Inputs) {
				if v.Weight != nil && v.Producer == nil {
					o.Depths[v.ID] = v.Weight.Depth
				}
			}
			for v := range pass.Present(n.Outputs) {
				o.Depths[v.ID] = depth
			}
		}
		g.Nodes = slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return n.Op == op.Constant })
		for _, v := range g.Inputs {
			o.declare(v)
		}
		for _, n := range g.Nodes {
			for v := range pass.Present(n.Outputs) {
				if v.Kind == graph.Constant {
					v.Kind = graph.Activation
				}
				o.declare(v)
			}
			for _, b := range n.Bodies {
				load(&b.Graph, depth+1)
			}
		}
		o.numberNewNodes(g)
	}
	load(o.Graph, 0)

	o.Index()
	for n := range o.Graph.AllNodes() {
		if !slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return v != nil && o.Use(v).Count > 0 }) {
			for v := range pass.Present(n.Outputs) {
				o.deadEnds[v] = true
			}
		}
	}
	o.changed = true
}

// gatedActivations are the operators with no kernel that multiply x by a chain of functions of x.
var gatedActivations = map[graph.Op][]graph.Op{
	op.HardSwish: {op.HardSigmoid},
	op.Mish:      {op.Softplus, op.Tanh},
	op.Swish:     {op.Sigmoid},
}

// expandFunctions replaces operators that have no kernel by the nodes of their definitions.
func (o *Optimizer) expandFunctions() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		x, out := n.Input(0), pass.Result(n)
		if x == nil || out == nil {
			return
		}
		if n.Op == op.CastLike {
			o.replace(n, pass.Cast(out, x))
		}
		chain := gatedActivations[n.Op]
		if chain == nil {
			return
		}
		b := o.Build(n)
		gate := x
		for _, function := range chain {
			gate = b.Into(o.like(out, string(function), out.Type), function, nil, gate)
		}
		b.Into(out, op.Mul, nil, x, gate)
		o.replace(n, b.Nodes...)
	})
}

// copyDequantizers gives each reader of a DequantizeLinear its own. The first reader keeps the original.
func (o *Optimizer) copyDequantizers() {
	for g := range pass.Graphs(o.Graph) {
		readers := map[*graph.Value]int{} // so far, of each output of a DequantizeLinear in g
		for _, v := range g.Outputs {
			readers[v] = 1
		}
		local := map[*graph.Node]bool{}
		for _, n := range slices.Clone(g.Nodes) {
			if n.Op == op.DequantizeLinear {
				local[n] = true
			}
			for i, v := range n.Inputs {
				if v == nil || !local[v.Producer] {
					continue
				}
				readers[v]++
				if readers[v] > 1 {
					n.Inputs[i] = o.like(v, "copy"+strconv.Itoa(readers[v]), v.Type)
					g.Nodes = append(g.Nodes, pass.Repeat(v.Producer, n.Inputs[i], v.Producer.Inputs[0]))
					o.changed = true
				}
			}
		}
	}
}
