package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// PyTorch exports mask[:, :, :, :n] = new as a ScatterND whose indices spell out the place of every element.
// For a mask of [2,3] they are the Concat of two coordinates, each a Range that is reshaped and expanded:
//
//	0 0 0    0 1 2
//	1 1 1    0 1 2
//
// If each coordinate counts through its whole axis, the result is just the updates.

// Overwrites reports whether n is a ScatterND that is proved to give its updates unchanged.
func (in *Inferred) Overwrites(n *graph.Node) bool {
	data, indices, updates := n.Input(0), n.Input(1), n.Input(2)
	if n.Op != op.ScatterND || graph.Attr(n, "reduction", "none") != "none" || updates == nil || !in.followed(n) {
		return false
	}
	joined := indices.Producer
	if joined == nil || joined.Op != op.Concat || !in.followed(joined) {
		return false
	}

	// The indices must be a grid over the data's first axes, with one coordinate for each along a further axis.
	rank := len(joined.Inputs)
	if along := graph.Attr(joined, "axis", int64(0)); rank > len(data.Shape) || along != -1 && along != int64(rank) {
		return false
	}
	grid := slices.Concat(data.Shape[:rank], dim.Shape{dim.One})
	for axis, coordinate := range joined.Inputs {
		if !slices.Equal(coordinate.Shape, grid) || !in.counts(coordinate, axis) {
			return false
		}
	}
	return true
}

// followed reports whether inference followed n by its rule, so that all its shapes are proved and related.
func (in *Inferred) followed(n *graph.Node) bool {
	unproved := func(v *graph.Value) bool { return v == nil || !in.Proved(v) }
	return len(n.Outputs) == 1 && !unproved(n.Outputs[0]) && !in.Opaque(n) && !slices.ContainsFunc(n.Inputs, unproved)
}

// counts reports whether each element of v is its own index along an axis. For [graph.None], each must be 0.
func (in *Inferred) counts(v *graph.Value, axis int) bool {
	// Walk back through the nodes that only move elements about, and follow the axis.
	for v.Producer != nil && in.followed(v.Producer) {
		n := v.Producer
		if axis != graph.None && v.Shape[axis] == dim.One {
			axis = graph.None
		}
		switch n.Op {
		case op.Range:
			start, step := in.argument(n, 0), in.argument(n, 2)
			return slices.Equal(start, []int64{0}) && slices.Equal(step, []int64{1}) && (axis == 0 || v.Shape[0] == dim.One)
		case op.Slice:
			// In steps of 1, a slice that keeps every length keeps every element.
			forwards := len(n.Inputs) < 5 || slices.Equal(in.argument(n, 4), []int64{1})
			if !forwards || !slices.Equal(n.Inputs[0].Shape, v.Shape) {
				return false
			}
		case op.Expand, op.Identity, op.Reshape, op.Unsqueeze:
			if axis == graph.None {
				break
			}
			needs, err := in.Needs(n, axis)
			if err != nil || needs[0].Access != Sliced || n.Inputs[0].Shape[needs[0].Axis] != v.Shape[axis] {
				return false
			}
			axis = needs[0].Axis
		default:
			return false
		}
		if v = n.Inputs[0]; v.Weight != nil && v.Shape.Elements() == dim.One { // a Range of one that the exporter has folded
			return slices.Equal(in.argument(n, 0), []int64{0})
		}
	}
	return false
}

// argument returns the integers in input i of n, or nil unless they are the same in every run.
func (in *Inferred) argument(n *graph.Node, i int) (known []int64) {
	_ = (&Context{Node: n, inf: in.inference}).Do(func(c *Context) { known = c.Known("", i) })
	return known
}
