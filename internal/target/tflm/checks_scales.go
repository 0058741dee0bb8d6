package tflm

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// The checks of quantization. A real number is scale × (integer − zero point).

// scaleOf returns a tensor's first scale as the interpreter sees it: 0, unless it has a zero point too.
func scaleOf(t tflite.Tensor) float64 {
	if t.ZeroPoints == 0 {
		return 0
	}
	return float64(t.Scale)
}

func isNarrowInteger(t tflite.Tensor) bool { return t.Type == tI8 || t.Type == tU8 || t.Type == tI16 }

// oneScale asks for an operand of small integers to have a single scale, since a kernel reads only the first.
func oneScale(t tflite.Tensor) string {
	switch {
	case !isNarrowInteger(t):
	case !(scaleOf(t) > 0):
		return fmt.Sprintf("computes with %q, whose integers have no scale", t.Name)
	case t.Scales > 1:
		return fmt.Sprintf("takes the first scale of %q for all its channels, and so computes wrong results", t.Name)
	}
	return ""
}

func givesOneScale(o operands) string {
	if y := o.Out(0); scaleOf(y) == 0 || y.Scales != 1 {
		return "does not have one scale for its output"
	}
	return ""
}

// rescalesIfScaled is for ABS, which also takes an int16 that is a plain integer.
func rescalesIfScaled(o operands) string {
	if o.In(0).Type == tI16 && scaleOf(o.In(0)) == 0 {
		return ""
	}
	return rescales(o)
}

// symmetricAt is for weights, whose zero point no kernel reads.
func symmetricAt(input int) check {
	return func(o operands) string {
		if o.In(input).ZeroPoint != 0 {
			return "has weights whose zero point is not 0"
		}
		return ""
	}
}

// rescales is for a kernel that computes with the scales of all its operands.
func rescales(o operands) string {
	for t := range o.Tensors() {
		if fault := oneScale(t); fault != "" {
			return fault
		}
	}
	return ""
}

// symmetric16 is for a kernel that takes the zero point of each int16 to be 0.
func symmetric16(o operands) string {
	for t := range o.Tensors() {
		if t.Type == tI16 && t.ZeroPoint != 0 {
			return fmt.Sprintf("uses %q, an int16 whose zero point is not 0", t.Name)
		}
	}
	return ""
}

// plain32 is for a kernel that takes an int32 for a plain integer.
func plain32(o operands) string {
	for t := range o.Tensors() {
		if t.Type == tI32 && scaleOf(t) != 0 {
			return fmt.Sprintf("uses %q, an int32 with a scale", t.Name)
		}
	}
	return ""
}

// keepsScale is for a kernel that does not rescale its result.
func keepsScale(o operands) string {
	const tolerance = 1e-6 // of the pooling kernels
	x, y := o.In(0), o.Out(0)
	alike := x.QuantizedLike(y)
	if !o.Is(tflite.ReduceMax, tflite.ReduceMin) {
		alike = x.ZeroPoint == y.ZeroPoint && math.Abs(scaleOf(x)-scaleOf(y)) <= tolerance
	}
	if o.quantized() && !alike {
		return "has another scale or zero point for its output than for its input, but its kernel does not rescale"
	}
	return ""
}

// writesAs is for a kernel that makes outputs of one type with a scale and zero point of its own.
func writesAs(t graph.DType, scale float32, zeroPoint int64) check {
	return func(o operands) string {
		y := o.Out(0)
		tolerance := float32(0)
		if t == tI16 {
			tolerance = scale / 1000
		}
		if y.Type != t || y.ZeroPoint == zeroPoint && scale-tolerance <= y.Scale && y.Scale <= scale+tolerance {
			return ""
		}
		const format = "has an output with scale %v and zero point %d, but its kernel makes 1/%v and %d"
		return fmt.Sprintf(format, y.Scale, y.ZeroPoint, 1/scale, zeroPoint)
	}
}

// saturates is for LOGISTIC and TANH.
var saturates = all(rescales, symmetric16, writesAs(tI16, 1./32768, 0), ifType(tI16, func(o operands) string {
	// The kernel's multiplier is the input's scale in units of a third of 2^-12, and must fit an int16.
	return unlessBelow(scaleOf(o.In(0))*3*4096, math.MaxInt16+1)
}))

// unlessBelow refuses a ratio of scales that a kernel's fixed-point multiplier cannot hold.
func unlessBelow(ratio, limit float64) string {
	if ratio < limit {
		return ""
	}
	return "has scales whose ratio is out of its kernel's range"
}

// sums is for a kernel that shifts its inputs left to add them, and can only scale the sum down.
func sums(o operands) string {
	if fault := rescales(o); fault != "" || !o.quantized() {
		return fault
	}
	headroom := float64(1 << 20)
	if o.In(0).Type == tI16 {
		headroom = 1 << 15
	}
	return unlessBelow(2*max(scaleOf(o.In(0)), scaleOf(o.In(1)))/scaleOf(o.Out(0)), headroom)
}

// comparesScaled is for the comparisons, which multiply each int8 by its scale as a fraction.
var comparesScaled = ifType(tI8, all(rescales, func(o operands) string {
	return unlessBelow(max(scaleOf(o.In(0)), scaleOf(o.In(1))), 1)
}))

var hardSwishScales = ifType(tI8, func(o operands) string {
	return unlessBelow(scaleOf(o.In(0))/scaleOf(o.Out(0)), 128)
})

