package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// DropDeadNodes removes the nodes that no output and no state depends on.
func (u *Unit) DropDeadNodes() error {
	sweep(u.Graph, make([]bool, u.NumValues))
	return nil
}

// sweep reports whether g touches state, in which case it must run whatever is read of it.
func sweep(g *graph.Graph, live []bool) (effects bool) {
	mark := func(values []*graph.Value) {
		for v := range Present(values) {
			live[v.ID] = true
		}
	}
	mark(g.Outputs)
	for i, n := range slices.Backward(g.Nodes) {
		acts := len(n.Outputs) == 0 || Is(n, graph.Call) || TouchesState(n)
		for _, b := range n.Bodies {
			acts = sweep(&b.Graph, live) || acts
		}
		if acts || slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return v != nil && live[v.ID] }) {
			mark(n.Inputs)
			effects = effects || acts
		} else {
			g.Nodes[i] = nil
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return n == nil })
	return effects
}

// TouchesState reports whether n reads or assigns a variable.
func TouchesState(n *graph.Node) bool {
	return slices.ContainsFunc(Parts(n), func(part *graph.Node) bool { return Is(part, op.ReadValue, op.Assign) })
}
