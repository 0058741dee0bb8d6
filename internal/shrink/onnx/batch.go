package onnx

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// batchRegions puts as much of the graph as it can into a loop over the batch. Where a node blocks, what comes before it
// gets a loop of its own. No exit is larger than the threshold. Given a budget, a loop that reads so many bytes of
// matrices ends where a layer does.
func (m *model) batchRegions(threshold, budget int64, inexact bool) (regions []*region) {
	b := batcher{model: m, threshold: threshold, budget: budget, scales: map[*graph.Value]bool{}, deep: map[*graph.Value]bool{}}
	for _, n := range m.nodes {
		follows := m.matrixBytes(n) > 0 || slices.ContainsFunc(n.Reads(), func(v *graph.Value) bool { return b.deep[v] })
		for _, v := range n.Outputs {
			b.deep[v] = v != nil && follows && !m.readsOnlyShape(n)
		}
	}
	if inexact {
		b.findScales()
	}
	for nodes := m.nodes; len(nodes) > 0; {
		var r *region
		r, nodes = b.last(nodes)
		if len(r.exits) > 0 && m.pays(r) {
			// With one item in a trip, dynamic quantization gives what separate calls would.
			r.perItem = slices.ContainsFunc(r.nodes, quantizesDynamically)
			regions = append(regions, r)
		}
	}
	return regions
}

type batcher struct {
	*model
	threshold int64
	budget    int64                 // or 0
	deep      map[*graph.Value]bool // it follows from a product with a matrix, as masks and positions do not
	// scales are what dynamic quantization finds, and what follows from that and constants. Each piece gets its own.
	scales map[*graph.Value]bool
}

// matrixBytes returns the size of the large constant matrices that n multiplies by.
func (m *model) matrixBytes(n *graph.Node) (size int64) {
	for i, v := range n.Inputs {
		if v != nil && v.Kind == graph.Constant && m.bytes(v) >= smallWeight && !isFilter(n, i) && ops.MultiplyAdds(n) != dim.Zero {
			size += m.bytes(v)
		}
	}
	return size
}

func quantizesDynamically(n *graph.Node) bool {
	return n.Op == op.DynamicQuantizeLinear
}

func (b batcher) findScales() {
	varies := func(v *graph.Value) bool { return !b.scales[v] && v.Kind != graph.Constant }
	for _, n := range b.nodes {
		switch {
		case !b.mayJoin(n):
		case n.Op == op.DynamicQuantizeLinear && len(outputsOf(n)) == 3:
			b.scales[n.Outputs[1]], b.scales[n.Outputs[2]] = true, true
		case len(n.Outputs) == 1 && ops.Lookup(n.Op).Storage != ops.Fresh && !slices.ContainsFunc(n.Reads(), varies):
			b.scales[n.Outputs[0]] = true
		}
	}
}

// last returns the last loop among some nodes, and those of them that must run before it.
// Any other node runs after the loop, and what it reads from there is an exit.
func (b batcher) last(nodes []*graph.Node) (r *region, earlier []*graph.Node) {
	r = newRegion()
	early := map[*graph.Value]bool{}  // a node that runs before the loop reads it
	shaped := map[*graph.Value]bool{} // such a node, or a member, needs its shape
	open := map[*graph.Value]bool{}   // deep values that members read, and whose producers have not had their turn
	var matrices int64
	full := false
	for _, n := range slices.Backward(nodes) {
		// Between two layers, only one deep value is open.
		if v := n.Output(0); b.budget > 0 && matrices >= b.budget && len(open) == 1 && open[v] {
			full = full || b.bytes(v) <= b.threshold && !b.glued(v)
		}
		for _, v := range n.Outputs {
			delete(open, v)
		}
		isEarly := slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return early[v] })
		if !full && !isEarly && b.tryJoin(r, n) {
			matrices += b.matrixBytes(n)
			for _, v := range n.Inputs {
				if b.deep[v] {
					open[v] = true
				}
			}
			continue
		}
		feedsLoop := func(v *graph.Value) bool { return shaped[v] || r.asked[v] != nil }
		if !isEarly && !slices.ContainsFunc(n.Outputs, feedsLoop) {
			continue
		}
		earlier = append(earlier, n)
		for _, v := range n.Reads() {
			if b.readsOnlyShape(n) {
				shaped[v] = true
			} else {
				early[v] = true
			}
		}
	}
	slices.Reverse(r.nodes)
	slices.Reverse(r.exits)
	slices.Reverse(earlier)
	return r, earlier
}

// tryJoin adds n to r if it can be a member. No node that runs before r reads from it.
func (b batcher) tryJoin(r *region, n *graph.Node) bool {
	outside := func(reader *graph.Node) bool { return !r.has(reader) }
	var exits []*graph.Value
	for _, v := range outputsOf(n) {
		if b.outputs[v] || slices.ContainsFunc(b.readers[v], outside) {
			exits = append(exits, v)
		}
	}
	if len(b.scales) > 0 && slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return b.scales[v] }) {
		return len(exits) == 0 && b.joinScales(r, n)
	}
	if slices.ContainsFunc(exits, func(v *graph.Value) bool { return b.bytes(v) > b.threshold || b.glued(v) }) {
		return false
	}

	// A node that no member reads may start a branch of the loop, on an axis that is the batch.
	var cuts []cut
	if c, ok := r.request(n); ok {
		cuts = []cut{c}
	} else if len(exits) > 0 && n.Outputs[0] != nil && !slices.ContainsFunc(n.Outputs, r.isAsked) {
		for axis := range n.Outputs[0].Shape {
			cuts = append(cuts, cutOf(n.Outputs[0], axis, 0))
		}
	}
	for _, c := range cuts {
		if len(exits) > 0 && !(c.plain() && b.isLoopLength(r, c.length)) {
			continue
		}
		if joined, ok := b.join(n, c); ok {
			r.add(n, joined)
			r.exits = append(r.exits, exits...)
			return true
		}
	}
	return false
}

func (r *region) isAsked(v *graph.Value) bool { return r.asked[v] != nil }

// joinScales adds a node that makes scales, all of whose readers are members.
func (b batcher) joinScales(r *region, n *graph.Node) bool {
	joined := member{cut: whole, inputs: slices.Repeat([]operand{{cut: whole}}, len(n.Inputs))}
	for _, v := range n.Outputs {
		if b.scales[v] && slices.ContainsFunc(r.asked[v], func(c cut) bool { return c != whole }) {
			return false
		}
	}
	if n.Op == op.DynamicQuantizeLinear {
		asked := r.asked[n.Outputs[0]]
		if len(asked) != 1 || asked[0] == whole {
			return false
		}
		joined = member{asked[0], []operand{{ops.Need{Access: ops.Sliced, Axis: asked[0].axis}, asked[0]}}}
	}
	r.add(n, joined)
	return true
}

// isLoopLength reports whether an exit may have a length. The first must have the batch's, and the others the same.
func (b batcher) isLoopLength(r *region, length dim.Expr) bool {
	if len(r.exits) > 0 {
		return length == r.exitCut().length
	}
	return b.isBatch(length)
}

// isBatch reports whether a length is that of an input's first axis, or is what several of those broadcast to.
func (m *model) isBatch(length dim.Expr) bool {
	if operation, operands := length.Operands(); operation == dim.Stretched {
		return !slices.ContainsFunc(operands, func(e dim.Expr) bool { return !m.isBatch(e) })
	}
	return length != dim.One && slices.ContainsFunc(m.Graph.Inputs, func(v *graph.Value) bool {
		return len(v.Shape) > 0 && v.Shape[0] == length
	})
}
