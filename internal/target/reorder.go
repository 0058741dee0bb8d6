package target

import (
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/reorder"
	"github.com/memstat/memstat/memplan/pack"
)

// reorderWork bounds one search, to about a second.
const reorderWork = 4_000_000

// ordering is the part of a program that says in what order its graphs run.
type ordering struct {
	// orders holds new orders by index in graphs, as indices into the target's own order.
	orders map[int][]int
	graphs []nested
}

type nested struct {
	*graph.Graph
	depth int
}

// arrange applies the new orders, and reports whether there are any. A target calls it once its own order stands.
func (p *Program) arrange() bool {
	var list func(g *graph.Graph, depth int)
	list = func(g *graph.Graph, depth int) {
		p.graphs = append(p.graphs, nested{g, depth})
		for _, n := range g.Nodes {
			for _, b := range n.Bodies {
				if !b.Skipped {
					list(&b.Graph, depth+1)
				}
			}
		}
	}
	list(p.Graph, 0)
	for i, order := range p.orders {
		p.graphs[i].Nodes = permuted(p.graphs[i].Nodes, order)
	}
	return p.reordered()
}

func (o *ordering) reordered() bool { return len(o.orders) > 0 }

func permuted[T any](list []T, order []int) []T {
	result := make([]T, len(order))
	for i, from := range order {
		result[i] = list[from]
	}
	return result
}

// reorder returns the program in an order with a lower peak, or p if it finds none. The search sees only
// the regions of the present order, so each result is compiled afresh and judged by its real peak.
func (p *Program) reorder() (*Program, error) {
	if p.Pinned {
		p.Notes = append(p.Notes, "The nodes keep their order, on which the file's offline plan relies.")
		return p, nil
	}
	before := p.peak()
	best, lowest, deepest := p, before, 0
	for _, g := range p.graphs {
		deepest = max(deepest, g.depth)
	}
	for depth := deepest; depth >= 0; depth-- {
		for _, keepInPlace := range []bool{true, false} {
			orders := best.search(depth, keepInPlace)
			if orders == nil {
				continue
			}
			trial, err := compile(p.Model, p.Options, orders)
			if err != nil {
				return nil, err
			}
			if peak := trial.peak(); peak < lowest || depth > 0 && peak == lowest { // a body may matter once its owner moves
				best, lowest = trial, peak
			}
		}
	}
	if lowest >= before {
		p.Notes = append(p.Notes, "No order of the nodes with a lower peak was found.")
		return p, nil
	}
	best.Notes = append(best.Notes, fmt.Sprintf("The nodes are reordered, which lowers the peak from %s to %s bytes.", bytesize.Commas(before), bytesize.Commas(lowest)))
	return best, nil
}

func (p *Program) peak() int64 { return pack.LowerBound(p.Packable(p.Regions, p.Env.Binding())).Bytes }

// search returns p's orders with better ones for the graphs at one depth, or nil if it finds none.
func (p *Program) search(depth int, keepInPlace bool) map[int][]int {
	u := newUsage(p)
	if u == nil || !keepInPlace && !u.shared {
		return nil
	}
	var orders map[int][]int
	for i, g := range p.graphs {
		if g.depth != depth || len(g.Nodes) < 2 || u.calledTwice(g.Graph) {
			continue
		}
		work := reorderWork / len(p.Steps) * len(g.Nodes) / (depth + 1)
		order := reorder.Search(u.problem(g.Graph, keepInPlace), work).Order
		if slices.IsSorted(order) {
			continue
		}
		if orders == nil {
			orders = map[int][]int{}
			maps.Copy(orders, p.orders)
		}
		if orders[i] = order; p.orders[i] != nil {
			orders[i] = permuted(p.orders[i], order)
		}
	}
	return orders
}

// usage is a program's memory as numbers.
type usage struct {
	*Program
	packed []pack.Region
	region []int   // by value ID, counted from 1
	live   []int64 // bytes at each step
	calls  map[int]int
	shared bool // some region has several members
}

// newUsage returns nil if the sizes are too large to add up, which the report will say.
func newUsage(p *Program) *usage {
	u := &usage{Program: p, packed: p.Packable(p.Regions, p.Env.Binding()), region: make([]int, p.NumValues),
		live: make([]int64, len(p.Steps)+2), calls: map[int]int{}}
	if pack.Check(u.packed) != nil {
		return nil
	}
	for i, r := range u.packed {
		u.live[r.Start] += r.Size
		u.live[min(r.End, len(u.live)-1)] -= r.Size
		for _, m := range p.Regions[i].Members {
			u.region[m.Value.ID] = i + 1
		}
		u.shared = u.shared || len(p.Regions[i].Members) > 1
	}
	for step := 1; step < len(u.live); step++ {
		u.live[step] += u.live[step-1]
	}
	for n := range p.Graph.AllNodes() {
		if subgraph, index, ok := tflite.Position(n); ok && index == 0 {
			u.calls[subgraph]++
		}
	}
	return u
}

