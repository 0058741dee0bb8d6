package target

import (
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/reorder"
	"github.com/memstat/memstat/memplan/pack"
)

// usage is a program's memory as numbers, from which the search for an order gets its problems.
type usage struct {
	*Program
	packed []pack.Region
	region []int       // by value ID, counted from 1
	live   []int64     // bytes at each step
	saved  []int64     // by step: the most that a permitted overlap takes off those
	calls  map[int]int // how many copies there are of each subgraph of the file
	shared bool        // some region has several members
}

// newUsage returns nil if the sizes are too large to add up, which the report will say.
func newUsage(p *Program) *usage {
	u := &usage{
		Program: p,
		packed:  p.Packable(p.Regions, p.Env.Binding()),
		region:  make([]int, p.NumValues),
		live:    make([]int64, len(p.Steps)+2),
		saved:   make([]int64, len(p.Steps)+2),
		calls:   map[int]int{},
	}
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
	for _, pair := range p.Overlaps {
		in, out := u.packed[pair.Input], u.packed[pair.Output]
		u.saved[out.Start] = max(u.saved[out.Start], min(in.Size, out.Size-pair.Lead))
	}
	for n := range p.Graph.AllNodes() {
		if subgraph, index, ok := n.Position(); ok && index == 0 {
			u.calls[subgraph]++
		}
	}
	return u
}

// calledTwice reports whether g is one of several copies of a file's subgraph, which has only one order.
func (u *usage) calledTwice(g *graph.Graph) bool {
	subgraph, _, ok := g.Nodes[0].Position()
	return ok && u.calls[subgraph] > 1
}

// A problemBuilder describes one graph to the search. Each region that its nodes use is a buffer.
type problemBuilder struct {
	*usage
	reorder.Problem
	keepInPlace bool // a node that overwrites a buffer stays its last reader

	bufferOf map[int]int // by region
	// lastWriter holds, for each buffer, the index among its users of the last node that wrote it.
	lastWriter []int
	// firstStep and lastStep span the nodes that use a region.
	firstStep, lastStep int
}

// problem describes one graph. Whatever else is live at a node's steps, such as
// scratch or the tensors of its bodies, is taken to go wherever the node goes. So is what it saves by an overlap.
func (u *usage) problem(g *graph.Graph, keepInPlace bool) *reorder.Problem {
	b := &problemBuilder{usage: u, keepInPlace: keepInPlace, bufferOf: map[int]int{}, firstStep: len(u.Steps)}
	b.Nodes = dependencies(g)

	usesMemory := make([]bool, len(g.Nodes))
	for i, n := range g.Nodes {
		for _, v := range slices.Concat(n.Reads(), n.Outputs) {
			if v != nil && u.region[v.ID] != 0 {
				usesMemory[i] = true
				b.addUse(i, n, v)
			}
		}
	}
	b.markOutliving(g)

	for i, modelled := range b.Profile(b.Problem.Given()) {
		if n := g.Nodes[i]; usesMemory[i] {
			actual := slices.Max(u.live[n.Entry : n.Exit+1])
			b.Nodes[i].Extra = max(actual-modelled, 0) - u.saved[n.Entry]
		}
	}
	return &b.Problem
}

// addUse records that n, which is node i, reads or writes v.
func (b *problemBuilder) addUse(i int, n *graph.Node, v *graph.Value) {
	b.firstStep = min(b.firstStep, n.Entry)
	b.lastStep = max(b.lastStep, n.Exit)
	writes := v.Producer == n

	region := b.region[v.ID] - 1
	at, known := b.bufferOf[region]
	if !known {
		at = len(b.Buffers)
		b.bufferOf[region] = at
		fromStart := !writes && b.packed[region].Start <= b.firstStep
		b.Buffers = append(b.Buffers, reorder.Buffer{Size: b.packed[region].Size, FromStart: fromStart})
		b.lastWriter = append(b.lastWriter, 0)
	}
	buffer := &b.Buffers[at]
	if len(buffer.Users) == 0 || buffer.Users[len(buffer.Users)-1] != i {
		buffer.Users = append(buffer.Users, i)
	}
	if b.keepInPlace && writes && ops.Lookup(n.Op).Storage != ops.View {
		// The node overwrites the buffer, so it follows all that used the old contents.
		self := len(buffer.Users) - 1
		b.Nodes[i].After = append(b.Nodes[i].After, buffer.Users[b.lastWriter[at]:self]...)
		b.lastWriter[at] = self
	}
}

// markOutliving marks the buffers that are needed after g's last node, in any order.
func (b *problemBuilder) markOutliving(g *graph.Graph) {
	for region, at := range b.bufferOf {
		b.Buffers[at].ToEnd = b.packed[region].End > b.lastStep+1
	}
	for _, v := range g.Outputs {
		if at, ok := b.bufferOf[b.region[v.ID]-1]; ok {
			b.Buffers[at].ToEnd = true
		}
	}
}

// dependencies makes each node follow its inputs' producers, and the earlier nodes that touch the same state.
// A node whose effects are not known is a barrier: it keeps its place among all that have any.
func dependencies(g *graph.Graph) []reorder.Node {
	nodes := make([]reorder.Node, len(g.Nodes))
	producer := map[*graph.Value]int{}
	lastToTouch := map[string]int{} // each piece of state, since the last barrier
	barrier := -1
	for i, n := range g.Nodes {
		var after []int
		for _, v := range n.Reads() {
			if p, ok := producer[v]; ok {
				after = append(after, p)
			}
		}
		state, unknown := effects(n)
		if barrier >= 0 && (unknown || len(state) > 0) {
			after = append(after, barrier)
		}
		for _, name := range state {
			if p, ok := lastToTouch[name]; ok {
				after = append(after, p)
			}
			lastToTouch[name] = i
		}
		if unknown {
			after = slices.AppendSeq(after, maps.Values(lastToTouch))
			clear(lastToTouch)
			barrier = i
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
	if named, ok := n.Attrs[graph.AttrTouches].([]string); ok {
		return named, false
	}
	for _, v := range slices.Concat(n.Inputs, n.Outputs) {
		if v != nil && v.Kind == graph.State {
			state = append(state, "tensor "+graph.Original(v.Key))
		}
	}
	for _, b := range n.Bodies {
		for _, inner := range b.Nodes {
			if state, unknown := effects(inner); len(state) > 0 || unknown {
				return nil, true
			}
		}
	}
	rule := ops.Lookup(n.Op)
	noRule := rule.Infer == nil && n.Parts == nil
	unexplained := rule.Varies && state == nil && n.Bodies == nil
	return state, noRule || unexplained
}
