package tflite

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// A rule says how one layer runs on a band of rows.
type rule struct {
	reach
	// byRows lists the inputs of which it takes a band. It takes the others whole.
	byRows []int
	// fill is the element that stands for all outside the image, or nil if no result depends on that.
	fill []byte
	// repeats says that the first and the last row stand for those outside the image.
	repeats bool
	// adapt gives a copy of the operator, whose operands are bands, the options and constants that suit them.
	adapt func(b *loop, l *layer, op *lite.Operator)
	// pool is set for a global pool, which makes no rows, and so can only end a stage.
	pool *pool
}

// A ruleMaker completes the rule of a layer whose rows are known to be local, or returns false.
type ruleMaker func(l *layer, r *rule) bool

// ruleMakers lists the operators that a loop may hold. A pass may give them rows of rubbish, whose results nothing
// reads. That leaves out those that can fail on a value, such as RSQRT and DIV.
var ruleMakers = map[lite.Op]ruleMaker{
	lite.Conv2D: convolution, lite.DepthwiseConv2D: convolution, lite.TransposeConv: transposedConvolution,
	lite.MaxPool2D: maxPool, lite.AveragePool2D: averagePool,
	lite.ResizeNearestNeighbor: resize, lite.ResizeBilinear: resize,
	lite.Pad: pad, lite.PadV2: pad,
	lite.Concatenation: rowByRow, lite.Softmax: softmax, lite.Slice: crop, lite.StridedSlice: stridedCrop,

	lite.Add: rowByRow, lite.Sub: rowByRow, lite.Mul: rowByRow, lite.Maximum: rowByRow, lite.Minimum: rowByRow,
	lite.SquaredDifference: rowByRow, lite.PRelu: rowByRow, lite.Relu: rowByRow, lite.Relu6: rowByRow,
	lite.LeakyRelu: rowByRow, lite.Elu: rowByRow, lite.HardSwish: rowByRow, lite.Logistic: rowByRow,
	lite.Tanh: rowByRow, lite.Abs: rowByRow, lite.Neg: rowByRow, lite.Square: rowByRow,
	lite.Quantize: rowByRow, lite.Dequantize: rowByRow,
}

// ruleOf returns how a layer runs on bands, or nil if it cannot.
func ruleOf(in *ops.Inferred, l *layer) *rule {
	if r := poolRule(l); r != nil {
		return r
	}
	complete := ruleMakers[l.Op]
	if complete == nil || l.node.IsCustom() || len(l.Outputs) != 1 || len(l.outputs) != 1 || !isImage(l.outputs[0]) {
		return nil
	}
	needs, err := in.Needs(l.Source, rowAxis)
	if err != nil {
		return nil
	}
	r := &rule{reach: sameRows}
	for i, need := range needs {
		t := l.inputs[i]
		if t != nil && t.Source.Kind == graph.State {
			return nil
		}
		if need.Access == ops.Whole || need.Access == ops.Sizes {
			continue
		}
		r.byRows, r.reach = append(r.byRows, i), reachOf(need)
		if !isImage(t) || need.Axis != rowAxis || need.Access == ops.Sliced && height(t.Operand) != height(l.Outputs[0]) {
			return nil
		}
	}
	isSane := min(r.stride, r.span) > 0 && max(r.stride, r.span) <= mostRows
	if len(r.byRows) == 0 || !isSane || !complete(l, r) {
		return nil
	}
	return r
}

// Limits on an image in a loop, far above what a microcontroller holds. They keep the arithmetic of rows in range.
const (
	mostRows        = 1 << 12
	mostRowElements = 1 << 20
)

// isImage reports whether a tensor is a single image of fixed size, whose rows the kernels can move about.
func isImage(t *tensor) bool {
	if t == nil || len(t.Shape) != imageRank || t.Shape[batchAxis] != 1 || slices.Min(t.Shape) < 1 {
		return false
	}
	v := t.Source
	isFree := slices.ContainsFunc(v.Declared[rowAxis:], func(a graph.Axis) bool { return a.Free })
	isHuge := height(t.Operand) > mostRows || t.Shape[columnAxis] > mostRowElements/t.Shape[channelAxis]
	isResized := !slices.Equal(lite.TensorOf(v).Sizes(), t.Shape) // by its kernel, as the interpreter starts
	if isFree || isResized || isHuge || v.Kind == graph.State || v.Scales > 1 {
		return false
	}
	switch t.Type {
	case graph.Int8:
		return v.ZeroPoint >= math.MinInt8 && v.ZeroPoint <= math.MaxInt8
	case graph.Int16:
		return v.ZeroPoint == 0 // CONCATENATION takes no other
	}
	return t.Type == graph.Float32
}

