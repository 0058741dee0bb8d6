package pass

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// Use is what a rewrite knows of one value.
type Use struct {
	Count  int32        // of reads; being an output counts as one, and being read in a body as two or more
	Output bool         // of the graph or of a body
	Result bool         // an output of the model
	At     int          // its producer's position
	Reader *graph.Node  // the last
	Alias  *graph.Value // what later nodes read in its place

	inside int32 // of the reads, those by the nodes being fused
	stamp  int32 // the last fusion that saw it
}

// Use returns what the present rewrite knows of v. It holds until the next value is made.
func (u *Unit) Use(v *graph.Value) *Use { return &u.uses[v.ID] }

// Index counts the uses afresh.
func (u *Unit) Index() {
	u.uses = slices.Grow(u.uses[:0], u.NumValues+u.NumValues/8)[:u.NumValues]
	clear(u.uses)
	at := 0
	for g := range Graphs(u.Graph) {
		for _, n := range g.Nodes {
			at++
			for _, v := range n.Reads() {
				u.uses[v.ID].Count++
				u.uses[v.ID].Reader = n
			}
			for v := range Present(n.Outputs) {
				u.uses[v.ID].At = at
			}
		}
		for _, v := range g.Outputs {
			u.uses[v.ID].Count++
			u.uses[v.ID].Output = true
			u.uses[v.ID].Result = u.uses[v.ID].Result || g == u.Graph
		}
	}
}

