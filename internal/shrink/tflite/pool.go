package tflite

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// A global pool can end a stage, so that the network's last image is never whole. The loop carries a float for each
// channel, and adds each row to it in the order in which the pool's own kernel would:
//
//	totals = SUM(CONCATENATION(totals, CAST(row)))
//
// A mean of floats is then one division. But how a mean of integers is rounded differs between kernels, and between
// builds of one kernel. So a second loop gives the pool itself each channel in turn, as an image with the same sum.
// For n pixels and a sum s, pixel i is floor((s + i) / n). With n = 4 and s = 10, that is 2, 2, 3, 3.

// A pool is how a global pool takes an image row by row.
type pool struct {
	gathers lite.Op // SUM or REDUCE_MAX
	pixels  int64
}

// mostExact is the bound below which a float32 holds every integer.
const mostExact = 1 << 24

// poolRule returns the rule of a layer that makes one pixel of a whole image, or nil for any other.
func poolRule(l *layer) *rule {
	isPool := l.node.Is(lite.Mean, lite.ReduceMax, lite.AveragePool2D, lite.MaxPool2D) && !l.node.IsCustom()
	if !isPool || len(l.inputs) == 0 || len(l.outputs) != 1 || !isImage(l.inputs[0]) || !hasStoredOperands(l) {
		return nil
	}
	x, y := l.Inputs[0], l.Outputs[0]
	isPixel := y.Type == x.Type && len(y.Shape) > 0 && y.Shape[len(y.Shape)-1] == x.Shape[channelAxis] && y.Elements() == x.Shape[channelAxis]
	if !isPixel || y.Source.Kind == graph.State || height(x) == 1 || !coversImage(l) {
		return nil
	}

	p := &pool{gathers: lite.Sum, pixels: height(x) * x.Shape[columnAxis]}
	fill := make([]byte, elementBytes(x)) // the totals are of the stored numbers, whatever the zero point
	if l.node.Is(lite.ReduceMax, lite.MaxPool2D) {
		p.gathers, fill = lite.ReduceMax, lowestOf(x)
	}
	if p.isRounded(x) {
		largest := int64(1) << (x.Type.Bits() - 1)
		if (largest+1)*p.pixels > mostExact {
			return nil
		}
	} else if l.node.Activation() != lite.NoActivation { // the pool's own kernel never runs
		return nil
	}
	return &rule{reach: sameRows, byRows: []int{0}, fill: fill, pool: p}
}

// coversImage reports whether a pool or a reduction takes all the rows and columns of its input at once.
func coversImage(l *layer) bool {
	if l.node.Is(lite.Mean, lite.ReduceMax) {
		axes, _ := l.node.In(1).Ints()
		return slices.Equal(axes, []int64{rowAxis, columnAxis}) || slices.Equal(axes, []int64{columnAxis, rowAxis})
	}
	windows := l.node.Windows()
	for i, w := range windows {
		size := l.Inputs[0].Shape[rowAxis+i]
		if before, _ := w.Padding(size); !w.Valid() || w.Outputs(size) != 1 || w.Taps-before < size {
			return false
		}
	}
	return len(windows) == 2
}

// isRounded reports whether the pool of an image needs the second loop.
func (p *pool) isRounded(image *lite.Operand) bool {
	return p.gathers == lite.Sum && image.Type != graph.Float32
}

// totalsOf returns a tensor for what a pool's loop carries.
func totalsOf(l *layer) *lite.Operand { return newFloats(1, 1, 1, l.Inputs[0].Shape[channelAxis]) }

func newFloats(shape ...int64) *lite.Operand { return &lite.Operand{Type: graph.Float32, Shape: shape} }

// floats returns a constant with the given element at each index.
func floats(element func(i int64) float32, shape ...int64) *lite.Operand {
	o := newFloats(shape...)
	for i := range o.Elements() {
		o.Data = binary.LittleEndian.AppendUint32(o.Data, math.Float32bits(element(i)))
	}
	return o
}

