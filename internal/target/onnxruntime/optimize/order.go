package optimize

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// tidy finishes a pass's work on g and its bodies: it drops the nodes that the pass left unread,
// numbers the nodes that it made, and puts them all in the order in which onnxruntime runs them.
func (o *Optimizer) tidy(g *graph.Graph) {
	for _, n := range g.Nodes {
		for _, b := range n.Bodies {
			o.tidy(&b.Graph)
		}
	}
	o.numberNewNodes(g)
	o.sortByNumber(g.Nodes)
	producers := o.producersOf(g)
	g.Nodes = runOrder(g.Nodes, producers, o.needed(g, producers))
}

// numberNewNodes gives each new node a number above all the others. The layout's transformer adds its
// ReorderOutput nodes last.
func (o *Optimizer) numberNewNodes(g *graph.Graph) {
	for _, last := range []bool{false, true} {
		for _, n := range g.Nodes {
			if o.numbers[n] == 0 && (last || n.Op != op.NCHWcReorderOutput) {
				o.lastNumber++
				o.numbers[n] = o.lastNumber
			}
		}
	}
}

// sortByNumber looks each node's number up once, which is most of the work.
func (o *Optimizer) sortByNumber(nodes []*graph.Node) {
	type numbered struct {
		number int
		node   *graph.Node
	}
	list := make([]numbered, len(nodes))
	for i, n := range nodes {
		list[i] = numbered{o.numbers[n], n}
	}
	slices.SortFunc(list, func(a, b numbered) int { return cmp.Compare(a.number, b.number) })
	for i := range list {
		nodes[i] = list[i].node
	}
}

// producersOf returns, for each node of g, the positions of the nodes that it reads from, rising.
// What a body reads from outside counts as read by its owner.
func (o *Optimizer) producersOf(g *graph.Graph) [][]int {
	o.positions = slices.Grow(o.positions, o.NumValues-len(o.positions))[:o.NumValues]
	mark := func(position func(i int) int) {
		for i, n := range g.Nodes {
			for v := range pass.Present(n.Outputs) {
				o.positions[v.ID] = position(i)
			}
		}
	}
	mark(func(i int) int { return i + 1 })
	defer mark(func(int) int { return 0 })

	producers := make([][]int, len(g.Nodes))
	all := make([]int, 0, 2*len(g.Nodes))
	for i, n := range g.Nodes {
		first := len(all)
		for _, v := range n.Reads() {
			if position := o.positions[v.ID]; position > 0 {
				all = append(all, position-1)
			}
		}
		producers[i] = all[first:]
		slices.Sort(producers[i])
	}
	return producers
}

// needed marks the nodes that lead to an output. onnxruntime also runs those that led nowhere in the file.
func (o *Optimizer) needed(g *graph.Graph, producers [][]int) []bool {
	isOutput := make(map[*graph.Value]bool, len(g.Outputs))
	for _, v := range g.Outputs {
		isOutput[v] = true
	}
	var stack []int
	for i, n := range g.Nodes {
		isRoot := func(v *graph.Value) bool { return isOutput[v] || o.deadEnds[v] }
		if len(n.Outputs) == 0 || slices.ContainsFunc(n.Outputs, isRoot) {
			stack = append(stack, i)
		}
	}
	needed := make([]bool, len(g.Nodes))
	for len(stack) > 0 {
		i := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if !needed[i] {
			needed[i] = true
			stack = append(stack, producers[i]...)
		}
	}
	return needed
}

// runOrder sorts the needed nodes, which are given by rising number, as Graph::ReverseDFSFrom does. It starts from
// the nodes that no node reads, the highest first. Before a node come its producers, again the highest first.
func runOrder(nodes []*graph.Node, producers [][]int, needed []bool) []*graph.Node {
	read := make([]bool, len(nodes))
	for i := range nodes {
		for _, p := range producers[i] {
			read[p] = read[p] || needed[i]
		}
	}
	type visit struct {
		node    int
		leaving bool // its producers have been emitted
	}
	stack := make([]visit, 0, len(nodes))
	for i := range nodes {
		if needed[i] && !read[i] {
			stack = append(stack, visit{node: i})
		}
	}
	order := make([]*graph.Node, 0, len(nodes))
	entered := make([]bool, len(nodes))
	for len(stack) > 0 {
		top := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if top.leaving {
			order = append(order, nodes[top.node])
		} else if !entered[top.node] {
			entered[top.node] = true
			stack = append(stack, visit{top.node, true})
			for _, p := range producers[top.node] {
				stack = append(stack, visit{node: p})
			}
		}
	}
	return order
}
