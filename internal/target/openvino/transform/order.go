package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// Step is one index of the plugin's order: a node, or else an input, a constant or an output.
type Step struct {
	Node   *graph.Node
	Value  *graph.Value
	Output bool // the step hands Value out; one that nothing reads gets such a step too
}

// sortDepthFirst puts the nodes in the plugin's order. An execution graph keeps the order that it records.
func sortDepthFirst(u *Unit) error {
	u.depthFirst = true
	// Bodies go first, since their order is that in which their owner reads the values around it.
	for _, g := range slices.Backward(slices.Collect(pass.Graphs(u.Graph))) {
		var nodes []*graph.Node
		for _, s := range u.Steps(g) {
			if s.Node != nil {
				nodes = append(nodes, s.Node)
			}
		}
		if !u.Compiled {
			g.Nodes = append(slices.DeleteFunc(g.Nodes, func(n *graph.Node) bool { return !n.Constant() }), nodes...)
		} else if !slices.Equal(nodes, slices.DeleteFunc(slices.Clone(g.Nodes), (*graph.Node).Constant)) {
			u.depthFirst = false
		}
	}
	if u.Arrange != nil && u.Arrange() {
		u.depthFirst = false
	}
	return nil
}

// Steps returns the order of the graph or body g: each node after its inputs, taken by port. The roots are the
// nodes that read state, the outputs, and what is left; or, where the graph was not sorted, its nodes as they stand.
func (u *Unit) Steps(g *graph.Graph) []Step {
	u.marks = append(u.marks, make([]mark, u.NumValues-len(u.marks))...)
	o := orderer{marks: u.marks, steps: make([]Step, 0, len(g.Nodes)*3/2)}
	for _, v := range g.Inputs {
		o.marks[v.ID] = waiting
	}
	for _, n := range g.Nodes {
		for v := range pass.Present(n.Outputs) {
			o.marks[v.ID] = waiting
		}
	}
	o.visitNodes(g, func(n *graph.Node) bool { return !u.depthFirst || pass.Is(n, op.ReadValue) })
	for _, v := range g.Outputs {
		if from := o.read(v); from != nil {
			o.visit(from)
		}
		o.steps = append(o.steps, Step{Value: v, Output: true})
	}
	o.visitNodes(g, func(*graph.Node) bool { return u.depthFirst })
	for _, v := range g.Inputs {
		o.read(v)
	}
	for _, n := range g.Nodes {
		for v := range pass.Present(n.Outputs) {
			if o.marks[v.ID] == written && v.Kind == graph.Activation {
				o.steps = append(o.steps, Step{Value: v, Output: true})
			}
			o.marks[v.ID] = outer
		}
	}
	for _, s := range o.steps {
		if s.Value != nil {
			o.marks[s.Value.ID] = outer
		}
	}
	return o.steps
}

type mark uint8

const (
	outer   mark = iota // a constant, or a value of a graph around this one
	waiting             // its step is still to come
	written
	read
)

type orderer struct {
	marks []mark
	steps []Step
}

func (o *orderer) visitNodes(g *graph.Graph, root func(*graph.Node) bool) {
	for _, n := range g.Nodes {
		i := slices.IndexFunc(n.Outputs, func(v *graph.Value) bool { return v != nil })
		if root(n) && !n.Constant() && (i < 0 || o.marks[n.Outputs[i].ID] == waiting) {
			o.visit(n)
		}
	}
}

// read notes a use of v, and returns its producer if that has yet to be visited.
func (o *orderer) read(v *graph.Value) *graph.Node {
	was := o.marks[v.ID]
	switch {
	case was == read || was == outer && !pass.IsConstant(v):
		return nil
	case pass.IsConstant(v) || was == waiting && v.Producer == nil:
		o.steps = append(o.steps, Step{Value: v})
	}
	o.marks[v.ID] = read
	if was == waiting && !pass.IsConstant(v) {
		return v.Producer
	}
	return nil
}

// visit keeps its own stack, since a graph can be a million nodes deep.
func (o *orderer) visit(root *graph.Node) {
	type frame struct {
		node  *graph.Node
		reads []*graph.Value
	}
	for stack := []frame{{root, root.Reads()}}; len(stack) > 0; {
		top := &stack[len(stack)-1]
		if len(top.reads) > 0 {
			from := o.read(top.reads[0])
			top.reads = top.reads[1:]
			if from != nil {
				stack = append(stack, frame{from, from.Reads()})
			}
			continue
		}
		o.steps = append(o.steps, Step{Node: top.node})
		for v := range pass.Present(top.node.Outputs) {
			o.marks[v.ID] = max(o.marks[v.ID], written)
		}
		stack = stack[:len(stack)-1]
	}
}
