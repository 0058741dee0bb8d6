package onnx

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A region is some nodes that can run piece by piece. It grows backwards: a node that joins is asked for pieces of
// its outputs along some axis, and its rule says what that asks of each input.
//
//	context = MatMul(weights, values)    asked for rows:  weights in rows, values whole
//	weights = Softmax(scores)            asked for rows:  scores in rows
//	scores  = MatMul(queries, keys)      asked for rows:  queries in rows, keys whole
//
// The context is the region's exit, and the queries are a source: the loop takes a piece of them in each trip.
// The weights and scores never exist whole.
type region struct {
	nodes   []*graph.Node // in order, once it is finished
	members map[*graph.Node]member
	asked   map[*graph.Value][]cut // the different ways in which members read it
	exits   []*graph.Value         // all have a plain cut, of the same length
	strips  *geometry              // nil if no member reads through a window

	// chunk is how many rows a trip makes at the user's sizes or, for strips, how many units.
	chunk   int64
	perItem bool // it is 1 at any sizes, so that dynamic quantization sees one item at a time
	even    bool // at any sizes it divides the length, which saves a copy of each exit
}

// A member is a node in a region.
type member struct {
	cut    cut // of all its outputs
	inputs []operand
}

// An operand is how a member reads an input.
type operand struct {
	ops.Need
	cut cut
}

// A cut says which part of a tensor a piece is. It is a range of the length, which is a factor of one axis:
// in [batch×heads, rows, rows] the batch has an inner factor, the heads.
type cut struct {
	axis                 int
	outer, length, inner dim.Expr
	step                 int64 // in strips, the rows that make one unit; see geometry
}

// whole is the cut of a tensor that is not cut.
var whole = cut{axis: graph.None}

func cutOf(v *graph.Value, axis int, step int64) cut {
	return cut{axis: axis, outer: dim.One, length: v.Shape[axis], inner: dim.One, step: step}
}

// plain reports whether the length is the whole axis.
func (c cut) plain() bool { return c.outer == dim.One && c.inner == dim.One }

func newRegion() *region {
	return &region{members: map[*graph.Node]member{}, asked: map[*graph.Value][]cut{}}
}

func (r *region) has(n *graph.Node) bool {
	_, ok := r.members[n]
	return ok
}

// makes reports whether a member makes the piece of v that an operand reads.
func (r *region) makes(v *graph.Value, read operand) bool {
	producer, ok := r.members[v.Producer]
	return ok && read.cut != whole && producer.cut == read.cut
}

// request returns the one cut that the members ask of n's outputs. It is not ok if they ask for none, or disagree.
func (r *region) request(n *graph.Node) (c cut, ok bool) {
	for _, v := range n.Outputs {
		for _, asked := range r.asked[v] {
			if asked == whole || ok && asked != c {
				return whole, false
			}
			c, ok = asked, true
		}
	}
	return c, ok
}

func (r *region) add(n *graph.Node, joined member) {
	r.nodes = append(r.nodes, n)
	r.members[n] = joined
	for i, read := range joined.inputs {
		if v := n.Inputs[i]; v != nil && read.Access != ops.Sizes && !slices.Contains(r.asked[v], read.cut) {
			r.asked[v] = append(r.asked[v], read.cut)
		}
	}
}

// sources visits each input of a member that the loop cuts from a whole tensor.
func (r *region) sources(visit func(*graph.Value, cut)) {
	for _, n := range r.nodes {
		for i, read := range r.members[n].inputs {
			if read.cut != whole && !r.makes(n.Inputs[i], read) {
				visit(n.Inputs[i], read.cut)
			}
		}
	}
}

// outside visits each value that must exist whole for r's members to read it.
func (r *region) outside(visit func(*graph.Value)) {
	for _, n := range r.nodes {
		for i, read := range r.members[n].inputs {
			v := n.Inputs[i]
			if v != nil && read.Access != ops.Sizes && !r.makes(v, read) && !(read.cut == whole && r.has(v.Producer)) {
				visit(v)
			}
		}
	}
}

// exitCut returns the cut of the first exit, whose length is the loop's.
func (r *region) exitCut() cut { return r.members[r.exits[0].Producer].cut }

