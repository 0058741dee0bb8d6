package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A symbol is what OpenVINO knows of a size that is not fixed: which other sizes are certain to equal it.
// It knows less than memstat does. Each axis of each input has its own symbol, whatever its name,
// and a broadcast of two symbols gives a third, since either might be 1.
type symbol struct {
	size dim.Expr // as memstat knows it; zero until some axis has this symbol
	same *symbol  // another that it was found to equal
}

// root returns the one symbol that stands for all that equal s. A fixed size has the symbol nil.
func (s *symbol) root() *symbol {
	for s != nil && s.same != nil {
		if s.same.same != nil {
			s.same = s.same.same
		}
		s = s.same
	}
	return s
}

// symbols holds the symbols of a graph's values.
type symbols struct {
	*Unit
	axes     map[*graph.Value][]*symbol
	elements map[*graph.Value][]*symbol // of the short lists of integers that shapes are computed from
}

func isFixed(size dim.Expr) bool {
	_, fixed := size.Const()
	return fixed
}

// axesOf returns the symbol of each axis of v. Those of a value that has none yet are new.
func (s *symbols) axesOf(v *graph.Value) []*symbol {
	if known, ok := s.axes[v]; ok {
		return known
	}
	made := make([]*symbol, len(v.Shape))
	for i, size := range v.Shape {
		if !isFixed(size) {
			made[i] = &symbol{size: size}
		}
	}
	s.axes[v] = made
	return made
}

// elementsOf returns the symbol of each element of v, or nil if it is no short list of integers.
func (s *symbols) elementsOf(v *graph.Value) []*symbol {
	if known, ok := s.elements[v]; ok || v == nil {
		return known
	}
	count, fixed := v.Shape.Elements().Const()
	if !fixed || count > graph.MaxRank || !v.Type.IsInteger() {
		return nil
	}
	made := make([]*symbol, count)
	if !pass.IsConstant(v) {
		for i := range made {
			made[i] = &symbol{}
		}
	}
	s.elements[v] = made
	return made
}

// infer gives symbols to n's outputs.
func (s *symbols) infer(n *graph.Node) {
	if out := pass.Result(n); out != nil && out.Type.IsInteger() && n.Input(0) != nil {
		moved := s.movedElements(n)
		if count, _ := out.Shape.Elements().Const(); moved != nil && count == int64(len(moved)) {
			s.elements[out] = moved
		}
	}
	for out := range pass.Present(n.Outputs) {
		if out.Shape.Static() {
			continue
		}
		axes := s.axesOf(out)
		for axis, own := range axes {
			if own == nil {
				continue
			}
			if inherited := s.inherited(n, axis, own.size); inherited != nil {
				axes[axis] = inherited
			}
		}
	}
}

// movedElements returns the symbols of the elements that n only reports or moves, or nil if it computes new ones.
func (s *symbols) movedElements(n *graph.Node) []*symbol {
	in := n.Inputs[0]
	switch {
	case n.Op == op.Shape:
		return reported(n, s.axesOf(in))
	case n.Op == op.Where: // as in where(shape == -1, 1, shape), which exporters put before a broadcast
		if s.sameSizes(n.Input(2), n.Outputs[0]) {
			return s.elementsOf(n.Inputs[2])
		}
	case pass.IsView(n) || n.Op == op.Cast:
		return s.elementsOf(in)
	case len(in.Shape) != 1:
		return nil
	case n.Op == op.Concat:
		var all []*symbol
		for _, piece := range n.Inputs {
			all = append(all, s.elementsOf(piece)...)
		}
		return all
	case n.Op == op.Gather:
		var chosen []*symbol
		for _, i := range s.numbersIn(n.Inputs[1]) {
			if i < 0 {
				i += int64(len(s.elementsOf(in)))
			}
			chosen = append(chosen, between(s.elementsOf(in), i, i+1)...)
		}
		return chosen
	case n.Op == op.Slice:
		starts, _ := s.Ints(n, "starts", 1)
		ends, _ := s.Ints(n, "ends", 2)
		if steps, known := s.Ints(n, "steps", 4); len(starts) == 1 && len(ends) == 1 && known && allOnes(steps) {
			return between(s.elementsOf(in), starts[0], ends[0])
		}
	}
	return nil
}

