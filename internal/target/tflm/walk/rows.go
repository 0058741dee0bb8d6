package walk

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// The rows of a single image are its second axis. Any other tensor counts as one row.
const (
	rowAxis  = 1
	mostRows = 1 << 16
)

func hasRows(v *graph.Value) bool {
	return walkable(v) && len(v.Declared) > 2 && v.Declared[0].Size == 1 && v.Declared[rowAxis].Size <= mostRows
}

func rowCount(v *graph.Value) int {
	if !hasRows(v) {
		return 1
	}
	return int(v.Declared[rowAxis].Size)
}

func allRows(v *graph.Value, why *cause) []*cause { return slices.Repeat([]*cause{why}, rowCount(v)) }

// A rowRule says which rows of a node's inputs each row of its output is made from, by a call of take for each.
// It reports false if it cannot tell, and then every row is made from all.
type rowRule func(f *follower, n *graph.Node, take taker) bool

// rowRules has the kernels, beside the element-wise ones, that may be given spoilt rows in their first input:
// they keep no state, and no value of an element makes them fail.
var rowRules = map[tflite.Op]rowRule{
	tflite.Conv2D: windowRows, tflite.DepthwiseConv2D: windowRows,
	tflite.AveragePool2D: windowRows, tflite.MaxPool2D: windowRows, tflite.L2Pool2D: windowRows,
	tflite.TransposeConv:  transposedRows,
	tflite.ResizeBilinear: resizedRows, tflite.ResizeNearestNeighbor: resizedRows,
	tflite.Reshape: viewedRows, tflite.Squeeze: viewedRows, tflite.ExpandDims: viewedRows,
	tflite.Pad: paddedRows, tflite.PadV2: paddedRows,
	tflite.Softmax:            alignedRows,
	tflite.Concatenation:      joinedRows,
	tflite.Gather:             gatheredRows,
	tflite.Slice:              slicedRows,
	tflite.StridedSlice:       stridedRows,
	tflite.DynamicUpdateSlice: updatedRows,

	tflite.Mean: anyRows, tflite.Sum: anyRows, tflite.ReduceMax: anyRows, tflite.FullyConnected: anyRows,
}

// ruleFor returns a node's rule, and how many of its inputs are data. The rest steer it, and may not be spoilt.
func ruleFor(n *graph.Node) (rule rowRule, data int) {
	switch op := operator(n); {
	case len(n.Outputs) != 1 || n.Outputs[0] == nil || n.Input(0) == nil:
		return nil, 0
	case op == tflite.Concatenation:
		return joinedRows, len(n.Inputs)
	case op == tflite.DynamicUpdateSlice:
		return updatedRows, 2
	case op == tflite.FloorDiv, op == tflite.FloorMod, (op == tflite.Div || op == tflite.Rsqrt) && !n.Input(0).Type.IsFloat():
		return nil, 0 // these fail on a zero
	case referenceKernels[op] == unary, referenceKernels[op] == twoInputs:
		return alignedRows, len(n.Inputs)
	case rowRules[op] != nil:
		return rowRules[op], 1
	}
	return nil, 0
}

// spoiltRows returns the spoilt rows of a node's output, or nil if it has none.
func (f *follower) spoiltRows(n *graph.Node) []*cause {
	rule, data := ruleFor(n)
	var first *cause
	for i, v := range n.Inputs {
		why := f.held[v].firstSpoilt()
		if why != nil && i >= data {
			f.failf("%v, and %v then reads what is spoilt", why, n)
			return nil
		}
		first = cmp.Or(first, why)
	}
	if first == nil {
		return nil
	}

	y := n.Outputs[0]
	rows := make([]*cause, rowCount(y))
	take := func(row int, input *graph.Value, from int) {
		if source := f.held[input].spoilt; f.afford(1) && row >= 0 && row < len(rows) && from >= 0 && from < len(source) {
			rows[row] = cmp.Or(rows[row], source[from])
		}
	}
	if !hasRows(y) || !rule(f, n, take) {
		return allRows(y, first)
	}
	if (contents{spoilt: rows}).firstSpoilt() == nil {
		return nil
	}
	return rows
}

type taker = func(row int, input *graph.Value, from int)

func anyRows(*follower, *graph.Node, taker) bool { return false }

// alignedRows makes each row from the same row of each input. An input of other rows is broadcast over them all.
func alignedRows(f *follower, n *graph.Node, take taker) bool {
	y := n.Outputs[0]
	for _, x := range n.Inputs {
		if f.held[x].spoilt == nil {
			continue
		}
		if !hasRows(x) || len(x.Declared) != len(y.Declared) || rowCount(x) != rowCount(y) {
			return false
		}
		for row := range rowCount(y) {
			take(row, x, row)
		}
	}
	return true
}

func sampledRows(n *graph.Node, s sampling, take taker) bool {
	var sources []int64
	for row := range rowCount(n.Outputs[0]) {
		sources = s.rows(sources[:0], int64(row))
		for _, from := range sources {
			take(row, n.Inputs[0], int(from))
		}
	}
	return hasRows(n.Inputs[0])
}

func windowRows(f *follower, n *graph.Node, take taker) bool {
	s, ok := windowSampling(n, n.Inputs[0], n.Outputs[0])
	return ok && f.afford(filterOf(n)[0]) && sampledRows(n, s, take)
}

