package tflm

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A check returns what a kernel refuses in a node, as the rest of a sentence about the node, or else nothing.
// Kernels refuse in Prepare, or only in the first Invoke. A check also names what they would compute wrongly.
type check func(operands) string

// Short names for the table.
const (
	tF32, tBool      = graph.Float32, graph.Bool
	tI4, tI8, tU8    = graph.Int4, graph.Int8, graph.Uint8
	tI16, tI32, tI64 = graph.Int16, graph.Int32, graph.Int64
)

// referenceChecks holds the limits of the reference kernels. Each row is for the operators that it names.
var referenceChecks = byOperator([]checkRow{
	{"CEIL COS EXP FLOOR FLOOR_DIV FLOOR_MOD L2_POOL_2D LOG NEG ROUND SIN SQRT SQUARE", takes(tF32)},
	{`ADD_N ARG_MAX ARG_MIN BATCH_TO_SPACE_ND CUMSUM DEPTH_TO_SPACE ELU EMBEDDING_LOOKUP GATHER GATHER_ND HARD_SWISH
		L2_NORMALIZATION LOG_SOFTMAX MIRROR_PAD REDUCE_MAX REDUCE_MIN RESIZE_BILINEAR SPACE_TO_BATCH_ND
		SPACE_TO_DEPTH SVDF`, takes(tF32, tI8)},
	{`ABS AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D EXPAND_DIMS FULLY_CONNECTED LEAKY_RELU LOGISTIC
		MAX_POOL_2D MEAN PRELU RELU RELU6 RESIZE_NEAREST_NEIGHBOR RSQRT SOFTMAX SUM TANH TRANSPOSE TRANSPOSE_CONV
		UNIDIRECTIONAL_SEQUENCE_LSTM`, takes(tF32, tI8, tI16)},
	{"ADD DYNAMIC_UPDATE_SLICE MUL PAD PADV2 SPLIT SPLIT_V SQUARED_DIFFERENCE SUB UNPACK",
		takes(tF32, tI8, tI16, tI32)},
	{"GREATER MAXIMUM MINIMUM PACK", takes(tF32, tI8, tI16, tI32, tI64)},
	{"GREATER_EQUAL LESS LESS_EQUAL ZEROS_LIKE", takes(tF32, tI8, tI32, tI64)},
	{"EQUAL NOT_EQUAL", takes(tF32, tI8, tI32, tI64, tBool)},
	{"DIV FILL", takes(tF32, tI8, tI32)},
	{"SLICE STRIDED_SLICE", takes(tF32, tI8, tI16, tI32, tBool)},
	{"CONCATENATION", takes(tF32, tI8, tI16, tI32, tI64, tBool)},
	{"REVERSE_V2", takes(tF32, tI8, tU8, tI16, tI32, tI64, tBool)},
	{"LOGICAL_NOT REDUCE_ALL", takes(tBool)},
	{"BROADCAST_ARGS", takes(tI32, tI64)},
	{"DEQUANTIZE", takes(tI8, tU8, tI16)},
	{"CIRCULAR_BUFFER", takes(tI8)},
	{"CAST", takes(tF32, tI8, tI16, tI32, graph.Uint32, tBool)},
	{"CAST", gives(tF32, tI8, tI16, tI32, graph.Uint32, tBool)},
	{"ARG_MAX ARG_MIN SHAPE", gives(tI32)},
	{"SELECT_V2", takesAt(1, tF32, tI8, tI16)},
	{"TFLite_Detection_PostProcess", takes(tF32)},
	{"TFLite_Detection_PostProcess", takesAt(1, tF32)},
	{`ARG_MAX ARG_MIN CUMSUM EMBEDDING_LOOKUP GATHER GATHER_ND MEAN REDUCE_ALL REDUCE_MAX REDUCE_MIN REVERSE_V2
		SUM`, takesAt(1, tI32)},
	{"QUANTIZE", convertible},

	{"CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED TRANSPOSE_CONV UNIDIRECTIONAL_SEQUENCE_LSTM SVDF", notHybrid},
	{"BATCH_MATMUL DIV MUL SQUARED_DIFFERENCE", oneInputType},
	{"BATCH_MATMUL CONV_2D FULLY_CONNECTED TRANSPOSE_CONV", keepsType},
	{"CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV", hasScales},

	{"BROADCAST_TO EXPAND_DIMS FILL PAD PADV2 TRANSPOSE", storedAt(1)},
	{"SPLIT SPLIT_V", storedAt(2)},
	{"RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", storedAt(3)},
	{"STRIDED_SLICE", storedAt(1, 2, 3)},

	{"BATCH_TO_SPACE_ND L2_NORMALIZATION SPACE_TO_BATCH_ND STRIDED_SLICE", rankUpTo(4)},
	{"BATCH_MATMUL BROADCAST_TO PAD PADV2 SLICE TRANSPOSE", rankUpTo(5)},
	{"CONCATENATION", rankUpTo(6)},
	{"CONCATENATION", plainConcatenation},
	{"UNIDIRECTIONAL_SEQUENCE_LSTM", plainLSTM},

	{`ABS CAST CEIL COS DEQUANTIZE ELU EXP EXPAND_DIMS FLOOR HARD_SWISH LEAKY_RELU LOG LOGISTIC LOG_SOFTMAX NEG QUANTIZE
		RELU RELU6 RESHAPE ROUND RSQRT SIN SOFTMAX SQRT SQUARE SQUEEZE TANH TRANSPOSE`, holdsInput},
	{"ADD DIV MAXIMUM MINIMUM MUL SQUARED_DIFFERENCE SUB", holdsEachInput},
	{"CONCATENATION PACK", holdsAllInputs},
	{"PAD PADV2", holdsPaddedInput},
	{"TFLite_Detection_PostProcess", holdsDetections},
})

