// Package walk follows the reads and writes of TFLite Micro's kernels and loops, to see whether one would overwrite
// bytes that are still needed. It is the check on the planner, and takes nothing from it: no formula of package lead,
// and no fact about a kernel library.
//
// Where a kernel makes a pixel or a row from several reads, or calls memcpy, the walk writes all of that piece
// before it reads any. That is the worst order, so the verdict holds whatever a compiler makes of the inner loops.
package walk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// MostAccesses limits the reads and writes that one [Walker] follows, to a few seconds' worth.
const MostAccesses = 1 << 30

// ErrTooLong says that a walk would pass [MostAccesses].
var ErrTooLong = fmt.Errorf("the overlapped kernels make over %d reads and writes, too many to check", MostAccesses)

// ErrUnknown says that the order of a kernel's reads and writes is not known, for these operands.
var ErrUnknown = errors.New("the order of its reads and writes is not known")

// A Walker checks the nodes of one model. Its zero value is ready.
type Walker struct {
	accesses int64
	// indices holds each value that an index vector took in the loops that were followed to their end.
	indices map[*graph.Value][][]int32
}

// Check runs a library's kernel for a node whose output starts distance bytes below one of its inputs.
// It returns an error if the node then reads a byte of that input after it has written there.
// A node whose indices are computed in a loop is known only once [Walker.Follow] has run that loop.
func (w *Walker) Check(n *graph.Node, input *graph.Value, distance int64, library string) error {
	kernel := kernelFor(n, library)
	if kernel == nil || len(n.Outputs) != 1 || !walkable(input) || !walkable(n.Outputs[0]) {
		return ErrUnknown
	}
	output := n.Outputs[0]
	// C++ lets a compiler assume that arrays of two types are apart, unless one is of bytes.
	if input.Type != output.Type && width(input) != 1 && width(output) != 1 {
		return ErrUnknown
	}
	data := n.Inputs[:min(kernel.dataInputs, len(n.Inputs))]
	if slices.Contains(n.Inputs[len(data):], input) || !slices.Contains(data, input) {
		return ErrUnknown
	}
	if slices.ContainsFunc(data, func(v *graph.Value) bool { return !walkable(v) }) {
		return ErrUnknown
	}

	// The kernel runs once for each value of its indices, if it has any that change.
	variants := w.indices[n.Input(indexInput)]
	if variants == nil {
		variants = [][]int32{nil}
	}
	for _, indices := range variants {
		r := &run{Node: n, Walker: w, watched: input, output: output, distance: distance, computed: indices}
		r.low = math.MaxInt64
		if !kernel.walk(r) {
			return ErrUnknown
		}
		if r.err != nil {
			return r.err
		}
	}
	return nil
}

// indexInput is the input of GATHER and of SLICE that says where they read.
const indexInput = 1

// A run is one node at work. It watches one input.
type run struct {
	*graph.Node
	*Walker
	watched, output *graph.Value
	distance        int64
	computed        []int32 // the contents of the index input, if a loop computes it
	low, high       int64   // the bytes of the output from the lowest written so far to the highest
	err             error
}

func operator(n *graph.Node) tflite.Op { return tflite.View(n).Operator() }

// spend counts accesses, given as factors, before they are made. It reports whether they are within the limit.
func (w *Walker) spend(factors ...int64) bool {
	accesses := 1.0 // a float, which cannot overflow
	for _, factor := range factors {
		accesses *= float64(factor)
	}
	if accesses > float64(MostAccesses-w.accesses) {
		return false
	}
	w.accesses += int64(accesses)
	return true
}

// expect reports whether a loop of so many accesses may run, and fails the run if not.
func (r *run) expect(factors ...int64) bool {
	if !r.spend(factors...) {
		r.err = ErrTooLong
		return false
	}
	return true
}

// write stores count elements of the output, from element first on.
func (r *run) write(first, count int64) {
	size := width(r.output)
	r.low = min(r.low, first*size)
	r.high = max(r.high, (first+count)*size)
}

// read loads count elements of an input, from element first on.
func (r *run) read(v *graph.Value, first, count int64) {
	if v != r.watched || r.err != nil {
		return
	}
	size := width(v)
	from := max(r.distance+first*size, r.low)
	to := min(r.distance+(first+count)*size, r.high)
	if from < to {
		r.err = fmt.Errorf("it would overwrite byte %d of the input before it has read it", from-r.distance)
	}
}

func width(v *graph.Value) int64 { return v.Type.Bits() / 8 }

// walkable reports whether a tensor has the shape that is stored for it, and 1 to 2^31-1 bytes.
func walkable(v *graph.Value) bool {
	if v == nil || v.Declared == nil || width(v) < 1 {
		return false
	}
	isStored := func(size dim.Expr, axis graph.Axis) bool { return size == dim.Of(axis.Size) }
	if v.Shape != nil && !slices.EqualFunc(v.Shape, v.Declared, isStored) {
		return false
	}
	bytes := float64(width(v))
	for _, axis := range v.Declared {
		bytes *= float64(max(axis.Size, 0))
	}
	return bytes >= 1 && bytes <= math.MaxInt32
}

func dims(v *graph.Value) []int64 {
	sizes := make([]int64, len(v.Declared))
	for i, axis := range v.Declared {
		sizes[i] = axis.Size
	}
	return sizes
}

func product(sizes []int64) int64 {
	count := int64(1)
	for _, size := range sizes {
		count *= size
	}
	return count
}

// int32s returns the contents of an input, if they are known and are so many numbers of that type.
func (r *run) int32s(position, count int) ([]int32, bool) {
	values := r.computed
	if position != indexInput || values == nil {
		values = storedInts(r.Input(position))
	}
	return values, values != nil && len(values) == count
}

// storedInts returns the contents of a constant of int32, or nil.
func storedInts(v *graph.Value) []int32 {
	if v == nil || v.Type != graph.Int32 || v.Weight == nil {
		return nil
	}
	data, err := v.Weight.Load()
	if err != nil {
		return nil
	}
	values := make([]int32, len(data)/4)
	for i := range values {
		values[i] = int32(binary.LittleEndian.Uint32(data[4*i:]))
	}
	return values
}

// advance steps an index through a shape in the order of memory. It reports false after the last.
func advance(index, shape []int64) bool {
	for axis := len(index) - 1; axis >= 0; axis-- {
		index[axis]++
		if index[axis] < shape[axis] {
			return true
		}
		index[axis] = 0
	}
	return false
}