type question struct {
	node *graph.Node
	axis int
}

type answer struct {
	needs []ops.Need
	err   error
}

func (m *model) ask(n *graph.Node, axis int) answer {
	a, known := m.needs[question{n, axis}]
	if !known {
		a.needs, a.err = m.Needs(n, axis)
		m.needs[question{n, axis}] = a
	}
	return a
}

// mayJoin reports whether n could be in a region, if its rule allows. Constants are better cut from the whole.
func (m *model) mayJoin(n *graph.Node) bool {
	unfit := func(v *graph.Value) bool { return !m.Proved(v) || m.pinned[v] }
	return !n.Constant() && len(n.Bodies) == 0 && !slices.ContainsFunc(outputsOf(n), unfit)
}

// join returns how n makes a cut of its outputs, unless it blocks. Windows need a cut that has a step.
func (m *model) join(n *graph.Node, c cut) (member, bool) {
	if !m.mayJoin(n) {
		return member{}, false
	}
	a := m.ask(n, c.axis)
	if a.err != nil {
		return m.regroup(n, c)
	}
	joined := member{cut: c}
	for i, need := range a.needs {
		read := operand{need, whole}
		switch v := n.Inputs[i]; need.Access {
		case ops.Sliced:
			// An input that may prove to have one row for all can be cut only as a plain axis.
			if v.Shape[need.Axis] == n.Outputs[0].Shape[c.axis] {
				read.cut = c
				read.cut.axis = need.Axis
			} else if c.plain() {
				read.cut = cutOf(v, need.Axis, c.step)
			} else {
				return member{}, false
			}
		case ops.Windowed, ops.Spread:
			step, ok := stepBefore(need, c.step)
			if !ok {
				return member{}, false
			}
			read.cut = cutOf(v, need.Axis, step)
		}
		joined.inputs = append(joined.inputs, read)
	}
	return joined, true
}

// regroup follows a cut through a change of shape that merges or splits its axis.
func (m *model) regroup(n *graph.Node, c cut) (member, bool) {
	if n.Op != op.Reshape && n.Op != op.Flatten || c.step != 0 || m.Opaque(n) {
		return member{}, false
	}
	in, out := n.Inputs[0].Shape, n.Outputs[0].Shape
	axis, outer, found := ops.Locate(in, out[:c.axis].Elements().Mul(c.outer), c.length)
	if !found {
		return member{}, false
	}
	before := cut{axis: axis, outer: outer, length: c.length, inner: in[axis].Div(outer.Mul(c.length))}
	joined := member{c, []operand{{ops.Need{Access: ops.Sliced, Axis: axis}, before}}}
	for range n.Inputs[1:] {
		joined.inputs = append(joined.inputs, operand{ops.Need{Access: ops.Sizes}, whole})
	}
	return joined, true
}

// glued reports whether v lies between a DequantizeLinear and a QuantizeLinear. Runtimes turn such a group into
// one integer kernel, which rounds differently, so a loop's edge must not part it.
func (m *model) glued(v *graph.Value) bool {
	if v.Producer != nil && v.Producer.Op == op.DequantizeLinear && !m.outputs[v] {
		return true
	}
	const mostActivations = 2 // that a runtime folds into the quantization
	for range mostActivations + 1 {
		readers := m.readers[v]
		if len(readers) == 0 || m.outputs[v] || readers[0].Input(0) != v {
			return false
		}
		if first := readers[0]; first.Op != op.Relu && first.Op != op.Clip {
			return first.Op == op.QuantizeLinear
		}
		v = readers[0].Output(0)
	}
	return false
}

// largest returns the size of the largest tensor that r makes, if it were whole.
func (m *model) largest(r *region) (most int64) {
	for _, n := range r.nodes {
		most = max(most, m.outputBytes(n))
	}
	return most
}

// leastGain is how many times larger than its exits a region's largest tensor must be. A loop holds each exit
// twice while it joins the pieces.
const leastGain = 2

// pays reports whether r hides a tensor that is well above each of its exits.
func (m *model) pays(r *region) bool {
	largest := m.largest(r)
	return !slices.ContainsFunc(r.exits, func(v *graph.Value) bool { return m.bytes(v) > largest/leastGain })
}