type checkRow struct {
	operators string
	check     check
}

func byOperator(rows []checkRow) map[tflite.Op][]check {
	checks := map[tflite.Op][]check{}
	for _, row := range rows {
		for name := range strings.FieldsSeq(row.operators) {
			checks[tflite.Op(name)] = append(checks[tflite.Op(name)], row.check)
		}
	}
	return checks
}

// rejection says why the interpreter would not run a model, and is empty if it would or if the model has yet to be
// converted. It goes by the shapes in the file, as the interpreter does.
func (b build) rejection(m *graph.Model) string {
	if m.Format != graph.TFLite {
		return ""
	}
	why := b.firstFault(m)
	if why == "" {
		return ""
	}
	return "TFLite Micro cannot run this model: " + why + ". For a phone or a computer, use --target litert."
}

// firstFault looks at every subgraph, since the interpreter prepares even one that is never called.
func (b build) firstFault(m *graph.Model) string {
	if m.EntrySubgraph != 0 {
		return fmt.Sprintf("it runs only subgraph 0, and this entry is subgraph %d", m.EntrySubgraph)
	}
	var first string
	others := 0
	for n := range operators(m, m.Graph) {
		switch fault := b.fault(n); {
		case fault == "":
		case first == "":
			subgraph, index, _ := n.Position()
			first = fmt.Sprintf("%v, operator %d of subgraph %d, %s", n, index, subgraph, fault)
		default:
			others++
		}
	}
	if others > 0 {
		return fmt.Sprintf("%s (and %d more would fail)", first, others)
	}
	if first != "" {
		return first
	}
	for _, v := range m.Graph.Others {
		if !hasElementSize(v.Type) {
			return fmt.Sprintf("tensor %q is of type %v, which it does not have", v.Name, v.Type)
		}
	}
	return ""
}

// hasElementSize follows TfLiteTypeSizeOf.
func hasElementSize(t graph.DType) bool {
	isFloat8 := t == graph.Float8E4M3FN || t == graph.Float8E5M2
	return t == graph.Resource || t == graph.Int4 || t.Bits() >= 8 && !isFloat8
}

// fault returns what is wrong with one node.
func (b build) fault(n *graph.Node) string {
	if _, known := b.kernel(tflite.Op(n.Type)); !known {
		if tflite.Op(n.Type).Code() < 0 {
			return "is a custom operator, for which the firmware would have to bring a kernel"
		}
		return "has no kernel"
	}
	o := b.operands(n)
	for _, c := range slices.Concat([]check{wellFormed}, referenceChecks[o.Operator()], b.library.checks[o.Operator()]) {
		if fault := c(o); fault != "" {
			return fault
		}
	}
	return ""
}

// wellFormed holds what the interpreter asks of every node.
func wellFormed(o operands) string {
	switch {
	case o.Flag(tflite.StrayOptionsAttr):
		return "is a builtin operator with custom options"
	case o.Flag(tflite.IntermediatesAttr):
		return "has an intermediate tensor that is not empty"
	}
	for _, v := range slices.Concat(o.Inputs, o.Outputs) {
		switch {
		case v == nil:
		case v.Weight != nil && v.Weight.External:
			return fmt.Sprintf("reads %q, whose data lies outside the flatbuffer; the interpreter "+
				"does not look there, and computes garbage with no error", v.Name)
		case dim.Less(dim.Of(math.MaxInt32), microBytes(v)):
			return fmt.Sprintf("uses %q, whose size does not fit the interpreter's 32-bit integers", v.Name)
		}
	}
	return ""
}

func takes(types ...graph.DType) check { return takesAt(0, types...) }

func takesAt(input int, types ...graph.DType) check {
	return func(o operands) string { return typeFault("reads", o.In(input), types) }
}

func gives(types ...graph.DType) check {
	return func(o operands) string { return typeFault("writes", o.Out(0), types) }
}

