package tflm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// The interpreter infers no shapes. Where a stored shape contradicts its operator, the kernel refuses the node,
// writes past its output, or computes only a part. The usual cause is a free size, which the converter stores as 1:
// with a free batch, a dilated convolution becomes a SPACE_TO_BATCH_ND that makes 4 batches, and is stored with 1.

const exportFixed = "export the model with fixed sizes, such as a batch of 1"

// made returns the shapes that n's operator makes of its inputs' stored shapes, or nil if data decides them.
func made(n *graph.Node) ([]dim.Shape, error) {
	// The node goes by itself into a graph, where only stored tensors have known contents.
	alone := *n
	alone.Inputs, alone.Outputs = slices.Clone(n.Inputs), slices.Clone(n.Outputs)
	g := &graph.Graph{Nodes: []*graph.Node{&alone}}
	for i, v := range n.Inputs {
		if v == nil {
			continue
		}
		shape := graph.Fixed(tflite.TensorOf(v).Sizes()...)
		alone.Inputs[i] = &graph.Value{Name: v.Name, Type: v.Type, Weight: v.Weight, Declared: shape}
	}
	for i, v := range n.Outputs {
		if v != nil {
			alone.Outputs[i] = &graph.Value{Name: v.Name, Type: v.Type}
		}
	}
	inferred, err := ops.Infer(&graph.Model{Format: graph.TFLite, Graph: g}, ops.Options{})
	if _, unknown := errors.AsType[*ops.UnknownShapeError](err); unknown {
		return nil, nil
	}
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // less the node's name
	}
	shapes := make([]dim.Shape, len(n.Outputs))
	for i, v := range inferred.Graph.Nodes[0].Outputs {
		shapes[i] = tflite.TensorOf(v).Shape
	}
	return shapes, nil
}

// agreeing returns the check that each stored output agrees with what the operator makes.
func agreeing(agree func(made, stored dim.Shape) bool) check {
	return func(o operands) string {
		shapes, err := made(o.Node.Node)
		if err != nil {
			return fmt.Sprintf("does not suit the stored shapes of its inputs (%v)", err)
		}
		for i, shape := range shapes {
			if y := o.Out(i); y.Present() && !agree(shape, y.Dims()) {
				return contradiction(fmt.Sprintf("the shape %v", shape), y)
			}
		}
		return ""
	}
}

func contradiction(made string, y tflite.Tensor) string {
	fault := fmt.Sprintf("makes %s, but the interpreter uses the stored shape %v", made, y.Dims())
	if slices.ContainsFunc(y.Declared, func(a graph.Axis) bool { return a.Free }) {
		fault += "; " + exportFixed
	}
	return fault
}

var (
	// exactShape is for a kernel that goes by each dimension of its output.
	exactShape = agreeing(mayBe)
	// holdsResult is for one that writes its output in order, and so minds only its size.
	holdsResult = agreeing(func(made, stored dim.Shape) bool { return dim.MayEqual(made.Elements(), stored.Elements()) })
	// squeezedShape is for SQUEEZE, which asks only that no dimension be too small.
	squeezedShape = agreeing(func(made, stored dim.Shape) bool {
		fits := func(made, stored dim.Expr) bool { return !dim.Less(stored, made) }
		return len(stored) >= len(made) && slices.EqualFunc(made, stored[:len(made)], fits)
	})
)

// convolvedShape is [exactShape] for a convolution. Most nodes of most models are those, so it passes the usual case
// without the cost of [made].
func convolvedShape(o operands) string {
	x, filter, y, windows := o.In(0), o.In(1), o.Out(0), o.Windows()
	channels, depth, wantedDepth := filter.Size(0), filter.Size(3), x.Size(3)
	if o.Is(tflite.DepthwiseConv2D) {
		channels, depth, wantedDepth = filter.Size(3), filter.Size(0), 1
	}
	agrees := len(windows) == 2 && filter.Rank() == 4 && depth == wantedDepth && y.Size(0) == x.Size(0) && y.Size(3) == channels
	for i, w := range windows {
		agrees = agrees && w.Valid() && y.Size(1+i) > 0 && y.Size(1+i) == w.Outputs(x.Size(1+i))
	}
	if agrees {
		return ""
	}
	return exactShape(o)
}

func mayBe(made, stored dim.Shape) bool { return slices.EqualFunc(made, stored, dim.MayEqual) }

// sameShape is for a kernel whose output must have its first input's very dimensions.
func sameShape(o operands) string {
	if shape := o.In(0).Dims(); !slices.Equal(shape, o.Out(0).Dims()) {
		return contradiction(fmt.Sprintf("the shape %v", shape), o.Out(0))
	}
	return anyRank(o)
}

// sameCount is for a kernel that makes an element for each of its first input's.
func sameCount(o operands) string {
	if count := o.In(0).Elements(); count != o.Out(0).Elements() {
		return contradiction(fmt.Sprintf("%v elements", count), o.Out(0))
	}
	return ""
}

func haveOneShape(o operands) bool {
	for i := range o.Inputs {
		if !slices.Equal(o.In(i).Dims(), o.In(0).Dims()) {
			return false
		}
	}
	return true
}