// numbersIn returns the elements of a short constant list of integers, and else nil.
func (u *Unit) numbersIn(v *graph.Value) []int64 {
	if !pass.IsConstant(v) || !v.Type.IsInteger() || !pass.IsSmall(v) {
		return nil
	}
	if numbers, known := u.Settled(v); known || v.Weight == nil {
		return numbers
	}
	x, err := v.Load()
	if err != nil {
		return nil // analysis works without the weights file
	}
	numbers := make([]int64, x.Len())
	for i := range numbers {
		numbers[i] = x.Int(i)
	}
	return numbers
}

// sameSizes reports whether two lists are known to hold the same sizes.
func (s *symbols) sameSizes(a, b *graph.Value) bool {
	if a == nil {
		return false
	}
	first, known := s.Symbolic(a)
	second, _ := s.Symbolic(b)
	return known && slices.Equal(first, second)
}

// reported returns the part of a list, with an item for each axis, that a Shape node reports.
func reported[T any](n *graph.Node, axes []T) []T {
	return between(axes, graph.Attr(n, "start", int64(0)), graph.Attr(n, "end", int64(len(axes))))
}

func allOnes(numbers []int64) bool {
	return !slices.ContainsFunc(numbers, func(n int64) bool { return n != 1 })
}

// between slices a list as Python does.
func between[T any](list []T, start, end int64) []T {
	length := int64(len(list))
	clamp := func(i int64) int64 {
		if i < 0 {
			i += length
		}
		return min(max(i, 0), length)
	}
	return list[clamp(start):max(clamp(start), clamp(end))]
}

// worksOutAfresh reports whether OpenVINO computes the size of an axis of n's result, and so loses its symbol.
func (s *symbols) worksOutAfresh(n *graph.Node, axis int) bool {
	if n.Op == op.Slice {
		axes, _ := s.Ints(n, "axes", 3)
		return slices.Contains(axes, int64(axis)) || slices.Contains(axes, int64(axis-len(n.Outputs[0].Shape)))
	}
	return axis > 0 && (IsRecurrent(n) || pass.Is(n, op.Conv, op.ConvTranspose, op.MaxPool, op.AveragePool))
}

// inherited returns the symbol that an axis of n's result takes from n's inputs, or nil if it gets a new one.
func (s *symbols) inherited(n *graph.Node, axis int, size dim.Expr) *symbol {
	if s.worksOutAfresh(n, axis) {
		return nil
	}
	if n.Op == op.Reshape {
		if given := s.elementsOf(n.Input(1)); axis < len(given) && given[axis] != nil {
			given[axis].root().size = size
			return given[axis]
		}
	}
	if elementwise(n) {
		return s.broadcast(n, len(n.Outputs[0].Shape)-axis)
	}
	inputs := n.Inputs
	if pass.Is(n, op.GatherND, op.GatherElements) { // the indices give the shape
		inputs = inputs[min(len(inputs), 1):]
	}
	var found *symbol
	for v := range pass.Present(inputs) {
		if pass.IsConstant(v) {
			continue
		}
		candidates := s.elements[v]
		if !v.Shape.Static() {
			candidates = s.axesOf(v)
		}
		// Where several axes of one input have the size, the one in the same place is meant.
		matches := func(c *symbol) bool { return c != nil && c.root().size == size }
		i := slices.IndexFunc(candidates, matches)
		if axis < len(candidates) && matches(candidates[axis]) {
			i = axis
		}
		switch {
		case i < 0 || found == candidates[i].root():
		case found == nil:
			found = candidates[i].root()
		case n.Op == op.Concat: // its pieces must agree
			candidates[i].root().same = found
		case pass.Is(n, op.Expand, op.MatMul):
			return nil
		}
	}
	return found
}

// broadcast returns the symbol that all of n's inputs have on an axis counted from the end.
// It is nil if they have none, or several.
func (s *symbols) broadcast(n *graph.Node, fromEnd int) *symbol {
	var found *symbol
	for v := range pass.Present(n.Inputs) {
		if len(v.Shape) < fromEnd || isFixed(v.Shape[len(v.Shape)-fromEnd]) {
			continue
		}
		own := s.axesOf(v)[len(v.Shape)-fromEnd].root()
		if found != nil && found != own {
			return nil
		}
		found = own
	}
	return found
}