func typeFault(verb string, v tflite.Tensor, types []graph.DType) string {
	if slices.Contains(types, v.Type) {
		return ""
	}
	var names []string
	for _, t := range types {
		names = append(names, t.String())
	}
	return fmt.Sprintf("%s %v, but its kernel takes only %s there", verb, v.Type, strings.Join(names, ", "))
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

// weightTypes holds the types of weights that go with each type of activations.
var weightTypes = map[graph.DType][]graph.DType{tF32: {tF32}, tI8: {tI8, tI4}, tI16: {tI8}}

func notHybrid(o operands) string {
	x, weights := o.In(0), o.Input(1)
	if weights != nil && !slices.Contains(weightTypes[x.Type], weights.Type) {
		return fmt.Sprintf("has %v input with %v weights, and there are no hybrid kernels", x.Type, weights.Type)
	}
	return ""
}

func oneInputType(o operands) string {
	if a, b := o.In(0).Type, o.In(1).Type; a != b {
		return fmt.Sprintf("mixes %v with %v", a, b)
	}
	return ""
}

func keepsType(o operands) string { return gives(o.In(0).Type)(o) }

func hasScales(o operands) string {
	if o.quantized() && o.In(1).Scales == 0 {
		return "has a filter of integers with no scale"
	}
	return ""
}

// storedAt asks for inputs to be in the file. The interpreter folds nothing, so a computed constant will not do.
func storedAt(inputs ...int) check {
	return func(o operands) string {
		for _, i := range inputs {
			if v := o.In(i); v.Weight == nil {
				return fmt.Sprintf("needs %q to be a stored constant", v.Name)
			}
		}
		return ""
	}
}

func rankUpTo(most int) check {
	return func(o operands) string {
		if rank := max(o.In(0).Rank(), o.Out(0).Rank()); rank > most {
			return fmt.Sprintf("has %d dimensions, but its kernel takes up to %d", rank, most)
		}
		return ""
	}
}

func plainConcatenation(o operands) string {
	const mostInputs = 10
	switch {
	case len(o.Inputs) > mostInputs:
		return fmt.Sprintf("has %d inputs, but its kernel takes up to %d", len(o.Inputs), mostInputs)
	case o.Flag("fused_activation"):
		return "has a fused activation"
	case o.In(0).Type == tI8 && slices.ContainsFunc(o.Inputs, func(v *graph.Value) bool {
		return !tflite.TensorOf(v).QuantizedLike(o.Out(0))
	}):
		return "joins tensors whose scales or zero points differ"
	}
	return ""
}

// plainLSTM asks for all four gates, and none of the optional parts.
func plainLSTM(o operands) string {
	const inputGate = 1
	if o.Input(inputGate) == nil {
		return "couples its input and forget gates"
	}
	for _, optional := range []int{9, 10, 11, 16, 17, 20, 21, 22, 23} {
		if o.Input(optional) != nil {
			return "has peepholes, a projection or layer normalisation"
		}
	}
	return ""
}

// The interpreter infers no shapes. Where a stored shape contradicts the operator, the
// kernel either refuses the node or writes past its output.

func contradicted(o operands, needed dim.Expr) string {
	stored := o.Out(0).Dims()
	if dim.MayEqual(stored.Elements(), needed) {
		return ""
	}
	return fmt.Sprintf("makes %v elements, but the interpreter uses the stored shape %v", needed, stored)
}

func holdsInput(o operands) string {
	// RESHAPE works out a size of -1, and takes the shape [0] for the scalar that old converters meant by it.
	if o.Type == "RESHAPE" && slices.ContainsFunc(o.Out(0).Declared, func(a graph.Axis) bool { return a.Size <= 0 }) {
		return ""
	}
	return contradicted(o, o.In(0).Elements())
}

func holdsEachInput(o operands) string {
	stored := o.Out(0).Elements()
	if stored == dim.Zero {
		return ""
	}
	return contradicted(o, dim.Max(stored, dim.Max(o.In(0).Elements(), o.In(1).Elements())))
}

func holdsAllInputs(o operands) string {
	all := dim.Zero
	for i := range o.Inputs {
		all = all.Add(o.In(i).Elements())
	}
	return contradicted(o, all)
}

func holdsDetections(o operands) string {
	const corners = 4
	needed := o.count("max_detections").Times(corners)
	return contradicted(o, dim.Max(needed, o.Out(0).Elements()))
}

func holdsPaddedInput(o operands) string {
	shape := o.In(0).Dims()
	data, err := o.In(1).Weight.Load() // an earlier check has asked for it to be stored
	pads := make([][2]int32, len(shape))
	if err == nil {
		_, err = binary.Decode(data, binary.LittleEndian, pads)
	}
	if err != nil || o.In(1).Type != tI32 {
		return "does not have two int32 paddings for each axis"
	}
	needed := dim.One
	for axis, size := range shape {
		needed = needed.Mul(size.Plus(int64(pads[axis][0]) + int64(pads[axis][1])))
	}
	return contradicted(o, needed)
}

// lostBatches warns of a SPACE_TO_BATCH_ND whose stored output is too small. The kernel keeps within it, so the
// model runs, but on a part of its data. That happens where a free batch was stored as 1.
func lostBatches(m *graph.Model, entry *graph.Graph) []string {
	for n := range operators(m, entry) {
		o := tflite.View(n)
		if n.Type == "SPACE_TO_BATCH_ND" && dim.Less(o.Out(0).Elements(), o.In(0).Elements()) {
			const format = "The stored shape of %q is smaller than its input, so the model will give wrong results. " +
				"Export the model with a fixed batch size."
			return []string{fmt.Sprintf(format, o.Out(0).Name)}
		}
	}
	return nil
}
