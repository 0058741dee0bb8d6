package tflm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// The checks of element types and of options.

func takes(types ...graph.DType) check { return takesAt(0, types...) }

func takesAt(input int, types ...graph.DType) check {
	return func(o operands) string { return typeFault("reads", o.In(input), types...) }
}

func gives(types ...graph.DType) check {
	return func(o operands) string { return typeFault("writes", o.Out(0), types...) }
}

func typeFault(verb string, t tflite.Tensor, types ...graph.DType) string {
	switch {
	case !t.Present():
		return "lacks an operand"
	case slices.Contains(types, t.Type):
		return ""
	}
	var names []string
	for _, t := range types {
		names = append(names, t.String())
	}
	return fmt.Sprintf("%s %v, but its kernel takes only %s there", verb, t.Type, strings.Join(names, ", "))
}

// keeps is for a kernel whose outputs have the type of its first input, which is one of these.
func keeps(types ...graph.DType) check { return all(takes(types...), keepsType) }

// combines is for a kernel whose inputs and outputs all have one of these types.
func combines(types ...graph.DType) check { return all(takes(types...), oneInputType, keepsType) }

func keepsType(o operands) string {
	for i := range max(len(o.Outputs), 1) {
		if fault := typeFault("writes", o.Out(i), o.In(0).Type); fault != "" {
			return fault
		}
	}
	return ""
}

func oneInputType(o operands) string {
	for i := range o.Inputs {
		if a, b := o.In(0).Type, o.In(i).Type; a != b {
			return fmt.Sprintf("mixes %v with %v", a, b)
		}
	}
	return ""
}

// selects is for SELECT_V2, whose first input is the condition.
func selects(types ...graph.DType) check {
	return all(takesAt(1, types...), func(o operands) string {
		return all(takesAt(2, o.In(1).Type), gives(o.In(1).Type))(o)
	})
}

// ifType applies a check only to nodes whose first input has this type.
func ifType(t graph.DType, c check) check {
	return func(o operands) string {
		if o.In(0).Type != t {
			return ""
		}
		return c(o)
	}
}

// conversions holds the types into which QUANTIZE can turn each type.
var conversions = map[graph.DType][]graph.DType{
	tF32: {tI8, tI16},
	tI32: {tI8, tI16},
	tI16: {tI8, tI16, tI32},
	tI8:  {tI8, tU8, tI16, tI32},
	tU8:  {tI8},
}

func convertible(o operands) string {
	if from, to := o.In(0).Type, o.Out(0).Type; !slices.Contains(conversions[from], to) {
		return fmt.Sprintf("turns %v into %v, which its kernel cannot", from, to)
	}
	return ""
}

// The types of weights and of biases that go with each type of activations. Those of a 16-bit bias vary by kernel.
var (
	weightTypes = map[graph.DType][]graph.DType{tF32: {tF32}, tI8: {tI8, tI4}, tI16: {tI8}}
	biasTypes   = map[graph.DType][]graph.DType{tF32: {tF32}, tI8: {tI32}, tI16: {tI16, tI32, tI64}}
)

func notHybrid(o operands) string {
	x, weights := o.In(0), o.In(1)
	if !weights.Present() {
		return "lacks its weights"
	}
	if !slices.Contains(weightTypes[x.Type], weights.Type) {
		return fmt.Sprintf("has %v input with %v weights, and there are no hybrid kernels", x.Type, weights.Type)
	}
	return ""
}

// weighted is for a layer whose inputs are the activations, the weights and perhaps a bias.
func weighted(o operands) string {
	if fault := notHybrid(o); fault != "" || !o.In(2).Present() {
		return fault
	}
	if bias, channels := o.In(2).Elements(), o.Out(0).Dim(-1); bias != channels {
		return fmt.Sprintf("has %v biases for %v channels", bias, channels)
	}
	return typeFault("has a bias of", o.In(2), biasTypes[o.In(0).Type]...)
}

// biasOf16 lists the types of bias that a kernel tells apart for 16-bit activations. It misreads any other.
func biasOf16(types ...graph.DType) check {
	return func(o operands) string {
		if o.In(0).Type != tI16 || !o.In(2).Present() {
			return ""
		}
		return typeFault("has a bias of", o.In(2), types...)
	}
}