// accumulates16 is for a kernel that sums products of int16 in 64 bits, and can scale that sum up by less than 2^7.
var accumulates16 = ifType(tI16, func(o operands) string {
	if scaleOf(o.Out(0)) == 0 { // another check says so
		return ""
	}
	return unlessBelow(scaleOf(o.In(0))*scaleOf(o.In(1))/scaleOf(o.Out(0)), 1<<7)
})

// quotientScales is for DIV, which shifts a quotient right by 23 bits or more, less its multiplier's exponent.
// Outside this range, that shift is below 0 or above 31 for all data.
var quotientScales = ifType(tI8, func(o operands) string {
	multiplier := scaleOf(o.In(0)) / scaleOf(o.In(1)) / scaleOf(o.Out(0))
	return cmp.Or(unlessBelow(multiplier, 1<<23), unlessBelow(1/multiplier, 1<<9))
})

// exponentScale is for the softmaxes, which scale differences of inputs up to a number with 26 bits of fraction.
func exponentScale(o operands) string {
	if graph.Attr(o.Node.Node, "beta", 1.0)*scaleOf(o.In(0))*(1<<26) <= 1 {
		return "has an input scale or a beta that is too small for its kernel"
	}
	return ""
}

var logSoftmaxScales = ifType(tI8, all(exponentScale, writesAs(tI8, 16./256, 127)))

// unpadded is for a quantized SPACE_TO_BATCH_ND, whose kernel never sets the value that it pads with.
func unpadded(o operands) string {
	paddings, known := o.In(2).Ints()
	if !known || slices.ContainsFunc(paddings, func(n int64) bool { return n != 0 }) {
		return "pads int8 with a byte that its kernel leaves unset, and so computes wrong results; " +
			"if it stands for a dilated convolution, " + exportFixed
	}
	return ""
}

func softmaxScales(o operands) string {
	switch o.In(0).Type {
	case tI16:
		return all(keepsType, rescales, symmetric16, writesAs(tI16, 1./32768, 0))(o)
	case tI8:
		return all(gives(tI8, tI16), rescales, exponentScale, writesAs(tI8, 1./256, -128), writesAs(tI16, 1./65536, -32768))(o)
	}
	return keepsType(o)
}

// filterScales is for a layer whose filter has one scale, or one for each index of an axis.
func filterScales(axis int) check {
	return func(o operands) string {
		filter := o.In(1)
		switch {
		case !o.quantized():
			return ""
		case scaleOf(filter) == 0 && filter.Scales <= 1:
			return "has a filter of integers with no scale"
		case filter.Scales > 1 && (filter.ScaleAxis != axis || int64(filter.Scales) != filter.Size(axis)):
			return "has a filter whose scales are not one for each output channel"
		}
		return cmp.Or(symmetricAt(1)(o), oneScale(o.In(0)), oneScale(o.Out(0)))
	}
}

// denseScales follows CalculateOpDataFullyConnected.
func denseScales(o operands) string {
	const tolerance = 0.02 // of a step of the output
	filter, bias := o.In(1), o.In(2)
	switch {
	case !o.quantized():
	case filter.Scales > 1 && filter.Type == tI4:
		return "has weights of four bits with a scale for each channel"
	case filter.Scales <= 1 && bias.Present() &&
		math.Abs(scaleOf(o.In(0))*scaleOf(filter)-scaleOf(bias)) > tolerance*scaleOf(o.Out(0)):
		return "has a bias whose scale is not the input's times the weights'"
	}
	return ""
}

// embeddingScales is for EMBEDDING_LOOKUP, which may turn a table of int8 into floats.
func embeddingScales(o operands) string {
	if o.In(0).Type != tI8 || o.Out(0).Type != tF32 {
		return keepsType(o)
	}
	return cmp.Or(symmetricAt(0)(o), oneScale(o.In(0)))
}

// padValue is for PADV2, whose third input is the padding's value.
func padValue(o operands) string {
	value := o.In(2)
	if !value.Present() {
		return ""
	}
	if value.Type == tI8 && !value.QuantizedLike(o.Out(0)) {
		return "pads with a value whose scale or zero point is not the output's"
	}
	return typeFault("pads with", value, o.In(0).Type)
}

func plainConcatenation(o operands) string {
	const mostInputs = 10
	if len(o.Inputs) > mostInputs {
		return fmt.Sprintf("has %d inputs, but its kernel takes up to %d", len(o.Inputs), mostInputs)
	}
	for i := range o.Inputs {
		if o.quantized() && !o.In(i).QuantizedLike(o.Out(0)) {
			return "joins tensors whose scales or zero points differ"
		}
	}
	return ""
}

// The inputs of an SVDF.
const svdfFeatures, svdfTimes, svdfBias, svdfState = 1, 2, 3, 4

// svdfOperands follows PrepareSvdf.
func svdfOperands(o operands) string {
	const tolerance = 1e-5
	times, bias, state := o.In(svdfTimes), o.In(svdfBias), o.In(svdfState)
	switch {
	case state.Kind != graph.State:
		return "has a state that is not a variable tensor"
	case !o.quantized() && bias.Present() && bias.Type != tF32:
		return typeFault("has a bias of", bias, tF32)
	case !o.quantized():
		return all(notHybrid, takesAt(svdfTimes, tF32), takesAt(svdfState, tF32))(o)
	case bias.Present() && math.Abs(scaleOf(bias)-scaleOf(state)*scaleOf(times)) >= tolerance:
		return "has a bias whose scale is not the state's times the weights'"
	}
	return all(takesAt(svdfFeatures, tI8), takesAt(svdfTimes, tI8, tI16), takesAt(svdfState, times.Type),
		takesAt(svdfBias, tI32), rescales)(o)
}