// broadcasting returns the check of an elementwise kernel with several inputs, given that of its output where
// they have one shape. Otherwise it goes by its output's dimensions, to which it adds leading ones.
func broadcasting(ifOneShape check) check {
	return func(o operands) string {
		if haveOneShape(o) {
			return cmp.Or(ifOneShape(o), anyRank(o))
		}
		return cmp.Or(extendedShape(o), anyRank(o))
	}
}

var (
	broadcasts        = broadcasting(sameCount)
	broadcastsExactly = broadcasting(sameShape)
	broadcastsInOrder = broadcasting(extendedShape)

	extendedShape = agreeing(func(made, stored dim.Shape) bool {
		return mayBe(withoutLeadingOnes(made), withoutLeadingOnes(stored))
	})
)

func withoutLeadingOnes(s dim.Shape) dim.Shape {
	for len(s) > 0 && s[0] == dim.One {
		s = s[1:]
	}
	return s
}

// selectsShape is for SELECT_V2, which minds no ranks if all its operands are single numbers.
func selectsShape(o operands) string {
	for t := range o.Tensors() {
		if t.Elements() != dim.One {
			return cmp.Or(exactShape(o), anyRank(o))
		}
	}
	return ""
}

// slopesFit is for PRELU, whose slopes are broadcast over its input.
func slopesFit(o operands) string {
	x, slopes := o.In(0), o.In(1)
	for axis := -1; axis >= -slopes.Rank(); axis-- {
		if size := slopes.Size(axis); size != 1 && size != x.Size(axis) {
			return fmt.Sprintf("has slopes of %v for an input of %v", slopes.Dims(), x.Dims())
		}
	}
	return ""
}

// inputsAlike is for ADD_N, which neither broadcasts nor rescales one input to another.
func inputsAlike(o operands) string {
	for i := range o.Inputs {
		if o.quantized() && !o.In(i).QuantizedLike(o.In(0)) {
			return "adds tensors whose scales or zero points differ"
		}
	}
	if !haveOneShape(o) {
		return "adds tensors whose shapes differ"
	}
	return ""
}

// rank limits the dimensions of the first input and the output.
func rank(least, most int) check {
	return func(o operands) string {
		for _, t := range []tflite.Tensor{o.In(0), o.Out(0)} {
			if t.Rank() > most {
				return fmt.Sprintf("has %d dimensions, but its kernel takes up to %d", t.Rank(), most)
			}
			if t.Rank() < least {
				return fmt.Sprintf("has %d dimensions, but its kernel needs %d", t.Rank(), least)
			}
		}
		return ""
	}
}

// anyRank is the limit of RuntimeShape, in which most kernels hold their shapes.
var anyRank = rank(0, 6)

func rankAt(input, want int) check {
	return func(o operands) string {
		if t := o.In(input); t.Rank() != want {
			return fmt.Sprintf("reads %q with %d dimensions, but its kernel needs %d", t.Name, t.Rank(), want)
		}
		return ""
	}
}

func shapeAt(input int, want ...int64) check {
	return func(o operands) string {
		if t := o.In(input); !slices.Equal(t.Sizes(), want) {
			return fmt.Sprintf("reads %q with the shape %v, but its kernel needs %v", t.Name, t.Dims(), dim.ShapeOf(want...))
		}
		return ""
	}
}

// convolvesImages is for CONV_2D, which splits the channels into groups as deep as its filter.
func convolvesImages(o operands) string {
	in, depth, out := o.In(0).Size(3), o.In(1).Size(3), o.Out(0).Size(3)
	if min(in, depth) < 1 || in%depth != 0 || out%(in/depth) != 0 {
		return fmt.Sprintf("cannot make %d channels of %d with a filter that is %d deep", out, in, depth)
	}
	return rank(4, 4)(o)
}

func svdfShapes(o operands) string {
	batches, inputs := o.In(0).Size(0), o.In(0).Size(1)
	filters, memory := o.In(svdfFeatures).Size(0), o.In(svdfTimes).Size(1)
	return all(rank(2, 2), shapeAt(svdfFeatures, filters, inputs), shapeAt(svdfTimes, filters, memory),
		shapeAt(svdfState, batches, filters*memory))(o)
}

func lstmShapes(o operands) string {
	inputs, units := o.In(0).Size(2), o.In(lstmHiddenState).Size(1)
	batches := o.In(0).Size(int(min(o.Int("time_major"), 1)))
	checks := []check{rank(3, 3), shapeAt(lstmHiddenState, batches, units), shapeAt(lstmCellState, batches, units)}
	for gate := range lstmGates {
		checks = append(checks, shapeAt(lstmWeights+gate, units, inputs),
			shapeAt(lstmRecurrentWeights+gate, units, units), shapeAt(lstmBiases+gate, units))
	}
	return firstFault(o, checks)
}

// gathersWithin looks at the indices of a GATHER, if they are stored. Its kernel does not count from the end.
func gathersWithin(o operands) string {
	indices, _ := o.In(1).Ints()
	size := o.In(0).Size(int(o.Int("axis")))
	if len(indices) > 0 && (slices.Min(indices) < 0 || slices.Max(indices) >= size) {
		return fmt.Sprintf("has an index outside its axis of %d", size)
	}
	return ""
}

