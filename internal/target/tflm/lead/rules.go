package lead

import (
	"encoding/binary"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

func view(_ node, position int, x, y tensor) (Permit, bool) {
	return Permit{InPlace: true}, position == 0 && x.bytes() == y.bytes()
}

func unary(_ node, position int, x, y tensor) (Permit, bool) {
	permit, ok := elementwise(x, y)
	return permit, ok && position == 0
}

func twoInputs(n node, position int, x, y tensor) (Permit, bool) {
	permit, ok := elementwise(x, y)
	bothStored := stored(n.Input(0)).bytes() > 0 && stored(n.Input(1)).bytes() > 0
	return permit, ok && position < 2 && bothStored
}

// elementwise allows any input that is not broadcast. An output of wider elements gains on its input all the way.
func elementwise(x, y tensor) (Permit, bool) {
	withoutLeadingOnes := func(shape []int64) []int64 {
		for len(shape) > 0 && shape[0] == 1 {
			shape = shape[1:]
		}
		return shape
	}
	permit := Permit{InPlace: x.width == y.width, Lead: (y.elements() - 1) * max(y.width-x.width, 0)}
	return permit, slices.Equal(withoutLeadingOnes(x.shape), withoutLeadingOnes(y.shape))
}

// rowByRow is the permit of a kernel that makes each row of the output from the same row of the input.
// A whole row of output must end before its row of input begins, and the first or the last row comes closest.
func rowByRow(rows int64, x, y tensor) Permit {
	return Permit{Lead: max(y.bytes()/rows, y.bytes()-x.bytes()+x.bytes()/rows)}
}

// fullyConnected: the outer loop is over batches, in reference/fully_connected.h and integer_ops/fully_connected.h.
func fullyConnected(n node, position int, x, y tensor) (Permit, bool) {
	weights := n.Input(1)
	if position != 0 || weights == nil || len(weights.Declared) != 2 {
		return Permit{}, false
	}
	rows := y.elements() / y.rowLength()
	return rowByRow(rows, x, y), rows*weights.Declared[1].Size == x.elements()
}

// softmax: the outer loop is over rows, in reference/softmax.h.
func softmax(_ node, position int, x, y tensor) (Permit, bool) {
	return rowByRow(y.elements()/y.rowLength(), x, y), position == 0 && slices.Equal(x.shape, y.shape)
}

// pad: PadImpl in reference/pad.h fills the output in order, with the next element of input or with padding.
// The last element of input has the most padding before it.
func pad(n node, position int, x, y tensor) (Permit, bool) {
	paddings := constantInts(n.Input(1))
	if position != 0 || len(x.shape) != len(y.shape) || len(paddings) != 2*len(x.shape) {
		return Permit{}, false
	}
	lead := y.bytes() - x.bytes()
	for axis, size := range x.shape {
		before, after := paddings[2*axis], paddings[2*axis+1]
		if before < 0 || after < 0 || before+size+after != y.shape[axis] {
			return Permit{}, false
		}
		lead -= after * y.bytesFrom(axis+1)
	}
	return Permit{Lead: lead}, true
}

// concatenation: reference/concatenation.h fills the output in order, with one memcpy from each input in turn.
// The two ends of a memcpy may not overlap, and the input's last block comes closest.
func concatenation(n node, position int, x, y tensor) (Permit, bool) {
	axis := int(graph.Attr(n.Node, "axis", int64(0)))
	if axis < 0 {
		axis += len(y.shape)
	}
	if axis < 0 || axis >= len(y.shape) || len(n.Inputs) > mostConcatenated {
		return Permit{}, false
	}
	var all, after int64 // the bytes that one turn takes from all the inputs, and from those after x
	for i, v := range n.Inputs {
		part := stored(v)
		fits := part.width == y.width && len(part.shape) == len(y.shape) &&
			slices.Equal(part.shape[:axis], y.shape[:axis]) && slices.Equal(part.shape[axis+1:], y.shape[axis+1:])
		if !fits {
			return Permit{}, false
		}
		all += part.bytesFrom(axis)
		if i > position {
			after += part.bytesFrom(axis)
		}
	}
	lastWriteEnd := y.bytes() - after
	lastReadStart := x.bytes() - x.bytesFrom(axis)
	return Permit{Lead: lastWriteEnd - lastReadStart}, all == y.bytesFrom(axis)
}

// mostConcatenated is kMaxInputNum in micro/kernels/concatenation.cc.
const mostConcatenated = 10

// slice: reference/slice.h and strided_slice.h fill the output in order. With positive strides, they never read an
// element that lies earlier in the input than its place in the output. But they may memcpy a whole row.
func slice(n node, position int, x, y tensor) (Permit, bool) {
	isStrided := tflite.View(n.Node).Is(tflite.StridedSlice)
	lists := 2 // begin, and size or end
	if isStrided {
		lists++
	}
	if position != 0 || len(n.Inputs) != 1+lists || len(x.shape) == 0 || x.width != y.width {
		return Permit{}, false
	}
	for _, list := range n.Inputs[2:] {
		if len(constantInts(list)) != len(x.shape) {
			return Permit{}, false
		}
	}
	begins := n.loop.vectors(n.Inputs[1])
	isKnown := len(begins) > 0 && len(begins[0]) == len(x.shape)
	forward := !slices.ContainsFunc(begins, func(begin []int64) bool { return slices.Min(begin) < 0 })
	if isStrided {
		forward = n.Inputs[1].Weight != nil && slices.Min(constantInts(n.Inputs[3])) > 0
	}
	return Permit{Lead: min(x.rowLength(), y.elements()) * x.width}, isKnown && forward
}

// gather: micro/kernels/gather.cc fills the output in order, with one memcpy for each index.
// Each piece must end before its source begins, and the first or the last block of the outer axes comes closest.
func gather(n node, position int, x, y tensor) (Permit, bool) {
	axis, vectors := gatherAxis(n.Node), n.loop.vectors(n.Input(1))
	if position != 0 || axis < 0 || len(vectors) == 0 {
		return Permit{}, false
	}
	piece, count := x.bytesFrom(axis+1), int64(len(vectors[0]))
	blocks := x.bytes() / x.bytesFrom(axis)
	var ahead int64 // the most pieces by which a write ends past the start of its read, within a block
	for i, indices := range vectors {
		for j, index := range indices {
			if index < 0 || index >= x.shape[axis] {
				return Permit{}, false
			}
			if gain := int64(j) + 1 - index; gain > ahead || i+j == 0 {
				ahead = gain
			}
		}
	}
	ahead += (blocks - 1) * max(count-x.shape[axis], 0)
	return Permit{Lead: max(ahead, 0) * piece}, y.bytes() == blocks*count*piece
}

// gatherAxis returns the axis on which a GATHER picks, or -1 if it is batched or malformed.
func gatherAxis(n *graph.Node) int {
	view := tflite.View(n)
	axis, rank := int(view.Int("axis")), view.In(0).Rank()
	if axis < 0 {
		axis += rank
	}
	if axis < 0 || axis >= rank || view.Flag("batch_dims") {
		return -1
	}
	return axis
}

// constantInts returns the contents of a stored list of int32, or nil.
func constantInts(v *graph.Value) []int64 {
	if v == nil || v.Weight == nil || v.Type != graph.Int32 {
		return nil
	}
	data, err := v.Weight.Load()
	if err != nil || int64(len(data)) != stored(v).bytes() {
		return nil
	}
	var values []int64
	for word := range slices.Chunk(data, 4) {
		values = append(values, int64(int32(binary.LittleEndian.Uint32(word))))
	}
	return values
}
