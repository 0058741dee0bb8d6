package walk

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// compute returns the numbers in each output of a node, if it does the arithmetic of a loop's counter
// and indices on numbers that are known. A truth is 0 or 1. It also notes the indices that the node takes.
func (f *follower) compute(n *graph.Node) [][]int32 {
	if f.blind {
		return nil
	}
	op := operator(n)
	if index := n.Input(indexInput); (op == tflite.Gather || op == tflite.Slice) && index != nil && index.Weight == nil {
		f.taken[index] = append(f.taken[index], f.contentsOf(index).numbers)
	}
	x := n.Input(0)
	if x == nil || x.Type != graph.Int32 || f.contentsOf(x).numbers == nil {
		return nil
	}
	numbers := f.contentsOf(x).numbers
	other := f.contentsOf(n.Input(1)).numbers
	areScalars := len(numbers) == 1 && len(other) == 1
	isList := len(x.Declared) == 1

	switch {
	case op == tflite.Reshape:
		return [][]int32{numbers}
	case op == tflite.Add && areScalars && tflite.View(n).Activation() == tflite.NoActivation:
		return [][]int32{{numbers[0] + other[0]}}
	case op == tflite.Less && areScalars:
		if numbers[0] < other[0] {
			return [][]int32{{1}}
		}
		return [][]int32{{0}}
	case op == tflite.Slice && isList && len(other) == 1:
		size := f.contentsOf(n.Input(2)).numbers
		if len(size) == 1 && min(other[0], size[0]) >= 0 && int(other[0])+int(size[0]) <= len(numbers) {
			return [][]int32{numbers[other[0]:][:size[0]]}
		}
	case (op == tflite.Split || op == tflite.SplitV) && isList:
		return split(numbers, n.Outputs)
	}
	return nil
}

// split cuts a list as both kernels do, by the lengths of their outputs.
func split(numbers []int32, outputs []*graph.Value) (parts [][]int32) {
	for _, v := range outputs {
		if !walkable(v) || product(dims(v)) > int64(len(numbers)) {
			return nil
		}
		length := product(dims(v))
		parts = append(parts, numbers[:length])
		numbers = numbers[length:]
	}
	return parts
}
