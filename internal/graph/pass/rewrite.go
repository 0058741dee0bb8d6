package pass

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// use is what a rewrite knows of one value.
type use struct {
	count  int32 // of reads; being an output counts as one, and being read in a body as two or more
	inside int32 // of those, by the nodes being fused
	output bool  // of the graph or of a body
	result bool  // an output of the model
	at     int   // its producer's position
	stamp  int
	reader *graph.Node  // the last
	alias  *graph.Value // what later nodes read in its place
}

// index counts the uses afresh.
func (u *Unit) index() {
	u.uses = slices.Grow(u.uses[:0], u.NumValues+u.NumValues/8)[:u.NumValues]
	clear(u.uses)
	at := 0
	for g := range graphs(u.Graph) {
		for _, n := range g.Nodes {
			at++
			for _, v := range n.Reads() {
				u.uses[v.ID].count++
				u.uses[v.ID].reader = n
			}
			for v := range present(n.Outputs) {
				u.uses[v.ID].at = at
			}
		}
		for _, v := range g.Outputs {
			u.uses[v.ID].count++
			u.uses[v.ID].output = true
			u.uses[v.ID].result = u.uses[v.ID].result || g == u.Graph
		}
	}
}

// graphs visits g, then the bodies in it.
func graphs(g *graph.Graph) iter.Seq[*graph.Graph] {
	return func(yield func(*graph.Graph) bool) {
		for queue := []*graph.Graph{g}; len(queue) > 0 && yield(queue[0]); queue = queue[1:] {
			for _, n := range queue[0].Nodes {
				for _, b := range n.Bodies {
					if !n.Constant() {
						queue = append(queue, &b.Graph)
					}
				}
			}
		}
	}
}

// present visits the values that are not absent.
func present(values []*graph.Value) iter.Seq[*graph.Value] {
	return func(yield func(*graph.Value) bool) {
		for _, v := range values {
			if v != nil && !yield(v) {
				return
			}
		}
	}
}

type direction func([]*graph.Node) iter.Seq2[int, *graph.Node]

var forwards, backwards direction = slices.All[[]*graph.Node], slices.Backward[[]*graph.Node]

// rewrite visits each node that depends on an input, in every graph, unless an earlier visit replaced it.
func (u *Unit) rewrite(order direction, visit func(*graph.Node)) {
	u.index()
	for g := range graphs(u.Graph) {
		u.swaps = map[*graph.Node][]*graph.Node{}
		for _, n := range order(g.Nodes) {
			if _, replaced := u.swaps[n]; !replaced && !n.Constant() {
				u.resolveInputs(n)
				visit(n)
			}
		}
		if g != u.Graph {
			u.resolve(g.Outputs)
		}
		if len(u.swaps) > 0 {
			g.Nodes = u.swapped(make([]*graph.Node, 0, len(g.Nodes)), g.Nodes, nil)
		}
	}
}

func (u *Unit) resolveInputs(n *graph.Node) {
	u.resolve(n.Inputs)
	for _, part := range n.Parts {
		u.resolve(part.Inputs)
	}
}

func (u *Unit) resolve(values []*graph.Value) {
	for i, v := range values {
		if v != nil && u.uses[v.ID].alias != nil {
			values[i] = u.uses[v.ID].alias
		}
	}
}

// swapped appends the nodes, or what replaced them. A node may be among its own replacements.
func (u *Unit) swapped(out, nodes []*graph.Node, self *graph.Node) []*graph.Node {
	for _, n := range nodes {
		if with, ok := u.swaps[n]; ok && n != self {
			out = u.swapped(out, with, n)
		} else {
			out = append(out, n)
		}
	}
	return out
}

// replace puts nodes, or nothing, in n's place.
func (u *Unit) replace(n *graph.Node, with ...*graph.Node) { u.swaps[n] = with }

// like returns a new value with v's kind and shape, named after it.
func (u *Unit) like(v *graph.Value, suffix string, t graph.DType) *graph.Value {
	made := &graph.Value{ID: u.NumValues, Key: v.Key + "/" + suffix, Name: v.Name + "/" + suffix, Kind: graph.Activation, Type: t, Shape: v.Shape}
	if v.Kind == graph.Constant {
		made.Kind = graph.Constant
	}
	u.NumValues++
	u.Made, u.uses = append(u.Made, made), append(u.uses, use{})
	return made
}

