package optimize

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A weakShape is what onnxruntime knows of a tensor's shape when it loads the model: what ONNX's inference finds
// without following the contents of computed tensors, merged with what the file declares. The sizes of a request
// play no part. It is nil if even the rank is unknown, and otherwise has the rank of the value's real shape.
type weakShape []axis

// An axis is a number, a name, or unknown.
type axis struct {
	size int64 // -1 unless it is a number
	name string
}

var unknown = axis{size: -1}

func (a axis) isNumber() bool { return a.size >= 0 }

// merged returns a, improved by what b knows. A number beats a name, and of two names a's stays.
func (a axis) merged(b axis) axis {
	if b.isNumber() || a == unknown {
		return b
	}
	return a
}

// at returns an axis, counting a negative index from the end. One that is out of range is unknown.
func (s weakShape) at(i int) axis {
	if i < 0 {
		i += len(s)
	}
	if i < 0 || i >= len(s) {
		return unknown
	}
	return s[i]
}

// numbers reports whether every axis is known to be a number.
func (s weakShape) numbers() bool {
	return s != nil && !slices.ContainsFunc(s, func(a axis) bool { return !a.isNumber() })
}

// matches reports whether two shapes are known to be the same.
func (s weakShape) matches(other weakShape) bool {
	return s != nil && other != nil && slices.Equal(s, other) && !slices.Contains(s, unknown)
}

// SizeKey returns a text that is the same for two tensors if onnxruntime lets them share a buffer: their elements
// have the same width, and their axes are the same numbers or names. It is empty for a tensor that matches none.
func (o *Optimizer) SizeKey(v *graph.Value) string {
	s := o.shape(v)
	if s == nil || slices.Contains(s, unknown) || v.Type.Bits() <= 0 {
		return ""
	}
	key := strconv.AppendInt(make([]byte, 0, 64), v.Type.Bits(), 10)
	for _, a := range s {
		key = strconv.AppendInt(append(key, ','), a.size, 10)
		if a.name != "" {
			key = strconv.AppendQuote(key, a.name)
		}
	}
	return string(key)
}

// shape returns what is known of v's shape so far.
func (o *Optimizer) shape(v *graph.Value) weakShape {
	switch {
	case v == nil:
		return nil
	case v.Kind == graph.Constant:
		return fixedShape(v)
	case v.ID < len(o.shapes):
		return o.shapes[v.ID]
	}
	return nil
}

// learn merges s into what is known of v's shape.
func (o *Optimizer) learn(v *graph.Value, s weakShape) {
	if s == nil || len(s) != len(v.Shape) {
		return
	}
	for len(o.shapes) <= v.ID {
		o.shapes = append(o.shapes, nil)
	}
	known := o.shapes[v.ID]
	if known == nil {
		o.shapes[v.ID] = s
	} else if !slices.Equal(known, s) {
		o.shapes[v.ID] = shapeOf(len(s), func(i int) axis { return known[i].merged(s[i]) })
	}
}

func shapeOf(rank int, at func(i int) axis) weakShape {
	s := make(weakShape, rank)
	for i := range s {
		s[i] = at(i)
	}
	return s
}

// fixedAxis returns an axis of v as a number, if it is the same in every request.
func fixedAxis(v *graph.Value, i int) axis {
	if size, ok := v.Shape[i].Const(); ok {
		return axis{size: size}
	}
	return unknown
}

func fixedShape(v *graph.Value) weakShape {
	return shapeOf(len(v.Shape), func(i int) axis { return fixedAxis(v, i) })
}

// declare starts v's shape from what the file states. Fixed sizes are onnxruntime's free-dimension overrides.
func (o *Optimizer) declare(v *graph.Value) {
	if v.Kind == graph.Input && o.FixedSizes {
		o.learn(v, fixedShape(v))
	} else if v.Declared != nil {
		o.learn(v, shapeOf(len(v.Declared), func(i int) axis {
			if a := v.Declared[i]; a.Size < 0 {
				return axis{size: -1, name: a.Name}
			}
			return axis{size: v.Declared[i].Size}
		}))
	}
}

// inferShapes infers every node of g, whose nodes must be in order.
func (o *Optimizer) inferShapes(g *graph.Graph) {
	for _, n := range g.Nodes {
		for _, b := range n.Bodies {
			o.inferShapes(&b.Graph)
		}
		o.infer(n)
	}
}

// infer learns the shapes of n's outputs from those of its inputs.
func (o *Optimizer) infer(n *graph.Node) {
	for i, v := range n.Outputs {
		if v != nil && !o.shape(v).numbers() {
			o.learn(v, o.inferred(n, i))
		}
	}
}

