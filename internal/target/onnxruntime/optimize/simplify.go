package optimize

import (
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// maxRounds is how often onnxruntime repeats a level's transformers while they find work.
const maxRounds = 10

// simplify repeats the transformers that feed one another: a folded shape makes more shapes known.
func (o *Optimizer) simplify() {
	for range maxRounds {
		progress := false
		for _, step := range []func(){o.dropNoOps, o.shareSubexpressions, o.foldConstants, o.fuseReshapes} {
			progress = o.resolve(step) || progress
		}
		if !progress {
			return
		}
	}
}

// dropNoOps removes the nodes that are known to give back their input.
func (o *Optimizer) dropNoOps() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op == op.Dropout && len(n.Outputs) == 2 && n.Outputs[1] != nil && o.Use(n.Outputs[1]).Count == 0 {
			n.Outputs = n.Outputs[:1]
		}
		out := pass.Result(n)
		if out == nil || n.Input(0) == nil {
			return
		}
		in := o.unchangedInput(n, out)
		if in == nil || in.Type != out.Type || !pass.SameShape(in, out) {
			return
		}
		if !o.Use(out).Output {
			o.Alias(out, in)
			o.replace(n)
		} else if before := o.Feeder(in); before != nil && n.Op == op.Identity {
			before.Outputs[0] = out // the node before writes the graph's output itself
			out.Producer = before
			o.replace(n)
		}
	})
}

// unchangedInput returns the input that n passes on as it is, or nil.
func (o *Optimizer) unchangedInput(n *graph.Node, out *graph.Value) *graph.Value {
	in := n.Inputs[0]
	switch n.Op {
	case op.Identity, op.Dropout, op.Cast:
		return in
	case op.Expand:
		if pass.IsInitializer(n.Input(1)) && o.shape(in).matches(o.shape(out)) {
			return in
		}
	case op.Slice:
		starts, _ := o.ints(n, "starts", 1)
		ends, _ := o.ints(n, "ends", 2)
		steps, known := o.ints(n, "steps", 4)
		if known && len(starts) > 0 && len(ends) > 0 && all(starts, 0) && all(ends, math.MaxInt64) && all(steps, 1) {
			return in
		}
	case op.Add, op.Sub, op.Mul, op.Div:
		neutral := 0.0
		if pass.Is(n, op.Mul, op.Div) {
			neutral = 1
		}
		if isNumber(n.Inputs[1], neutral) {
			return in
		}
		if pass.Is(n, op.Add, op.Mul) && isNumber(in, neutral) {
			return n.Inputs[1]
		}
	}
	return nil
}

func all(list []int64, want int64) bool {
	return !slices.ContainsFunc(list, func(n int64) bool { return n != want })
}

// isNumber reports whether v is a stored constant of one element, and that is the given number.
func isNumber(v *graph.Value, number float64) bool {
	x, ok := smallContents(v, 1)
	return ok && x.Len() == 1 && x.Float(0) == number
}

// isScalar reports whether v is a constant of one element.
func isScalar(v *graph.Value) bool { return pass.IsInitializer(v) && v.Shape.Elements() == dim.One }

// maxSharedElements is the size of the largest constants that onnxruntime merges when they are equal.
const maxSharedElements = 8

// shareSubexpressions keeps the first of the nodes that compute the same from the same.
func (o *Optimizer) shareSubexpressions() {
	if o.repeats.Merge(o.Unit) {
		o.changed = true
	}
}

// mayShare leaves each reader the DequantizeLinear that it was given, for its own kernel to absorb.
func mayShare(_, n *graph.Node) bool { return n.Op != op.DequantizeLinear }

// foldConstants turns what follows from constants, or from a shape that is known at load, into initializers.
// Only their sizes matter here, so nothing is computed.
func (o *Optimizer) foldConstants() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !o.foldable(n) {
			o.infer(n)
			return
		}
		for v := range pass.Present(n.Outputs) {
			v.Kind = graph.Constant
		}
		o.replace(n)
	})
}

func (o *Optimizer) foldable(n *graph.Node) bool {
	switch {
	case n.Op == op.Shape:
		return o.shape(n.Input(0)).numbers()
	case n.Op == "" || n.Bodies != nil || ops.Lookup(n.Op).Varies || len(n.Reads()) == 0:
		return false
	case n.Op == op.DequantizeLinear: // it is kept for the quantized kernels to absorb
		return false
	case slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool { return v != nil && v.Type.Bits() <= 0 }):
		return false
	}
	return !slices.ContainsFunc(n.Reads(), func(v *graph.Value) bool { return !pass.IsInitializer(v) })
}