// Graphs visits g, then the bodies in it.
func Graphs(g *graph.Graph) iter.Seq[*graph.Graph] {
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

// Present visits the values that are not absent.
func Present(values []*graph.Value) iter.Seq[*graph.Value] {
	return func(yield func(*graph.Value) bool) {
		for _, v := range values {
			if v != nil && !yield(v) {
				return
			}
		}
	}
}

// A Direction is an order in which a rewrite visits nodes.
type Direction func([]*graph.Node) iter.Seq2[int, *graph.Node]

// The directions.
var Forwards, Backwards Direction = slices.All[[]*graph.Node], slices.Backward[[]*graph.Node]

// Rewrite visits each node that depends on an input, in every graph, unless an earlier visit replaced it.
func (u *Unit) Rewrite(order Direction, visit func(*graph.Node)) {
	u.Index()
	for g := range Graphs(u.Graph) {
		u.swaps = map[*graph.Node][]*graph.Node{}
		for _, n := range order(g.Nodes) {
			if _, replaced := u.swaps[n]; !replaced && !n.Constant() {
				u.ResolveInputs(n)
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

// ResolveInputs makes n read the aliases of its inputs.
func (u *Unit) ResolveInputs(n *graph.Node) {
	u.resolve(n.Inputs)
	for _, part := range n.Parts {
		u.resolve(part.Inputs)
	}
}

func (u *Unit) resolve(values []*graph.Value) {
	for i, v := range values {
		if v != nil && u.uses[v.ID].Alias != nil {
			values[i] = u.uses[v.ID].Alias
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

// Replace puts nodes, or nothing, in n's place.
func (u *Unit) Replace(n *graph.Node, with ...*graph.Node) { u.swaps[n] = with }

// Alias makes later nodes read another value in v's place.
func (u *Unit) Alias(v, other *graph.Value) {
	u.Use(v).Alias = other
	u.Use(other).Count += u.Use(v).Count
}

// Like returns a new value with v's kind and shape, named after it.
func (u *Unit) Like(v *graph.Value, suffix string, t graph.DType) *graph.Value {
	made := &graph.Value{ID: u.NumValues, Kind: graph.Activation, Type: t, Shape: v.Shape}
	made.Key = v.Key + "/" + suffix
	made.Name = v.Name + "/" + suffix
	if v.Kind == graph.Constant {
		made.Kind = graph.Constant
	}
	u.NumValues++
	u.Made = append(u.Made, made)
	u.uses = append(u.uses, Use{})
	return made
}

// Apply returns a new node that computes out.
func Apply(name graph.Op, attrs graph.Attrs, out *graph.Value, inputs ...*graph.Value) *graph.Node {
	n := &graph.Node{Name: out.Name, Op: name, Type: string(name), Attrs: attrs, Inputs: inputs}
	n.Outputs = []*graph.Value{out}
	out.Producer = n
	return n
}

// Repeat returns a node like n that computes out from another first input.
func Repeat(n *graph.Node, out, in *graph.Value) *graph.Node {
	again := *n
	again.Inputs, again.Outputs = slices.Concat([]*graph.Value{in}, n.Inputs[1:]), []*graph.Value{out}
	out.Producer = &again
	return &again
}

// Detach makes n write a new value in place of its output i, and later nodes read that.
// The caller adds the node that turns it into the old one.
func (u *Unit) Detach(n *graph.Node, i int, suffix string, t graph.DType) *graph.Value {
	inner := u.Like(n.Outputs[i], suffix, t)
	inner.Producer = n
	u.Use(n.Outputs[i]).Alias = inner
	n.Outputs[i] = inner
	if len(n.Parts) > 0 {
		n.Parts[len(n.Parts)-1].Outputs[i] = inner
	}
	return inner
}

// SetAttr changes an attribute of n alone: the map is shared with the model.
func SetAttr(n *graph.Node, name string, value any) {
	attrs := graph.Attrs{}
	maps.Copy(attrs, n.Attrs)
	attrs[name] = value
	n.Attrs = attrs
}

// Reader returns the only node that reads n's only output, or nil.
func (u *Unit) Reader(n *graph.Node) *graph.Node {
	if v := Result(n); v != nil && u.uses[v.ID].Count == 1 {
		return u.uses[v.ID].Reader
	}
	return nil
}

// Feeder returns the node that computes v for one reader alone, or nil.
func (u *Unit) Feeder(v *graph.Value) *graph.Node {
	if n := Producer(v); n != nil && u.uses[v.ID].Count == 1 {
		return n
	}
	return nil
}

// InOrder sorts nodes of one graph as it has them.
func (u *Unit) InOrder(nodes []*graph.Node) []*graph.Node {
	position := func(n *graph.Node) int { return u.Use(n.Outputs[0]).At }
	slices.SortFunc(nodes, func(a, b *graph.Node) int { return cmp.Compare(position(a), position(b)) })
	return slices.Compact(nodes)
}

// Closed reports whether only the last of the nodes computes anything that others need.
func (u *Unit) Closed(nodes []*graph.Node) bool {
	tally := func(by int32) {
		for _, n := range nodes {
			for v := range Present(n.Inputs) {
				u.uses[v.ID].inside += by
			}
		}
	}
	tally(1)
	defer tally(-1)
	for _, n := range nodes[:len(nodes)-1] {
		for v := range Present(n.Outputs) {
			if use := u.uses[v.ID]; v.Kind != graph.Constant && use.inside != use.Count {
				return false
			}
		}
	}
	return true
}

// Fuse replaces nodes, given in an order that computes the last, by one with the name and operator of as.
// It returns nil and changes nothing if another node needs an inner value.
func (u *Unit) Fuse(as graph.Node, nodes ...*graph.Node) *graph.Node {
	if !u.Closed(nodes) {
		return nil
	}
	last := nodes[len(nodes)-1]
	fused := &graph.Node{Name: cmp.Or(as.Name, last.Label()), Op: as.Op, Type: as.Type, Attrs: as.Attrs}
	fused.Outputs = slices.Clone(last.Outputs)
	u.stamp++
	for _, n := range nodes {
		for v := range Present(n.Inputs) {
			if use := &u.uses[v.ID]; use.stamp == u.stamp {
				use.Count--
			} else {
				use.stamp = u.stamp
				use.Reader = fused
				fused.Inputs = append(fused.Inputs, v)
			}
		}
		for v := range Present(n.Outputs) {
			u.uses[v.ID].stamp = u.stamp
		}
		fused.Parts = append(fused.Parts, Parts(n)...)
		fused.ReadsValues = fused.ReadsValues || n.ReadsValues
		if !n.Constant() { // others may share a constant
			u.Replace(n)
		}
	}
	for v := range Present(fused.Outputs) {
		v.Producer = fused
	}
	u.Replace(last, fused)
	return fused
}

// Cast returns a new node that converts a value to the type of another.
func Cast(to, from *graph.Value) *graph.Node {
	return Apply(op.Cast, graph.Attrs{"to": int64(to.Type)}, to, from)
}
