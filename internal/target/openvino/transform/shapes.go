package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// simplifyShapes does what OpenVINO's symbolic optimisations do to the nodes that compute shapes.
// A Reshape that needs no computed shape is no sync point, and a tensor that no Shape node reads may be freed sooner.
func simplifyShapes(u *Unit) error {
	s := &shapeSimplifier{
		symbols: symbols{Unit: u, axes: map[*graph.Value][]*symbol{}, elements: map[*graph.Value][]*symbol{}},
		sources: map[*symbol]*sizeSource{},
	}
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		s.infer(n)
		if n.Op == op.Reshape && n.Input(0) != nil && pass.Result(n) != nil {
			s.fixPattern(n)
		}
	})
	if !u.flat { // a source in one body is out of the others' sight
		return nil
	}
	if err := u.DropDeadNodes(); err != nil { // only a shape that is still needed can be a source
		return err
	}
	u.Rewrite(pass.Forwards, s.shareSources)
	return nil
}

// shareSources notes the sizes that n could give to later nodes, and makes it take its own from an earlier one.
func (s *shapeSimplifier) shareSources(n *graph.Node) {
	out := pass.Result(n)
	if out == nil || n.Input(0) == nil {
		return
	}
	switch n.Op {
	case op.Conv:
		if s.FromONNX && pass.IsConstant(n.Input(2)) && !out.Shape.Static() {
			s.offer(s.axesOf(out), sizeSource{biased: n})
		}
	case op.Shape:
		s.useFirstSource(n)
		s.offer(s.elementsOf(out), sizeSource{shape: out})
	case op.Gather, op.Slice:
		s.useFirstSource(n)
	}
}

type shapeSimplifier struct {
	symbols
	sources map[*symbol]*sizeSource // the first for each
}

// A sizeSource is a list of sizes from which a symbol's value can be read.
type sizeSource struct {
	shape *graph.Value // the result of a Shape node
	// biased is a convolution with a bias, if shape is still nil. OpenVINO's ONNX reader takes the
	// shape of each one's result before it adds the bias, so the first user of that shape splits the two.
	biased  *graph.Node
	symbols []*symbol
}

// offer makes source the source of those symbols that have none.
func (s *shapeSimplifier) offer(symbols []*symbol, source sizeSource) {
	source.symbols = symbols
	for _, offered := range symbols {
		if offered != nil && s.sources[offered.root()] == nil {
			s.sources[offered.root()] = &source
		}
	}
}

// useFirstSource makes a node that gives one size read it from the first shape that had it.
func (s *shapeSimplifier) useFirstSource(n *graph.Node) {
	out := n.Outputs[0]
	given := s.elements[out]
	if len(given) != 1 || given[0] == nil {
		return
	}
	wanted := given[0].root()
	source := s.sources[wanted]
	if source == nil {
		return
	}
	if source.shape == nil {
		source.shape = s.splitBias(source.biased)
	}
	if source.shape.Type != out.Type {
		return
	}
	at := slices.IndexFunc(source.symbols, func(c *symbol) bool { return c.root() == wanted })
	index := s.build(n).Number(graph.Int64, len(out.Shape), int64(at))
	*n = graph.Node{
		Name: n.Name, Op: op.Gather, Type: string(op.Gather),
		Inputs: []*graph.Value{source.shape, index}, Outputs: n.Outputs,
	}
}

// splitBias gives a convolution's bias a node of its own, and returns the shape of the tensor between the two.
func (s *shapeSimplifier) splitBias(conv *graph.Node) *graph.Value {
	b := s.build(conv)
	out, bias := conv.Outputs[0], conv.Inputs[2]
	rank := len(out.Shape)

	unbiased := b.Shaped(out.Shape, op.Conv, conv.Attrs, conv.Inputs[0], conv.Inputs[1])
	shape := b.ShapeOf(unbiased)
	perChannel := slices.Repeat(dim.Shape{dim.One}, rank).With(1, bias.Shape.Elements())
	b.Alike(op.Add, nil, unbiased, b.Folded(perChannel, op.Reshape, bias))
	b.FinishAs(out)
	b.Commit()
	return shape
}

// fixPattern drops a Reshape's computed shape if a constant can say the same: with 0 for
// each size that the input has on that axis, and -1 for at most one other.
func (s *shapeSimplifier) fixPattern(n *graph.Node) {
	pattern := n.Input(1)
	if pattern == nil || pass.IsConstant(pattern) {
		return
	}
	in, out := s.axesOf(n.Inputs[0]), s.axesOf(n.Outputs[0])
	given := s.elementsOf(pattern)
	sizes, known := s.Symbolic(pattern)
	if !known || len(given) != len(out) || len(sizes) != len(out) || !n.Outputs[0].Shape.Elements().Peek().Exact() {
		return
	}
	unmatched := 0
	computed := false // some unmatched size comes from the pattern, so that the symbols of a -1 do not cancel
	for axis, own := range out {
		if own != nil && (axis >= len(in) || in[axis].root() != own.root()) {
			unmatched++
			computed = computed || given[axis] != nil
		}
	}
	if unmatched > 1 || computed && slices.Contains(sizes, dim.Of(-1)) {
		return
	}
	n.Inputs = n.Inputs[:1]
	n.ReadsValues = false
}
