package litert

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// These kernels ask the arenas for nothing, but fill containers on the heap.

// divideRows is for a float softmax or pooling, which works out a divisor for each row of its result.
func divideRows(t *temporaries) {
	if y := t.Out(0); y.Type == graph.Float32 {
		t.borrow(rows(y).Times(wordBytes))
	}
}

// selectBest keeps the indices of the best elements of one row.
func selectBest(t *temporaries) { t.borrow(t.Out(0).Dim(-1).Times(wordBytes)) }

// sample keeps the cumulative odds of one row, as doubles.
func sample(t *temporaries) { t.borrow(graph.Float64.Bytes(t.In(0).Dim(-1))) }

// unpackOperands is for a kernel that works on a byte for each element that has less.
func unpackOperands(t *temporaries) {
	var size dim.Expr
	for _, x := range []tflite.Tensor{t.In(0), t.Out(0)} {
		if bits := x.Type.Bits(); bits > 0 && bits < 8 {
			size = size.Add(x.Elements())
		}
	}
	t.borrow(size)
}

// cast unpacks its operands, unless it widens 4 bits to a float.
func cast(t *temporaries) {
	if t.In(0).Type.Bits() != 4 || t.Out(0).Type != graph.Float32 {
		unpackOperands(t)
	}
}

// dequantize clears room to unpack its input, even if that is not packed.
func dequantize(t *temporaries) { t.borrow(dim.Max(t.In(0).Elements(), bytesOf(t.In(0).Value))) }

// The sizes of one element of the C++ containers that some kernels fill, with the heap's own header.
const (
	mapEntryBytes   = 48
	queueEntryBytes = 24 // of a vector that grows by doubling
)

// perElement is a kernel that puts each element of one input in a container.
func perElement(input int, bytes int64) func(*temporaries) {
	return func(t *temporaries) { t.borrow(t.In(input).Elements().Times(bytes)) }
}

// importTable keeps a node of a hash table for each key, and copies of strings.
func importTable(t *temporaries) {
	keys, values := t.In(1), t.In(2)
	t.keep(keys.Elements().Times(2 * mapEntryBytes).Add(bytesOf(keys.Value)).Add(bytesOf(values.Value)))
}

// assign keeps a resource variable, whose contents are a block of the heap.
func assign(t *temporaries) { t.held.assign(t.Node) }