func resizedRows(_ *follower, n *graph.Node, take taker) bool {
	s, ok := resizeSampling(n)
	return ok && sampledRows(n, s, take)
}

// transposedRows: each row of the input adds to the rows of the output that a convolution would make it from.
func transposedRows(f *follower, n *graph.Node, take taker) bool {
	x := n.Inputs[0]
	s, ok := windowSampling(n, n.Outputs[0], x)
	if !ok || !hasRows(x) || !f.afford(filterOf(n)[0]) {
		return false
	}
	var targets []int64
	for from := range rowCount(x) {
		targets = s.rows(targets[:0], int64(from))
		for _, row := range targets {
			take(int(row), x, from)
		}
	}
	return true
}

// viewedRows: a row has the elements that lie at the same place in the input.
func viewedRows(_ *follower, n *graph.Node, take taker) bool {
	x, y := n.Inputs[0], n.Outputs[0]
	in, out := rowCount(x), rowCount(y)
	for row := range out {
		for from := row * in / out; from*out < (row+1)*in; from++ {
			take(row, x, from)
		}
	}
	return true
}

func paddedRows(f *follower, n *graph.Node, take taker) bool {
	x, paddings := n.Inputs[0], storedInts(n.Input(1))
	if !hasRows(x) || len(paddings) != 2*len(x.Declared) {
		return false
	}
	for from := range rowCount(x) {
		take(int(paddings[2*rowAxis])+from, x, from)
	}
	return true
}

func joinedRows(f *follower, n *graph.Node, take taker) bool {
	if axis, _ := axisOf(n, len(n.Outputs[0].Declared)); axis != rowAxis {
		return alignedRows(f, n, take)
	}
	row := 0
	for _, x := range n.Inputs {
		if !hasRows(x) {
			return false
		}
		for from := range rowCount(x) {
			take(row, x, from)
			row++
		}
	}
	return true
}

func gatheredRows(f *follower, n *graph.Node, take taker) bool {
	x, y := n.Inputs[0], n.Outputs[0]
	axis, _ := axisOf(n, len(x.Declared))
	indices := f.contentsOf(n.Input(indexInput)).numbers
	isByRows := hasRows(x) && axis == rowAxis && len(indices) == rowCount(y) && len(x.Declared) == len(y.Declared)
	if !isByRows {
		return false
	}
	for row, from := range indices {
		if from < 0 || int(from) >= rowCount(x) {
			return false
		}
		take(row, x, int(from))
	}
	return true
}

func slicedRows(f *follower, n *graph.Node, take taker) bool {
	x, y := n.Inputs[0], n.Outputs[0]
	begin := f.contentsOf(n.Input(indexInput)).numbers
	if !hasRows(x) || len(begin) != len(x.Declared) {
		return false
	}
	first := int(begin[rowAxis])
	for row := range rowCount(y) {
		take(row, x, first+row)
	}
	return first >= 0 && first+rowCount(y) <= rowCount(x)
}

func stridedRows(_ *follower, n *graph.Node, take taker) bool {
	x, y, axes := n.Inputs[0], n.Outputs[0], stridesOf(n)
	if !hasRows(x) || axes == nil || len(x.Declared) != len(y.Declared) || axes[rowAxis].count != int64(rowCount(y)) {
		return false
	}
	for row := range rowCount(y) {
		take(row, x, int(axes[rowAxis].start)+row*int(axes[rowAxis].step))
	}
	return true
}

// updatedRows follows DYNAMIC_UPDATE_SLICE. A row that the update covers only in part keeps the rest.
func updatedRows(f *follower, n *graph.Node, take taker) bool {
	first, count, ok := f.updated(n)
	if !ok {
		return false
	}
	operand, update := n.Inputs[0], n.Inputs[1]
	isWide := slices.Equal(dims(update)[rowAxis+1:], dims(operand)[rowAxis+1:])
	for row := range rowCount(operand) {
		isUpdated := first <= row && row < first+count
		if isUpdated {
			take(row, update, row-first)
		}
		if !isUpdated || !isWide {
			take(row, operand, row)
		}
	}
	return true
}

// updated returns the rows that a DYNAMIC_UPDATE_SLICE changes, if they are known. The kernel keeps them in range.
func (f *follower) updated(n *graph.Node) (first, count int, ok bool) {
	operand, update := n.Input(0), n.Input(1)
	start := f.contentsOf(n.Input(2)).numbers
	if !hasRows(operand) || !hasRows(update) || len(start) != len(operand.Declared) || len(start) != len(update.Declared) {
		return 0, 0, false
	}
	count = rowCount(update)
	return min(max(int(start[rowAxis]), 0), rowCount(operand)-count), count, count <= rowCount(operand)
}

// bytesWritten returns the part of an output that a node writes. That is all of it, but for an update in place.
func (f *follower) bytesWritten(n *graph.Node, y *graph.Value) (from, to int64) {
	span := f.Spans[y]
	if operator(n) == tflite.DynamicUpdateSlice && f.Spans[n.Input(0)] == span {
		if first, count, ok := f.updated(n); ok {
			rowBytes := span.Size / int64(rowCount(n.Input(0)))
			return int64(first) * rowBytes, int64(first+count) * rowBytes
		}
	}
	return 0, span.Size
}
