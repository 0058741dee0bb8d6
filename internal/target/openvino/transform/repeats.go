package transform

import (
	"maps"
	"reflect"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// mergeable holds the operators that exporters repeat, and that OpenVINO computes once for the same inputs.
var mergeable = []graph.Op{op.Shape, op.Gather, op.Squeeze, op.Unsqueeze, op.Concat, op.Slice, op.Range}

// maxMergedInputs is as many inputs as a Slice has.
const maxMergedInputs = 5

// A computation identifies what a node computes, but for its attributes.
type computation struct {
	operator graph.Op
	inputs   [maxMergedInputs]operand
}

// An operand is a value or, since exporters repeat constants too, the one number that a constant holds.
type operand struct {
	value  *graph.Value
	number int64
	axes   int // one more than the constant's rank
}

// mergeRepeats makes the readers of a node read an earlier one that computes the same.
func mergeRepeats(u *Unit) error {
	if !u.flat { // a node in one body is out of the others' sight
		return nil
	}
	first := map[computation]*graph.Node{}
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		out := pass.Result(n)
		if out == nil || !pass.Is(n, mergeable...) || len(n.Inputs) > maxMergedInputs || u.Use(out).Output {
			return
		}
		key := computation{operator: n.Op}
		for i, v := range n.Inputs {
			key.inputs[i] = u.operandOf(v)
		}
		earlier := first[key]
		switch {
		case earlier == nil:
			first[key] = n
		case earlier.Outputs[0].Type == out.Type && maps.EqualFunc(earlier.Attrs, n.Attrs, reflect.DeepEqual):
			u.Use(out).Alias = earlier.Outputs[0]
			u.Replace(n)
		}
	})
	return nil
}

func (u *Unit) operandOf(v *graph.Value) operand {
	if numbers := u.numbersIn(v); len(numbers) == 1 {
		return operand{number: numbers[0], axes: len(v.Shape) + 1}
	}
	return operand{value: v}
}