// multipliesDepth is for DEPTHWISE_CONV_2D, which goes by its option and not by its shapes.
func multipliesDepth(o operands) string {
	in, out, multiplier := o.In(0).Size(3), o.Out(0).Size(3), o.Int("depth_multiplier")
	if in*multiplier != out {
		return fmt.Sprintf("makes %d channels of %d, but its depth multiplier is %d", out, in, multiplier)
	}
	return rank(4, 4)(o)
}

// spreadsImages is for TRANSPOSE_CONV, which does not read the input that gives its output's shape.
// The stored one must be a shape that the same convolution, run forwards, turns into the input's.
func spreadsImages(o operands) string {
	x, filter, y := o.In(0), o.In(1), o.Out(0)
	forwards := []int64{y.Size(0)}
	for axis, w := range o.Windows() {
		forwards = append(forwards, w.Outputs(y.Size(1+axis)))
	}
	forwards = append(forwards, filter.Size(3))
	if !slices.Equal(forwards, x.Sizes()) || y.Size(3) != filter.Size(0) || y.Rank() != 4 {
		return contradiction(fmt.Sprintf("an image from one of %v", x.Dims()), y)
	}
	return holdsResult(o)
}

// denseShapes is for FULLY_CONNECTED, which takes the number of rows from its output.
func denseShapes(o operands) string {
	x, weights, y := o.In(0), o.In(1), o.Out(0)
	units, depth := weights.Dim(-2), weights.Dim(-1)
	if y.Dim(-1) != units || y.Elements().Mul(depth) != x.Elements().Mul(units) {
		return contradiction(fmt.Sprintf("%v numbers from each %v of %v", units, depth, x.Elements()), y)
	}
	return ""
}

// reversesNeighbours is for REVERSE_V2, whose axes must make one run.
func reversesNeighbours(o operands) string {
	axes, _ := o.In(1).Ints()
	rank := int64(o.In(0).Rank())
	for i := range axes {
		if axes[i] < 0 {
			axes[i] += rank
		}
	}
	slices.Sort(axes)
	for i, axis := range axes {
		if axis < 0 || axis >= rank || axis != axes[0]+int64(i) {
			return "reverses axes that are not neighbours in its input"
		}
	}
	return all(takesAt(1, tI32), rankAt(1, 1), sameCount, anyRank)(o)
}

// updatesWithin is for DYNAMIC_UPDATE_SLICE.
func updatesWithin(o operands) string {
	whole, part := o.In(0), o.In(1)
	fits := func(part, whole int64) bool { return part <= whole }
	if !slices.EqualFunc(part.Sizes(), whole.Sizes(), fits) || o.In(2).Size(0) != int64(whole.Rank()) {
		return fmt.Sprintf("cannot put an update of %v into %v", part.Dims(), whole.Dims())
	}
	return all(takesAt(1, whole.Type), takesAt(2, tI32, tI64))(o)
}

// copiesOperands is for IF and WHILE, which copy tensors to and from their subgraphs, and so cannot resize one.
func copiesOperands(o operands) string {
	passed := o.Inputs
	if o.Is(tflite.If) {
		passed = passed[1:] // an earlier check has found the condition
	}
	var copies [][2][]*graph.Value
	for i, b := range o.Bodies {
		copies = append(copies, [2][]*graph.Value{passed, b.Inputs})
		if isCondition := o.Is(tflite.While) && i == 0; !isCondition {
			copies = append(copies, [2][]*graph.Value{b.Outputs, o.Outputs})
		}
	}
	if o.Is(tflite.While) {
		copies = append(copies, [2][]*graph.Value{o.Inputs, o.Outputs})
	}
	for _, lists := range copies {
		if len(lists[0]) != len(lists[1]) {
			return "has more or fewer operands than its subgraph"
		}
		for i := range lists[0] {
			from, to := tflite.TensorOf(lists[0][i]), tflite.TensorOf(lists[1][i])
			if from.Type != to.Type || from.Elements() != to.Elements() {
				return fmt.Sprintf("copies %q to %q, but their stored sizes differ; %s", from.Name, to.Name, exportFixed)
			}
		}
	}
	return ""
}

// addsAxes is for a kernel whose output has so many more dimensions than its input.
func addsAxes(more int) check {
	return func(o operands) string {
		if want := o.In(0).Rank() + more; o.Out(0).Rank() != want {
			return contradiction(fmt.Sprintf("%d dimensions", want), o.Out(0))
		}
		return ""
	}
}

// appendsRow is for CIRCULAR_BUFFER, whose input is one row of its output.
func appendsRow(o operands) string {
	y := o.Out(0)
	return shapeAt(0, y.Size(0), 1, y.Size(2), y.Size(3))(o)
}

func holdsDetections(o operands) string {
	const corners = 4
	if needed := o.count("max_detections").Times(corners); dim.Less(o.Out(0).Elements(), needed) {
		return contradiction(fmt.Sprintf("%v elements", needed), o.Out(0))
	}
	return ""
}
