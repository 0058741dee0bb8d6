package tflite

import (
	"errors"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph/ops"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

var (
	counter = tt.Tensor{Type: tt.Int32}
	rows    = tt.Tensor{Shape: []int32{1, 32}, Signature: []int32{-1, 32}}
	list1   = tt.Tensor{Shape: []int32{1}, Signature: []int32{-1}}
)

func number32(n int32) tt.Tensor {
	t := tt.Ints(n)
	t.Shape = nil
	return t
}

// growingLoop adds a row to a history for as long as a condition on (counter, history, row) holds.
func growingLoop(condition tt.Subgraph) []byte {
	carried := []int32{0, 1, 2}
	loop := tt.Operator{Code: tt.While, Inputs: []int32{1, 0, 0}, Outputs: []int32{2, 3, 4}}
	main := tt.Graph(tensors{tt.Floats(1, 32), number32(0), counter, rows, tt.Floats(1, 32)},
		loop.With(tt.Table{0: int32(1), 1: int32(2)}))
	condition.Inputs = carried
	body := tt.Subgraph{
		Tensors:   tensors{counter, rows, tt.Floats(1, 32), number32(1), counter, rows},
		Inputs:    carried,
		Outputs:   []int32{4, 5, 2},
		Operators: []tt.Operator{tt.Op(tt.Add, 0, 3, 4), tt.Op(tt.Concatenation, 1, 2, 5)},
	}
	return tt.File(main, condition, body)
}

func conditionOf(more tensors, operators ...tt.Operator) tt.Subgraph {
	carried := tensors{counter, rows, tt.Floats(1, 32)}
	return tt.Graph(slices.Concat(carried, more, tensors{{Type: tt.Bool}}), operators...)
}

// LiteRT ends with 41 rows, which the condition sees and the body does not.
func TestCountedLoopGrowsByEveryIteration(t *testing.T) {
	file := growingLoop(conditionOf(tensors{number32(40)}, tt.Op(tt.Less, 0, 3, 4)))
	checkShapes(t, file, nil, shapes{"0:3": {41, 32}, "1:1": {41, 32}, "2:1": {40, 32}})
}

func TestSizesFromDataAreAskedFor(t *testing.T) {
	sizes := tt.Tensor{Type: tt.Int32, Shape: []int32{1}}
	pair := tt.Tensor{Type: tt.Int32, Shape: []int32{2}}
	for name, file := range map[string][]byte{
		"range": tt.File(tt.Graph(tensors{counter, number32(0), number32(1), list1},
			tt.Op(Range.Code(), 1, 0, 2, 3))),
		"fill": tt.File(tt.Graph(tensors{sizes, number32(0), list1}, tt.Op(Fill.Code(), 0, 1, 2))),
		"tile": tt.File(tt.Graph(tensors{sizes, tt.Ints(7), list1}, tt.Op(tt.Tile, 1, 0, 2))),
		"a loop until the data says so": growingLoop(conditionOf(tensors{tt.Ints(0, 1), tt.Floats()},
			tt.Op(tt.Mean, 1, 3, 4), tt.Op(tt.Less, 4, 4, 5))),
		"a loop whose limit grows too": growingLoop(conditionOf(tensors{pair, counter, counter},
			tt.Op(tt.Shape, 1, 3), tt.Operator{Code: tt.Unpack, Inputs: []int32{3}, Outputs: []int32{4, 5}},
			tt.Op(tt.Less, 0, 4, 6))),
	} {
		m, err := Read(file)
		if err == nil {
			_, err = ops.Infer(m, ops.Options{StoredShapes: true})
		}
		if _, asks := errors.AsType[*ops.UnknownShapeError](err); !asks {
			t.Errorf("%s: error %v, want one that asks for a shape", name, err)
		}
	}
}
