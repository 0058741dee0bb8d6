package engine

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

func inlineBranches(x *executable, _ dim.Binding) error {
	for _, n := range x.Graph.Nodes {
		x.nodes = append(x.nodes, expand(n)...)
	}
	return nil
}

// expand returns the nodes that run for n: n itself or, for an If that the sizes decide,
// its branch between copies of what goes in and out.
func expand(n *graph.Node) (nodes []*graph.Node) {
	if n.Op != graph.If || n.Bodies[0].Skipped == n.Bodies[1].Skipped || n.Constant() {
		return []*graph.Node{n}
	}
	taken := n.Bodies[slices.IndexFunc(n.Bodies, func(b *graph.Body) bool { return !b.Skipped })]
	copyOf := func(to, from *graph.Value) {
		if to != nil {
			identity := &graph.Node{Op: op.Identity, Inputs: []*graph.Value{from}, Outputs: []*graph.Value{to}}
			nodes = append(nodes, identity)
		}
	}
	check := &graph.Node{Name: n.Label(), Op: guard, Type: n.Type, Inputs: n.Inputs[:1]}
	check.Attrs = graph.Attrs{"want": !n.Bodies[0].Skipped}
	nodes = append(nodes, check)
	for i, feed := range taken.Feeds {
		copyOf(taken.Inputs[i], n.Input(feed.From))
	}
	for _, inner := range taken.Nodes {
		nodes = append(nodes, expand(inner)...)
	}
	for i, out := range n.Outputs {
		copyOf(out, taken.Outputs[taken.Yields[i].From])
	}
	return nodes
}

// guard checks an If's condition, since a branch is also skipped when its shapes clash.
const guard graph.Op = "engine.Guard"

func checkGuard(c *ops.Context) {
	x := c.In[0]
	asPlanned := len(x.Data) > 0 && (x.Int(0) != 0) == graph.Attr(c.Node, "want", false)
	c.Need(asPlanned, "the data picks a branch that cannot run at these sizes")
}