// listsNoGap is for DEPTHWISE_CONV_2D, which does without a bias only if the node's list of inputs ends before it.
func listsNoGap(o operands) string {
	if slices.Contains(o.Inputs, nil) {
		return "marks its bias as absent, on which its kernel fails"
	}
	return ""
}

func sliceLists(o operands) string {
	return all(takesAt(1, tI32, tI64), takesAt(2, o.In(1).Type), rankAt(1, 1), rankAt(2, 1))(o)
}

// unpacked refuses weights of four bits.
func unpacked(o operands) string { return typeFault("has weights of", o.In(1), tF32, tI8) }

// storedAt asks for inputs to be in the file. The interpreter folds nothing, so a computed constant will not do.
func storedAt(inputs ...int) check {
	return func(o operands) string {
		for _, i := range inputs {
			if t := o.In(i); !t.Stored() {
				return fmt.Sprintf("needs %q to be a stored constant", t.Name)
			}
		}
		return ""
	}
}

// stored32 asks for inputs to be int32 in the file. Some kernels take any other type for that, with no error.
func stored32(inputs ...int) check {
	checks := []check{storedAt(inputs...)}
	for _, i := range inputs {
		checks = append(checks, takesAt(i, tI32))
	}
	return all(checks...)
}

// activated allows the fused activations that clamp. The kernels pass over any other.
func activated(o operands) string {
	if a := o.Activation(); a < tflite.NoActivation || a > tflite.FusedRelu6 {
		return "has a fused activation that is no ReLU, which its kernel leaves out with no error"
	}
	return ""
}

func notActivated(o operands) string {
	if o.Activation() != tflite.NoActivation {
		return "has a fused activation, which its kernel does not apply"
	}
	return ""
}

// activatedUnless32 is for ADD, which never clamps an int32.
var activatedUnless32 = all(activated, ifType(tI32, notActivated))

func oneSampling(o operands) string {
	if o.Flag("align_corners") && o.Flag("half_pixel_centers") {
		return "has both align_corners and half_pixel_centers"
	}
	return ""
}

// plainSlice asks for what STRIDED_SLICE takes for granted: entry i of each list is about axis i, and is an index.
func plainSlice(o operands) string {
	if o.Flag("ellipsis_mask") || o.Flag("new_axis_mask") || o.Flag("offset") {
		return "has an ellipsis, a new axis or an end given as an offset, which its kernel passes over"
	}
	for list := 1; list <= 3; list++ {
		if entries, rank := o.In(list).Size(0), o.In(0).Rank(); entries < int64(rank) {
			return fmt.Sprintf("gives ranges for %d of %d axes, but its kernel reads one for each", entries, rank)
		}
	}
	return ""
}

// The inputs of an LSTM. There are four of each of the first three, one for each gate.
const (
	lstmWeights, lstmRecurrentWeights, lstmBiases = 1, 5, 12
	lstmHiddenState, lstmCellState                = 18, 19
	lstmGates, lstmInputs                         = 4, 24
)

// plainLSTM asks for all four gates, and none of the optional parts.
func plainLSTM(o operands) string {
	if !o.In(lstmWeights).Present() {
		return "couples its input and forget gates"
	}
	for _, optional := range []int{9, 10, 11, 16, 17, 20, 21, 22, 23} {
		if o.In(optional).Present() {
			return "has peepholes, a projection or layer normalization"
		}
	}
	switch {
	case len(o.Inputs) != lstmInputs:
		return fmt.Sprintf("has %d inputs, but its kernel takes only the form with %d", len(o.Inputs), lstmInputs)
	case o.Activation() != tflite.FusedTanh:
		return "has another activation than tanh, which its kernel applies all the same"
	case o.In(lstmHiddenState).Kind != graph.State || o.In(lstmCellState).Kind != graph.State:
		return "has a state that is not a variable tensor"
	}
	x := o.In(0).Type
	weights, bias, cell := tF32, tF32, tF32
	if o.quantized() {
		weights, bias, cell = tI8, tI32, tI16
	}
	if x == tI16 {
		bias = tI64
	}
	checks := []check{notHybrid, takesAt(lstmHiddenState, x), takesAt(lstmCellState, cell), rescales, accumulates16}
	for gate := range lstmGates {
		for _, i := range []int{lstmWeights + gate, lstmRecurrentWeights + gate} {
			checks = append(checks, takesAt(i, weights), symmetricAt(i))
		}
		checks = append(checks, takesAt(lstmBiases+gate, bias))
	}
	return firstFault(o, checks)
}