// rowByRow is for an operator that runs on bands as it is.
func rowByRow(*layer, *rule) bool { return true }

// softmax leaves out int8, for which ESP-NN sizes its scratch by the rows and then fills it by the channels.
func softmax(l *layer, _ *rule) bool { return l.Inputs[0].Type != graph.Int8 }

// hasStoredOperands reports whether all of a layer's inputs but the first are constants.
func hasStoredOperands(l *layer) bool {
	return !slices.ContainsFunc(l.inputs[1:], func(t *tensor) bool { return t != nil && !t.Stored() })
}

func convolution(l *layer, r *rule) bool { return sliding(l, r, zeroOf(l.Inputs[0])) }

func maxPool(l *layer, r *rule) bool { return sliding(l, r, lowestOf(l.Inputs[0])) }

// averagePool takes no padding: the kernel divides by the number of real pixels, which no fill can imitate.
func averagePool(l *layer, r *rule) bool {
	if !sliding(l, r, zeroOf(l.Inputs[0])) {
		return false
	}
	left, right := sidesOf(l)
	return r.fill == nil && left+right == 0
}

// sliding completes the rule of a convolution or a pool, whose padding is as if it were the given element.
func sliding(l *layer, r *rule, fill []byte) bool {
	windows := l.node.Windows()
	if len(windows) != 2 || !hasStoredOperands(l) {
		return false
	}
	for i, w := range windows {
		if !w.Valid() || w.Span() > mostRows || w.Outputs(l.Inputs[0].Shape[rowAxis+i]) != l.Outputs[0].Shape[rowAxis+i] {
			return false
		}
	}
	if left, right := sidesOf(l); (left+right)*l.Inputs[0].Shape[channelAxis] > mostRowElements {
		return false
	}
	if above, below := windows[0].Padding(height(l.Inputs[0])); above+below > 0 {
		r.fill = fill
	}
	r.adapt = func(b *loop, l *layer, op *lite.Operator) { b.padSides(l, op, fill) }
	return true
}

// sidesOf returns the columns of padding of a convolution or a pool.
func sidesOf(l *layer) (left, right int64) {
	return l.node.Windows()[1].Padding(l.Inputs[0].Shape[columnAxis])
}

// padSides makes a convolution or a pool pad its band at the sides as it did the image, but not above or below.
func (b *loop) padSides(l *layer, op *lite.Operator, fill []byte) {
	windows := l.node.Windows()
	left, right := sidesOf(l)
	op.Sliding = &lite.Sliding{RowStride: windows[0].Stride}
	if left+right == 0 {
		return
	}
	// For one row of output, SAME with a stride as tall as the band pads only the sides. But ESP-NN overruns the scratch
	// of a depthwise convolution that is padded so, and TensorFlow never makes a dilated convolution with a stride.
	band := op.Inputs[0]
	isUsual := (l.Op != lite.DepthwiseConv2D || left == 0) && windows[0].Dilation == 1 && windows[1].Dilation == 1
	if height(op.Outputs[0]) == 1 && isUsual {
		op.Sliding = &lite.Sliding{Same: true, RowStride: height(band)}
		return
	}
	parts := []*lite.Operand{band}
	if left > 0 {
		parts = slices.Insert(parts, 0, b.padding(resized(band, columnAxis, left), fill))
	}
	if right > 0 {
		parts = append(parts, b.padding(resized(band, columnAxis, right), fill))
	}
	op.Inputs[0] = b.join(columnAxis, parts...)
}

// transposedConvolution takes the usual kind, which makes a stride's worth of rows from each, and leaves no gaps.
func transposedConvolution(l *layer, r *rule) bool {
	const shapeInput = 3
	windows := l.node.Windows()
	if len(windows) != 2 || len(l.inputs) <= shapeInput || l.inputs[shapeInput] == nil || !hasStoredOperands(l) {
		return false
	}
	w := windows[0]
	if !w.Same {
		r.overhang = w.Taps - w.Stride
	}
	if !w.Valid() || w.Taps < w.Stride || r.made(height(l.Inputs[0])) != height(l.Outputs[0]) {
		return false
	}
	if w.Taps > w.Stride {
		r.fill = zeroOf(l.Inputs[0])
	}
	r.adapt = func(_ *loop, _ *layer, op *lite.Operator) {
		op.Inputs[shapeInput] = lite.Int32s(op.Outputs[0].Shape...)
	}
	return true
}

