package onnx

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// bodies orders n's bodies by the names of their attributes, and reports whether it has just those.
func (r *reader) bodies(n *graph.Node, names ...string) bool {
	ordered := make([]*graph.Body, len(names))
	for i, name := range names {
		at := slices.IndexFunc(n.Bodies, func(b *graph.Body) bool { return b.Name == name })
		if at < 0 {
			r.failf("%v has no %s; export the model again", n, name)
			return false
		}
		ordered[i] = n.Bodies[at]
		ordered[i].Skipped = false
	}
	n.Bodies = ordered
	return true
}

// fits fails unless ok, which says that a body has the inputs and outputs that its node calls for.
func (r *reader) fits(n *graph.Node, b *graph.Body, ok bool) bool {
	if !ok {
		r.failf("%v, with %d inputs and %d outputs, does not fit its %s, with %d and %d; export the model again",
			n, len(n.Inputs), len(n.Outputs), b.Name, len(b.Inputs), len(b.Outputs))
	}
	return ok
}

func (r *reader) branches(n *graph.Node) {
	if !r.bodies(n, "then_branch", "else_branch") {
		return
	}
	for _, b := range n.Bodies {
		r.fits(n, b, len(b.Inputs) == 0 && len(b.Outputs) == len(n.Outputs))
		for i := range n.Outputs {
			b.Yields = append(b.Yields, graph.Yield{From: i})
		}
	}
}

// loop wires a body from (iteration, condition, carried...) to (condition, carried..., stacked...).
func (r *reader) loop(n *graph.Node) {
	if !r.bodies(n, "body") {
		return
	}
	for len(n.Inputs) < 2 {
		n.Inputs = append(n.Inputs, nil)
	}
	b := n.Bodies[0]
	carried := len(n.Inputs) - 2
	if !r.fits(n, b, len(b.Inputs) == len(n.Inputs) && len(b.Outputs) > max(carried, len(n.Outputs))) {
		return
	}
	b.Inputs[0].Type, b.Inputs[1].Type = graph.Int64, graph.Bool
	b.Feeds = []graph.Feed{{From: graph.None, Next: graph.None, Counter: true}, {From: graph.None, Next: 0}}
	if n.Inputs[1] != nil {
		b.Feeds[1].From = 1
	}
	// With a trip count alone, the specification ignores the body's condition, but onnxruntime obeys it.
	b.Again = 0
	for i := range carried {
		b.Feeds = append(b.Feeds, graph.Feed{From: 2 + i, Next: 1 + i})
	}
	for i := range n.Outputs {
		b.Yields = append(b.Yields, graph.Yield{From: 1 + i})
		if i >= carried {
			b.Yields[i].Stack = &graph.Slicing{}
		}
	}
}

// scan wires a body from (carried..., slices...) to (carried..., stacked...).
func (r *reader) scan(n *graph.Node) {
	if !r.bodies(n, "body") {
		return
	}
	b := n.Bodies[0]
	sliced := graph.Attr(n, "num_scan_inputs", int64(0))
	carried := len(n.Inputs) - int(sliced)
	inputsFit := sliced > 0 && carried >= 0 && len(b.Inputs) == len(n.Inputs)
	if !r.fits(n, b, inputsFit && len(b.Outputs) >= max(carried, len(n.Outputs))) {
		return
	}
	for i := range n.Inputs {
		b.Feeds = append(b.Feeds, graph.Feed{From: 2 + i, Next: i})
		if i >= carried {
			b.Feeds[i].Next = graph.None
			b.Feeds[i].Slice = slicing(n, "scan_input", i-carried)
		}
	}
	for i := range n.Outputs {
		b.Yields = append(b.Yields, graph.Yield{From: i})
		if i >= carried {
			b.Yields[i].Stack = slicing(n, "scan_output", i-carried)
		}
	}
	n.Inputs = slices.Insert(n.Inputs, 0, nil, nil)
	n.Attrs = nil
}

// sequenceMap restates SequenceMap as a loop over the items of its sequences. Its other inputs go in whole.
func (r *reader) sequenceMap(n *graph.Node) {
	if !r.bodies(n, "body") {
		return
	}
	b := n.Bodies[0]
	if !r.fits(n, b, n.Input(0) != nil && len(b.Inputs) == len(n.Inputs) && len(b.Outputs) == len(n.Outputs)) {
		return
	}
	for i, v := range n.Inputs {
		feed := graph.Feed{From: 2 + i, Next: graph.None}
		if i == 0 || isSequence(v) {
			feed.Slice = &graph.Slicing{}
		}
		b.Feeds = append(b.Feeds, feed)
	}
	for i := range n.Outputs {
		b.Yields = append(b.Yields, graph.Yield{From: i, Stack: &graph.Slicing{}})
	}
	n.Inputs = slices.Insert(n.Inputs, 0, nil, nil)
}

var sequenceMakers = []string{
	"SequenceConstruct", "SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceMap", "SplitToSequence",
}

func isSequence(v *graph.Value) bool {
	return v != nil && (v.Sequence || v.Producer != nil && slices.Contains(sequenceMakers, v.Producer.Type))
}

// slicing returns how a Scan cuts or joins its i'th tensor of one side.
func slicing(n *graph.Node, side string, i int) *graph.Slicing {
	at := func(name string) int64 {
		if list := graph.Attr[[]int64](n, side+name, nil); i < len(list) {
			return list[i]
		}
		return 0
	}
	return &graph.Slicing{Axis: int(at("_axes")), Reverse: at("_directions") != 0}
}

// batchedScan restates the first Scan, whose tensors all have a batch axis,
// as a loop over the batch around the later one. Sequences have their full length.
func (r *reader) batchedScan(n *graph.Node) {
	if len(n.Inputs) < 2 || slices.Contains(n.Inputs[1:], nil) {
		r.failf("%v lacks an input; export the model again", n)
		return
	}
	item := func(whole *graph.Value) *graph.Value {
		key := r.uniqueKey(whole.Name + "[batch]")
		return &graph.Value{Key: key, Name: key}
	}
	inner := &graph.Node{Name: n.Name, Op: n.Op, Type: n.Type, Attrs: n.Attrs, Bodies: n.Bodies}
	set(inner, "scan_input_directions", n.Attrs["directions"])
	b := &graph.Body{Graph: graph.Graph{Name: "batch", Nodes: []*graph.Node{inner}}, Again: graph.None}
	for i, v := range n.Inputs[1:] {
		b.Inputs = append(b.Inputs, item(v))
		b.Feeds = append(b.Feeds, graph.Feed{From: 2 + i, Next: graph.None, Slice: &graph.Slicing{}})
	}
	for i, v := range n.Outputs {
		b.Outputs = append(b.Outputs, item(cmp.Or(v, n.Inputs[1])))
		b.Yields = append(b.Yields, graph.Yield{From: i, Stack: &graph.Slicing{}})
	}
	inner.Inputs, inner.Outputs = slices.Clone(b.Inputs), slices.Clone(b.Outputs)
	r.scan(inner)
	r.produce(inner)
	n.Inputs = slices.Insert(n.Inputs[1:], 0, nil, nil)
	n.Attrs = nil
	n.Bodies = []*graph.Body{b}
}