// fuseReshapes makes a constant of a Reshape's computed shape, if that can be said with 0 and one -1.
func (o *Optimizer) fuseReshapes() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Reshape || graph.Attr(n, "allowzero", int64(0)) != 0 {
			return
		}
		joined := o.Feeder(n.Input(1))
		if !pass.Is(joined, op.Concat) {
			return
		}
		var sizes []int64
		for i, piece := range joined.Inputs {
			if known, ok := o.ints(joined, "", i); ok {
				sizes = append(sizes, known...)
			} else if o.isAxisOf(piece, n.Inputs[0], len(sizes)) {
				sizes = append(sizes, 0)
			} else if o.isOneSize(piece) {
				sizes = append(sizes, -1)
			} else {
				return
			}
		}
		if free := slices.Index(sizes, -1); free >= 0 && slices.Contains(sizes[free+1:], -1) {
			return
		}
		n.Inputs[1] = o.storeInts(n.Inputs[1], sizes)
		o.changed = true
	})
}

// isAxisOf reports whether piece is Unsqueeze(Gather(Shape(y), i)), where y is x or is known to share that axis.
func (o *Optimizer) isAxisOf(piece, x *graph.Value, i int) bool {
	unsqueezed := pass.Producer(piece)
	if !pass.Is(unsqueezed, op.Unsqueeze) {
		return false
	}
	gathered := pass.Producer(unsqueezed.Input(0))
	if !pass.Is(gathered, op.Gather) || !isNumber(gathered.Inputs[1], float64(i)) {
		return false
	}
	measured := pass.Producer(gathered.Inputs[0])
	if !pass.Is(measured, op.Shape) || len(measured.Attrs) > 0 && graph.Attr(measured, "start", int64(0)) != 0 {
		return false
	}
	y := measured.Input(0)
	return y == x || o.shape(y).at(i) != unknown && o.shape(y).at(i) == o.shape(x).at(i)
}

// isOneSize reports whether piece is known to hold one size, so that a -1 can stand for it.
func (o *Optimizer) isOneSize(piece *graph.Value) bool {
	return slices.Equal(o.shape(piece), weakShape{{size: 1}})
}

// storeInts returns a constant list that takes the place of v.
func (o *Optimizer) storeInts(v *graph.Value, list []int64) *graph.Value {
	made := o.Like(v, "fused", graph.Int64)
	made.Shape = dim.ShapeOf(int64(len(list)))
	x := pass.Blank(made)
	for i, n := range list {
		x.SetInt(i, n)
	}
	pass.Store(made, x)
	return made
}

// mergeTransposes joins a Transpose to the one before it, and drops it if together they change nothing.
// Operators that work on each element alone may lie between them.
func (o *Optimizer) mergeTransposes() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Transpose {
			return
		}
		between, x := o.Upstream(n.Inputs[0], maxPushedNodes, o.ignoresLayout)
		before := pass.Producer(x)
		if !pass.Is(before, op.Transpose) {
			return
		}
		perm := pass.Compose(permutation(before), permutation(n))
		source, out := before.Inputs[0], n.Outputs[0]
		switch cancels := slices.IsSorted(perm) && !o.Use(out).Output; {
		case cancels:
			for _, moved := range slices.Backward(between) {
				moved.Inputs[slices.Index(moved.Inputs, x)] = source
				x = moved.Outputs[0]
				source = o.like(out, "in "+moved.Label(), x.Type)
				source.Producer = moved
				moved.Outputs[0] = source
			}
			o.Alias(out, source)
			o.Use(before.Inputs[0]).Count++
			o.replace(n)
		case between == nil:
			o.Use(source).Count++
			o.replace(n, pass.Apply(op.Transpose, graph.Attrs{"perm": perm}, out, source))
		}
	})
}

// maxPushedNodes is the longest run of elementwise nodes that a Transpose is moved through.
const maxPushedNodes = 8

// ignoresLayout reports whether n works on each element of one tensor, with nothing else but constants.
func (o *Optimizer) ignoresLayout(n *graph.Node) bool {
	if ops.Lookup(n.Op).Storage != ops.MayOverwrite {
		return false
	}
	x := pass.Operand(n)
	return x != nil && o.Use(x).Count == 1 && pass.SameShape(x, n.Outputs[0])
}
