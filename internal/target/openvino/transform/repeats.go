package transform

import (
	"maps"
	"math"
	"reflect"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// maxMergedInputs is as many inputs as a Slice has.
const maxMergedInputs = 5

// A computation identifies what a node computes, but for its attributes.
type computation struct {
	operator graph.Op
	inputs   [maxMergedInputs]operand
}

// An operand is a value or, since exporters repeat constants too, the one number that a constant holds.
type operand struct {
	value   *graph.Value
	bits    uint64
	element graph.DType
	rank    uint8
}

// mergeRepeats makes the readers of a node read an earlier one that computes the same.
// Exporters repeat the arithmetic of shapes, and often make one mask again in every layer.
func mergeRepeats(u *Unit) error {
	if !u.flat { // a node in one body is out of the others' sight
		return nil
	}
	first := make(map[computation]*graph.Node, len(u.Graph.Nodes))
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		out := pass.Result(n)
		if out == nil || u.Use(out).Output || len(n.Inputs) > maxMergedInputs || !isRepeatable(n) {
			return
		}
		key := computation{operator: n.Op}
		for i, v := range n.Inputs {
			key.inputs[i] = operandOf(v)
		}
		earlier := first[key]
		if earlier == nil {
			first[key] = n
			return
		}
		same := earlier.Outputs[0]
		alike := same.Type == out.Type && pass.SameShape(same, out)
		if alike && maps.EqualFunc(earlier.Attrs, n.Attrs, reflect.DeepEqual) {
			u.Use(out).Alias = same
			u.Replace(n)
		}
	})
	return nil
}

// isRepeatable reports whether n's operator, inputs and attributes say all that its result depends on.
// They do not for the outline of an operator that was taken apart.
func isRepeatable(n *graph.Node) bool {
	rule := ops.Lookup(n.Op)
	return rule.Infer != nil && !rule.Varies && len(n.Parts) == 0 && n.Attrs[attrOutline] == nil
}

func operandOf(v *graph.Value) operand {
	number, ok := scalarIn(v)
	if !ok {
		return operand{value: v}
	}
	key := operand{bits: math.Float64bits(number.Float(0)), element: v.Type, rank: uint8(len(v.Shape))}
	if v.Type.IsInteger() {
		key.bits = uint64(number.Int(0))
	}
	return key
}

// scalarIn returns the contents of a constant of one element, if they are at hand.
func scalarIn(v *graph.Value) (graph.Tensor, bool) {
	if !pass.IsConstant(v) || v.Weight == nil || !v.Type.Numeric() || pass.LongAxes(v.Shape) > 0 {
		return graph.Tensor{}, false
	}
	x, err := v.Load()
	return x, err == nil // analysis works without the weights file
}