func all(value float32) func(int64) float32 { return func(int64) float32 { return value } }

// gather adds a pass's row to the totals of the pool that is layer i.
func (b *loop) gather(i int) {
	l := b.layers[i]
	row := b.stripe(i, l.inputs[0])
	if row.Type != graph.Float32 {
		row = b.add(lite.Cast, 0, newFloats(row.Shape...), row)
	}
	first := float32(0)
	if l.rows.pool.gathers == lite.ReduceMax {
		first = -math.MaxFloat32
	}
	totals := totalsOf(l)
	next := b.add(l.rows.pool.gathers, 0, totalsOf(l), b.join(columnAxis, totals, row), lite.Int32s(columnAxis))
	b.totals = totalsOf(l)
	b.carried = append(b.carried, carried{before: floats(all(first), totals.Shape...), after: b.totals, in: totals, out: next})
}

// finishPool returns the operators that make a pool's output of its totals.
func finishPool(l *layer, totals *lite.Operand) []*lite.Operator {
	var after block
	p, y := l.rows.pool, l.Outputs[0]
	result := totals
	switch {
	case p.isRounded(l.Inputs[0]):
		result = y.Like(y.Elements())
		after.body = append(after.body, roundChannels(l, totals, result))
	case p.gathers == lite.Sum:
		result = after.add(lite.Div, 0, y.Like(totals.Shape...), totals, floats(all(float32(p.pixels)), 1))
	case y.Type != graph.Float32:
		result = after.add(lite.Cast, 0, y.Like(totals.Shape...), totals)
	}
	after.add(lite.Reshape, 0, y, result, lite.Int32s(y.Shape...))
	return after.body
}

// roundChannels returns the second loop, which makes a flat list of the pool's results.
func roundChannels(l *layer, totals, result *lite.Operand) *lite.Operator {
	x, y, pixels := l.Inputs[0], l.Outputs[0], l.rows.pool.pixels
	var b block
	channel, sums, results := newInts(1), totalsOf(l), y.Like(result.Shape...)

	// Make an image of one channel that has this channel's sum.
	shape := []int64{1, height(x), x.Shape[columnAxis], 1}
	image := b.add(lite.Gather, channelAxis, newFloats(1, 1, 1, 1), sums, channel)
	image = b.add(lite.Add, 0, newFloats(shape...), image, floats(func(i int64) float32 { return float32(i) }, shape...))
	image = b.add(lite.FloorDiv, 0, newFloats(shape...), image, floats(all(float32(pixels)), 1))
	image = b.add(lite.Cast, 0, x.Like(shape...), image)

	// Pool it, and put the one number in its place.
	op := l.Clone()
	op.Inputs[0], op.Outputs[0] = image, resized(y, len(y.Shape)-1, 1)
	b.body = append(b.body, op)
	mean := b.add(lite.Reshape, 0, y.Like(1), op.Outputs[0], lite.Int32s(1))
	written := b.add(lite.DynamicUpdateSlice, 0, y.Like(result.Shape...), results, mean, channel)

	blank := y.Like(result.Shape...)
	blank.Data = make([]byte, y.Elements()*elementBytes(y))
	b.carried = []carried{
		{before: totals, after: totalsOf(l), in: sums, out: sums},
		{before: blank, after: result, in: results, out: written},
	}
	b.advance(channel, lite.Int32s(1))
	return b.while("channels", y.Elements())
}

// finishing returns what the operators after a pool's loop need: in the head, besides the pool's output, and in the tail.
func finishing(l *layer) (head, tail int64) {
	const simple, rounding = 2, 13 // operators
	p, x := l.rows.pool, l.Inputs[0]
	head = arenaBytes(totalsOf(l))
	if !p.isRounded(x) {
		return head, simple * (operatorTail + 2*tensorTail)
	}
	return head + p.pixels*(elementBytes(totalsOf(l))+elementBytes(x)), rounding * (operatorTail + 2*tensorTail)
}
