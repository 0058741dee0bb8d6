package pass

import (
	"cmp"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// computedAs returns the type in which the plugin computes values of type t.
func (u *Unit) computedAs(t graph.DType) graph.DType {
	switch t {
	case graph.Int64:
		return graph.Int32
	case graph.Float64, graph.Float32, graph.Float16, graph.BFloat16:
		return cmp.Or(u.Precision, graph.Float32)
	}
	return t
}

// convertPrecision gives every activation the type that the plugin computes in. The model
// still takes and gives its own types, through casts; constants get folded casts.
func convertPrecision(u *Unit) error {
	c := converter{u, map[*graph.Value]*graph.Value{}}
	u.rewrite(forwards, c.node)
	return nil
}

type converter struct {
	*Unit
	casts map[*graph.Value]*graph.Value
}

func (c converter) node(n *graph.Node) {
	var before, after []*graph.Node
	for i, v := range n.Inputs {
		if v != nil && (!constant(v) || !isArgument(n, i)) {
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
		case c.uses[v.ID].result:
			after = append(after, cast(v, c.detach(n, i, t.String(), t)))
		default:
			v.Type = t
		}
	}
	if is(n, "Cast") && result(n) != nil {
		setAttr(n, "to", int64(result(n).Type))
	}
	if before != nil || after != nil {
		c.replace(n, slices.Concat(before, []*graph.Node{n}, after)...)
	}
}

// isArgument reports whether input i only says what n does, so that its type need not match the data's.
func isArgument(n *graph.Node, i int) bool {
	switch {
	case is(n, "Resize", "ConstantOfShape"):
		return i > 0 || n.Op != "Resize"
	case n.Inputs[i].Type.IsFloat() || i == 0 || n.Bodies != nil:
		return false
	}
	return !elementwise(n) && !is(n, "Concat", "Range", "Pad", "OneHot", "MatMul", "ScatterND", "ScatterElements")
}

func (c converter) bodies(n *graph.Node, before *[]*graph.Node) {
	for _, b := range n.Bodies {
		for _, v := range b.Inputs {
			v.Type = c.computedAs(v.Type)
		}
		for i, v := range b.Outputs {
			if constant(v) {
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
	case v.Kind == graph.Input && c.uses[v.ID].alias == nil:
		made := c.like(v, t.String(), t)
		c.uses[v.ID].alias, *before = made, append(*before, cast(made, v))
		return made
	case v.Kind == graph.Input:
		return c.uses[v.ID].alias
	case !constant(v):
		return v
	case is(v.Producer, "Cast") && v.Type.IsFloat() && v.Producer.Input(0).Type == t && constant(v.Producer.Input(0)):
		return v.Producer.Input(0)
	case c.casts[v] == nil:
		c.casts[v] = c.foldCast(v, t)
	}
	return c.casts[v]
}

func (c converter) foldCast(v *graph.Value, t graph.DType) *graph.Value {
	made := c.like(v, t.String(), t)
	n := cast(made, v)
	if t.IsFloat() && t.Bits() <= v.Type.Bits() {
		n.Attrs["decompression"] = int64(1) // weights are narrowed as they are packed, with no copy in between
	}
	if t.IsInteger() && v.Weight != nil && isSmall(v) {
		if x, err := v.Load(); err == nil {
			// "To the end" is written as the largest int64, and must stay the largest number.
			y := blank(made)
			for i := range y.Len() {
				y.SetInt(i, min(max(x.Int(i), math.MinInt32), math.MaxInt32))
			}
			store(made, y)
		}
	}
	return made
}

func cast(to, from *graph.Value) *graph.Node {
	return apply("Cast", graph.Attrs{"to": int64(to.Type)}, to, from)
}
