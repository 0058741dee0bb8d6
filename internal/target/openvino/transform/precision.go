package transform

import (
	"cmp"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// computedAs returns the type in which the plugin computes values of type t.
func (u *Unit) computedAs(t graph.DType) graph.DType {
	switch t {
	case graph.Int16, graph.Uint16, graph.Uint32, graph.Int64, graph.Uint64:
		return graph.Int32
	case graph.Float64, graph.Float32, graph.Float16, graph.BFloat16:
		return cmp.Or(u.Precision, graph.Float32)
	}
	return t
}

// convertPrecision gives every activation the type that the plugin computes in. The model
// still takes and gives its own types, through casts; constants get folded casts.
func convertPrecision(u *Unit) error {
	c := converter{Unit: u, casts: map[*graph.Value]*graph.Value{}}
	u.Rewrite(pass.Forwards, c.node)
	return nil
}

type converter struct {
	*Unit
	casts map[*graph.Value]*graph.Value // of constants
}

func (c converter) node(n *graph.Node) {
	var before, after []*graph.Node
	for i, v := range n.Inputs {
		if v != nil && (!pass.IsConstant(v) || !isArgument(n, i)) {
			n.Inputs[i] = c.converted(v, &before)
		}
	}
	if n.Bodies != nil {
		c.bodies(n, &before)
	}
	for i, v := range n.Outputs {
		if v == nil {
			continue
		}
		switch t := c.computedAs(v.Type); {
		case t == v.Type:
		case c.Use(v).Result:
			after = append(after, pass.Cast(v, c.Detach(n, i, t.String(), t)))
		default:
			v.Type = t
		}
	}
	if pass.Is(n, op.Cast) && pass.Result(n) != nil {
		pass.SetAttr(n, "to", int64(pass.Result(n).Type))
	}
	if before != nil || after != nil {
		c.Replace(n, slices.Concat(before, []*graph.Node{n}, after)...)
	}
}

// isArgument reports whether input i only says what n does, so that its type need not match the data's.
func isArgument(n *graph.Node, i int) bool {
	switch {
	case n.Op == op.ConstantOfShape:
		return true
	case n.Op == op.Resize:
		return i > 0
	case n.Inputs[i].Type.IsFloat() || i == 0 || n.Bodies != nil:
		return false
	}
	return !elementwise(n) && !pass.Is(n, withIntegerData...)
}

// withIntegerData holds the operators, other than elementwise ones, whose later inputs may be integers to compute with.
var withIntegerData = []graph.Op{op.Concat, op.Range, op.Pad, op.OneHot, op.MatMul, op.ScatterND, op.ScatterElements}

func (c converter) bodies(n *graph.Node, before *[]*graph.Node) {
	for _, b := range n.Bodies {
		for _, v := range b.Inputs {
			v.Type = c.computedAs(v.Type)
		}
		for i, v := range b.Outputs {
			if pass.IsConstant(v) {
				b.Outputs[i] = c.converted(v, before)
			}
		}
	}
	for _, v := range n.Reads() {
		if v.Kind == graph.Input {
			c.converted(v, before) // here, since a cast in one body is out of the others' sight
		}
	}
}

// converted returns v in the type of computation, adding to before any cast that must run.
func (c converter) converted(v *graph.Value, before *[]*graph.Node) *graph.Value {
	t := c.computedAs(v.Type)
	switch {
	case t == v.Type:
		return v
	case v.Kind == graph.Input && c.Use(v).Alias == nil:
		made := c.Like(v, t.String(), t)
		c.Use(v).Alias = made
		*before = append(*before, pass.Cast(made, v))
		return made
	case v.Kind == graph.Input:
		return c.Use(v).Alias
	case !pass.IsConstant(v):
		return v
	case isCastFrom(v, t):
		return v.Producer.Input(0)
	case c.casts[v] == nil:
		c.casts[v] = c.foldCast(v, t)
	}
	return c.casts[v]
}

// isCastFrom reports whether v holds floats that were cast from a constant of type t.
func isCastFrom(v *graph.Value, t graph.DType) bool {
	if !v.Type.IsFloat() || !pass.Is(v.Producer, op.Cast) {
		return false
	}
	from := v.Producer.Input(0)
	return from.Type == t && pass.IsConstant(from)
}

func (c converter) foldCast(v *graph.Value, t graph.DType) *graph.Value {
	made := c.Like(v, t.String(), t)
	n := pass.Cast(made, v)
	if t.IsFloat() && t.Bits() <= v.Type.Bits() {
		n.Attrs["decompression"] = int64(1) // weights are narrowed as they are packed, with no copy in between
	}
	if t.IsInteger() && v.Weight != nil && pass.IsSmall(v) {
		if x, err := v.Load(); err == nil {
			// "To the end" is written as the largest int64, and must stay the largest number.
			y := pass.Blank(made)
			for i := range y.Len() {
				y.SetInt(i, min(max(x.Int(i), math.MinInt32), math.MaxInt32))
			}
			pass.Store(made, y)
		}
	}
	return made
}