// apply returns a new node that computes out.
func apply(op graph.Op, attrs graph.Attrs, out *graph.Value, inputs ...*graph.Value) *graph.Node {
	out.Producer = &graph.Node{Name: out.Name, Op: op, Type: string(op), Attrs: attrs, Inputs: inputs, Outputs: []*graph.Value{out}}
	return out.Producer
}

// repeat returns a node like n that computes out from another first input.
func repeat(n *graph.Node, out, in *graph.Value) *graph.Node {
	again := *n
	again.Inputs, again.Outputs = slices.Concat([]*graph.Value{in}, n.Inputs[1:]), []*graph.Value{out}
	out.Producer = &again
	return &again
}

// detach makes n write a new value in place of its output i, and later nodes read that.
// The caller adds the node that turns it into the old one.
func (u *Unit) detach(n *graph.Node, i int, suffix string, t graph.DType) *graph.Value {
	inner := u.like(n.Outputs[i], suffix, t)
	inner.Producer, u.uses[n.Outputs[i].ID].alias = n, inner
	if n.Outputs[i] = inner; len(n.Parts) > 0 {
		n.Parts[len(n.Parts)-1].Outputs[i] = inner
	}
	return inner
}

// setAttr changes an attribute of n alone: the map is shared with the model.
func setAttr(n *graph.Node, name string, value any) {
	attrs := graph.Attrs{}
	maps.Copy(attrs, n.Attrs)
	attrs[name], n.Attrs = value, attrs
}

// reader returns the only node that reads n's only output, or nil.
func (u *Unit) reader(n *graph.Node) *graph.Node {
	if v := result(n); v != nil && u.uses[v.ID].count == 1 {
		return u.uses[v.ID].reader
	}
	return nil
}

// feeder returns the node that computes v for one reader alone, or nil.
func (u *Unit) feeder(v *graph.Value) *graph.Node {
	if n := producer(v); n != nil && u.uses[v.ID].count == 1 {
		return n
	}
	return nil
}

// inOrder sorts nodes of one graph as it has them.
func (u *Unit) inOrder(nodes []*graph.Node) []*graph.Node {
	slices.SortFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(u.uses[a.Outputs[0].ID].at, u.uses[b.Outputs[0].ID].at) })
	return slices.Compact(nodes)
}

// closed reports whether only the last of the nodes computes anything that others need.
func (u *Unit) closed(nodes []*graph.Node) bool {
	tally := func(by int32) {
		for _, n := range nodes {
			for v := range present(n.Inputs) {
				u.uses[v.ID].inside += by
			}
		}
	}
	tally(1)
	defer tally(-1)
	for _, n := range nodes[:len(nodes)-1] {
		for v := range present(n.Outputs) {
			if use := u.uses[v.ID]; v.Kind != graph.Constant && use.inside != use.count {
				return false
			}
		}
	}
	return true
}

// fuse replaces nodes, given in an order that computes the last, by one with the name and operator of as.
// It returns nil and changes nothing if another node needs an inner value.
func (u *Unit) fuse(as graph.Node, nodes ...*graph.Node) *graph.Node {
	if !u.closed(nodes) {
		return nil
	}
	last := nodes[len(nodes)-1]
	fused := &graph.Node{Name: cmp.Or(as.Name, last.Label()), Op: as.Op, Type: as.Type, Attrs: as.Attrs, Outputs: slices.Clone(last.Outputs)}
	u.stamp++
	for _, n := range nodes {
		for v := range present(n.Inputs) {
			if use := &u.uses[v.ID]; use.stamp == u.stamp {
				use.count--
			} else {
				use.stamp, use.reader = u.stamp, fused
				fused.Inputs = append(fused.Inputs, v)
			}
		}
		for v := range present(n.Outputs) {
			u.uses[v.ID].stamp = u.stamp
		}
		fused.Parts = append(fused.Parts, parts(n)...)
		fused.ReadsValues = fused.ReadsValues || n.ReadsValues
		if !n.Constant() { // others may share a constant
			u.replace(n)
		}
	}
	for v := range present(fused.Outputs) {
		v.Producer = fused
	}
	u.replace(last, fused)
	return fused
}
