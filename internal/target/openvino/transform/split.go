package transform

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A cut is a Slice that takes the range [start, end) of one axis whose length is fixed.
type cut struct {
	node       *graph.Node
	axis       int
	start, end int64
}

// joinSlices makes one Split of the slices that between them take each part of a tensor once.
func joinSlices(u *Unit) error {
	if !u.flat { // slices in different bodies do not run together
		return nil
	}
	cuts := map[*graph.Value][]cut{}
	for _, n := range u.Graph.Nodes {
		if c, ok := u.cutOf(n); ok {
			cuts[n.Inputs[0]] = append(cuts[n.Inputs[0]], c)
		}
	}
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		whole := n.Input(0)
		siblings := cuts[whole]
		if len(siblings) < 2 || siblings[0].node != n {
			return
		}
		siblings = slices.Clone(siblings)
		slices.SortFunc(siblings, func(a, b cut) int { return cmp.Compare(a.start, b.start) })
		if !cover(siblings, whole.Shape) {
			return
		}
		split := &graph.Node{Name: n.Name, Op: op.Split, Type: string(op.Split), Inputs: []*graph.Value{whole}}
		split.Attrs = graph.Attrs{"axis": int64(siblings[0].axis)}
		for _, c := range siblings {
			piece := c.node.Outputs[0]
			piece.Producer = split
			split.Outputs = append(split.Outputs, piece)
			u.Replace(c.node)
		}
		u.Replace(n, split)
	})
	return nil
}

func (u *Unit) cutOf(n *graph.Node) (c cut, ok bool) {
	if n.Op != op.Slice || len(n.Parts) > 0 || n.Constant() || pass.Result(n) == nil {
		return c, false
	}
	starts, _ := u.Ints(n, "starts", 1)
	axes, _ := u.Ints(n, "axes", 3)
	steps, known := u.Ints(n, "steps", 4)
	in, out := n.Inputs[0].Shape, n.Outputs[0].Shape
	if len(starts) != 1 || len(axes) != 1 || !known || !allOnes(steps) || len(in) != len(out) {
		return c, false
	}
	c = cut{node: n, axis: int(axes[0]), start: starts[0]}
	if c.axis < 0 {
		c.axis += len(in)
	}
	if c.axis < 0 || c.axis >= len(in) || !isFixed(in[c.axis]) || !isFixed(out[c.axis]) {
		return c, false
	}
	if c.start < 0 {
		c.start += in[c.axis].Peek().Hi
	}
	c.end = c.start + out[c.axis].Peek().Hi
	return c, c.end > c.start
}

// cover reports whether cuts, in order, take all of one axis with no gap and no overlap.
func cover(cuts []cut, whole dim.Shape) bool {
	axis := cuts[0].axis
	at := int64(0)
	for _, c := range cuts {
		if c.axis != axis || c.start != at {
			return false
		}
		at = c.end
	}
	return whole[axis] == dim.Of(at)
}

// fuseShuffles finds the channel shuffle that exporters spell as a transposition of groups between two reshapes.
// As one node it can keep the channels last.
func fuseShuffles(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !u.Transposes(n, 0, 2, 1, 3, 4) {
			return
		}
		before, after := u.Feeder(n.Inputs[0]), u.Reader(n)
		if !pass.IsView(before) || !pass.IsView(after) || before.ReadsValues || after.ReadsValues {
			return
		}
		in, grouped := before.Inputs[0], n.Inputs[0].Shape
		keepsPlanes := len(in.Shape) == 4 && len(grouped) == 5 && slices.Equal(in.Shape[2:], grouped[3:])
		if keepsPlanes && pass.SameShape(in, after.Outputs[0]) {
			u.Fuse(graph.Node{Op: op.ShuffleChannels, Type: string(op.ShuffleChannels)}, before, n, after)
		}
	})
	return nil
}