// inferred returns what the shapes of n's inputs say of one of its outputs.
func (o *Optimizer) inferred(n *graph.Node, output int) weakShape {
	if n.Op == "" || n.Outputs[output] == nil {
		return nil
	}
	rule := shapeRules[n.Op]
	if rule == nil {
		rule = guessFromRealShapes
	}
	return rule(site{o, n, n.Outputs[output], output})
}

// A site is one output of a node, as a shape rule sees it.
type site struct {
	*Optimizer
	node  *graph.Node
	out   *graph.Value
	index int // of out among the node's outputs
}

func (s site) in(i int) weakShape { return s.shape(s.node.Input(i)) }

// ranked reports whether the ranks of the first few inputs are known.
func (s site) ranked(inputs int) bool {
	for i := range inputs {
		if s.in(i) == nil {
			return false
		}
	}
	return true
}

// each returns the output's shape, given a function for its axes.
func (s site) each(at func(i int) axis) weakShape { return shapeOf(len(s.out.Shape), at) }

func (s site) rankOnly() weakShape { return s.each(func(int) axis { return unknown }) }

// computed returns axis i of the output, which inference can work out only if the given axes are numbers.
func (s site) computed(i int, from ...axis) axis {
	if slices.ContainsFunc(from, func(a axis) bool { return !a.isNumber() }) {
		return unknown
	}
	return fixedAxis(s.out, i)
}

// constantFrom reports whether the inputs from the given one on are all absent or constant.
func (s site) constantFrom(first int) bool {
	for v := range pass.Present(s.node.Inputs[min(first, len(s.node.Inputs)):]) {
		if !pass.IsInitializer(v) {
			return false
		}
	}
	return true
}

// axisAttr returns the node's attribute "axis" as an index among so many axes.
func (s site) axisAttr(def int64, rank int) int {
	return index(graph.Attr(s.node, "axis", def), rank)
}

func index(axis int64, rank int) int {
	if axis < 0 {
		return int(axis) + rank
	}
	return int(axis)
}

func hasAxis(axes []int64, i, rank int) bool {
	return slices.ContainsFunc(axes, func(a int64) bool { return index(a, rank) == i })
}

// guessFromRealShapes stands in for the rule of a rarer operator. An axis that is really one of an input's
// is known as well as that one is, and a fixed axis is known if the inputs' fixed axes all are.
func guessFromRealShapes(s site) weakShape {
	if len(s.node.Inputs) > 0 && s.in(0) == nil {
		return nil
	}
	fixedKnown := !s.node.ReadsValues || s.constantFrom(1)
	if first := s.node.Input(0); first != nil {
		for i, a := range s.in(0) {
			fixedKnown = fixedKnown && a.isNumber() == fixedAxis(first, i).isNumber()
		}
	}
	return s.each(func(i int) axis {
		if fixed := fixedAxis(s.out, i); fixed.isNumber() {
			if fixedKnown {
				return fixed
			}
			return unknown
		}
		for v := range pass.Present(s.node.Inputs[:min(len(s.node.Inputs), maxGuessedInputs)]) {
			if at := slices.Index(v.Shape, s.out.Shape[i]); at >= 0 {
				return s.shape(v).at(at)
			}
		}
		return unknown
	})
}

// maxGuessedInputs keeps a guess quick on a node with very many inputs and outputs.
const maxGuessedInputs = 8

// ints returns an integer argument that is an attribute or a constant input. One that is absent is nil.
func (o *Optimizer) ints(n *graph.Node, name string, input int) ([]int64, bool) {
	v := n.Input(input)
	if list, ok := n.Attrs[name].([]int64); ok || v == nil {
		return list, true
	}
	if !pass.IsInitializer(v) {
		return nil, false
	}
	if list, ok := o.Settled(v); ok {
		return list, true
	}
	x, ok := smallContents(v, graph.MaxRank)
	list := make([]int64, 0, graph.MaxRank)
	for i := 0; ok && i < x.Len(); i++ {
		list = append(list, x.Int(i))
	}
	return list, ok
}

// smallContents returns the elements of a stored constant that has at most so many.
func smallContents(v *graph.Value, most int64) (graph.Tensor, bool) {
	if !pass.IsInitializer(v) {
		return graph.Tensor{}, false
	}
	return pass.Contents(v, most)
}

// permutation returns the order of a Transpose's axes, or nil for any other node.
func permutation(n *graph.Node) []int64 {
	if !pass.Is(n, op.Transpose) {
		return nil
	}
	rank := len(n.Inputs[0].Shape)
	perm := slices.Clone(graph.Attr[[]int64](n, "perm", nil))
	if len(perm) != rank {
		perm = make([]int64, rank)
		for i := range perm {
			perm[i] = int64(-1 - i)
		}
	}
	for i, from := range perm {
		perm[i] = int64(index(from, rank))
	}
	return perm
}