// resize takes a height that stays, or grows by a power of two.
func resize(l *layer, r *rule) bool {
	const sizeInput = 3
	r.adapt = func(_ *loop, _ *layer, op *lite.Operator) {
		op.Inputs[sizeInput] = lite.Int32s(op.Outputs[0].Shape[rowAxis:channelAxis]...)
	}
	// The general rule allows for any rounding. These kernels reach less far.
	switch {
	case !r.enlarges:
	case l.Op == lite.ResizeNearestNeighbor:
		r.span, r.before = r.stride, 0
	case l.node.Flag("half_pixel_centers"):
		r.span, r.before, r.repeats = 2*r.stride, r.stride/2, true
	default:
		r.span, r.before, r.repeats = 2*r.stride, r.stride, true
	}
	// At the border, both weights of a blend fall on one row. In floats that rounds otherwise than two equal rows do.
	isExact := l.Op == lite.ResizeNearestNeighbor || l.Inputs[0].Type == graph.Int8
	return isExact && len(l.inputs) > sizeInput && hasStoredOperands(l)
}

// pad leaves the rows above and below to the loop, which fills them as it does for a convolution.
func pad(l *layer, r *rule) bool {
	amounts, fill, known := paddingOf(l)
	if !known {
		return false
	}
	if amounts[rowAxis] != [2]int64{} {
		r.fill = fill
	}
	amounts[rowAxis] = [2]int64{}
	sides := lite.Int32s(slices.Concat(amounts[0][:], amounts[1][:], amounts[2][:], amounts[3][:])...)
	sides.Shape = []int64{imageRank, 2}
	r.adapt = func(_ *loop, _ *layer, op *lite.Operator) { op.Inputs[1] = sides }
	return true
}

// paddingOf returns what a PAD adds before and after each axis of an image, and the element that it adds.
func paddingOf(l *layer) (amounts [imageRank][2]int64, fill []byte, known bool) {
	x, y := l.node.In(0), l.node.Out(0)
	list, stored := l.node.In(1).Ints()
	if !stored || len(list) != 2*imageRank || slices.Min(list) < 0 || x.Type != y.Type || !x.QuantizedLike(y) {
		return amounts, nil, false
	}
	for axis := range amounts {
		amounts[axis] = [2]int64(list[2*axis:])
		if x.Size(axis)+list[2*axis]+list[2*axis+1] != y.Size(axis) {
			return amounts, nil, false
		}
	}
	fill = zeroOf(l.Inputs[0])
	if value := l.node.In(2); value.Present() {
		if !value.Stored() || value.Type != x.Type {
			return amounts, nil, false
		}
		data, err := value.Weight.Load()
		return amounts, bytes.Clone(data), err == nil && len(data) == len(fill)
	}
	return amounts, fill, true
}

// crop takes a SLICE of columns or channels.
func crop(l *layer, r *rule) bool {
	const sizeInput = 2
	r.adapt = func(_ *loop, _ *layer, op *lite.Operator) { op.Inputs[sizeInput] = lite.Int32s(op.Outputs[0].Shape...) }
	return len(l.inputs) > sizeInput && hasStoredOperands(l) && l.node.In(1).Type == graph.Int32
}

// stridedCrop takes a STRIDED_SLICE of columns or channels.
func stridedCrop(l *layer, _ *rule) bool { return hasStoredOperands(l) }

// zeroOf returns the element of an image that stands for 0.
func zeroOf(o *lite.Operand) []byte {
	if o.Type == graph.Int8 {
		return []byte{byte(o.Source.ZeroPoint)}
	}
	return make([]byte, elementBytes(o))
}

// lowestOf returns the element from which a max pool starts.
func lowestOf(o *lite.Operand) []byte {
	if o.Type == graph.Float32 {
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(-math.MaxFloat32))
	}
	return append(make([]byte, elementBytes(o)-1), 0x80)
}
