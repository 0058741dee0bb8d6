// Package walk follows the reads and writes of TFLite Micro's reference kernels, to see whether one would
// overwrite input that it has yet to read. It is the check on package lead, and so shares no code with it.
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
}

// Check runs a node whose output starts distance bytes below one of its inputs.
// It returns an error if the node then reads a byte of that input after it has written there.
// For a kernel that goes in the same order but in larger pieces, each write reaches ahead bytes further.
func (w *Walker) Check(n *graph.Node, input *graph.Value, distance, ahead int64) error {
	kernel := kernels[n.Type]
	if kernel == nil || len(n.Outputs) != 1 || !walkable(input) || !walkable(n.Outputs[0]) {
		return ErrUnknown
	}
	r := &run{Node: n, Walker: w, watched: input, output: n.Outputs[0], distance: distance, ahead: ahead}
	r.low = math.MaxInt64
	// C++ lets a compiler assume that arrays of two types are apart, unless one is of bytes.
	if input.Type != r.output.Type && width(input) != 1 && width(r.output) != 1 {
		return ErrUnknown
	}
	data := n.Inputs[:min(kernel.dataInputs, len(n.Inputs))]
	if slices.Contains(n.Inputs[len(data):], input) || !slices.Contains(data, input) {
		return ErrUnknown
	}
	if slices.ContainsFunc(data, func(v *graph.Value) bool { return !walkable(v) }) || !kernel.walk(r) {
		return ErrUnknown
	}
	return r.err
}

// A run is one node at work. It watches one input.
type run struct {
	*graph.Node
	*Walker
	watched, output *graph.Value
	distance, ahead int64
	low, high       int64 // the bytes of the output from the lowest written so far to the highest
	err             error
}

// expect counts the accesses of a loop, given as factors, before it runs. It reports whether the loop may run.
func (r *run) expect(factors ...int64) bool {
	accesses := 1.0 // a float, which cannot overflow
	for _, factor := range factors {
		accesses *= float64(factor)
	}
	if accesses > float64(MostAccesses-r.accesses) {
		r.err = ErrTooLong
		return false
	}
	r.accesses += int64(accesses)
	return true
}

// write stores count elements of the output, from element first on.
func (r *run) write(first, count int64) {
	size := width(r.output)
	r.low = min(r.low, first*size)
	r.high = max(r.high, (first+count)*size+r.ahead)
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

// walkable reports whether a tensor has a stored shape of 1 to 2^31-1 bytes.
func walkable(v *graph.Value) bool {
	if v == nil || v.Declared == nil || width(v) < 1 {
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

// int32s returns the contents of a constant input, if it has so many numbers of that type.
func (r *run) int32s(position, count int) ([]int32, bool) {
	v := r.Input(position)
	if v == nil || v.Type != graph.Int32 || v.Weight == nil || v.Weight.Bytes != int64(4*count) {
		return nil, false
	}
	values := make([]int32, count)
	data, err := v.Weight.Load()
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, values)
	}
	return values, err == nil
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