// calledTwice reports whether g is one of several copies of a file's subgraph, which has only one order.
func (u *usage) calledTwice(g *graph.Graph) bool {
	subgraph, _, ok := tflite.Position(g.Nodes[0])
	return ok && u.calls[subgraph] > 1
}

// problem describes one graph. Whatever else is live at a node's steps, such as
// scratch or the tensors of its bodies, is taken to go wherever the node goes.
func (u *usage) problem(g *graph.Graph, keepInPlace bool) *reorder.Problem {
	problem := &reorder.Problem{Nodes: dependencies(g)}
	buffers, busy := map[int]int{}, make([]bool, len(g.Nodes))
	var writers []int // of each buffer: the last node that wrote it, as an index into its users
	first, last := len(u.Steps), 0
	for i, n := range g.Nodes {
		for _, v := range slices.Concat(n.Reads(), n.Outputs) {
			if v == nil || u.region[v.ID] == 0 {
				continue
			}
			r := u.region[v.ID] - 1
			first, last, busy[i] = min(first, n.Entry), max(last, n.Exit), true
			at, known := buffers[r]
			if !known {
				at, buffers[r], writers = len(writers), len(writers), append(writers, 0)
				problem.Buffers = append(problem.Buffers, reorder.Buffer{Size: u.packed[r].Size, FromStart: v.Producer != n && u.packed[r].Start <= first})
			}
			b := &problem.Buffers[at]
			if len(b.Users) == 0 || b.Users[len(b.Users)-1] != i {
				b.Users = append(b.Users, i)
			}
			if keepInPlace && v.Producer == n && ops.Lookup(n.Op).Storage != ops.View { // it may overwrite only as the last reader
				problem.Nodes[i].After = append(problem.Nodes[i].After, b.Users[writers[at]:len(b.Users)-1]...)
				writers[at] = len(b.Users) - 1
			}
		}
	}
	for r, at := range buffers {
		problem.Buffers[at].ToEnd = u.packed[r].End > last+1
	}
	for _, v := range g.Outputs {
		if at, ok := buffers[u.region[v.ID]-1]; ok {
			problem.Buffers[at].ToEnd = true
		}
	}
	for i, modelled := range problem.Profile(problem.Given()) {
		if n := g.Nodes[i]; busy[i] {
			problem.Nodes[i].Extra = max(slices.Max(u.live[n.Entry:n.Exit+1])-modelled, 0)
		}
	}
	return problem
}

// dependencies makes each node follow its inputs' producers, and the earlier nodes that touch the same state.
// A node whose effects are not known keeps its place among all that have any.
func dependencies(g *graph.Graph) []reorder.Node {
	nodes, producer := make([]reorder.Node, len(g.Nodes)), map[*graph.Value]int{}
	latest, barrier := map[string]int{}, -1 // since the last node with unknown effects
	for i, n := range g.Nodes {
		var after []int
		for _, v := range n.Reads() {
			if p, ok := producer[v]; ok {
				after = append(after, p)
			}
		}
		state, unknown := effects(n)
		if barrier >= 0 && (unknown || state != nil) {
			after = append(after, barrier)
		}
		for _, name := range state {
			if p, ok := latest[name]; ok && p != i {
				after = append(after, p)
			}
			latest[name] = i
		}
		if unknown {
			after = slices.AppendSeq(after, maps.Values(latest))
			latest, barrier = map[string]int{}, i
		}
		slices.Sort(after)
		nodes[i].After = slices.DeleteFunc(slices.Compact(after), func(p int) bool { return p == i })
		for _, v := range n.Outputs {
			producer[v] = i
		}
	}
	return nodes
}

// effects returns the state that a node touches, and whether it may have other effects too.
func effects(n *graph.Node) (state []string, unknown bool) {
	if name := tflite.Variable(n); name != "" && n.Type != "VAR_HANDLE" {
		return []string{"resource " + name}, false
	} else if name != "" {
		return nil, false
	}
	for _, v := range slices.Concat(n.Inputs, n.Outputs) {
		if v != nil && v.Kind == graph.State {
			state = append(state, "tensor "+tflite.Original(v.Key))
		}
	}
	for _, b := range n.Bodies {
		for _, inner := range b.Nodes {
			if state, unknown := effects(inner); state != nil || unknown {
				return nil, true
			}
		}
	}
	rule := ops.Lookup(n.Op)
	return state, rule.Infer == nil && n.Parts == nil || rule.Varies && state == nil && n.Bodies == nil
}
