package ptetest

import (
	"encoding/binary"
	"slices"

	"github.com/memstat/memstat/internal/flat/flattest"
)

// XNN builds the graph of an XNNPACK delegate, in float32. Its methods return the ids of values.
type XNN struct {
	Values, Nodes []Table

	weights   []Table
	arguments int32
}

// The kinds of node that have methods here, and two that need none.
const (
	XNNAdd            = 1
	xnnFullyConnected = 2
	XNNSigmoid        = 4
	xnnConvolution    = 7
)

// XNNTypeSlot is that of a value's element type.
const XNNTypeSlot = 0

func (x *XNN) value(sizes []int32, fields Table) int32 {
	id := int32(len(x.Values))
	fields[XNNTypeSlot], fields[2], fields[6] = int32(1), sizes, id
	x.Values = append(x.Values, Table{0: int8(1), 1: fields})
	return id
}

func (x *XNN) argument(flag int32, sizes []int32) int32 {
	x.arguments++
	return x.value(sizes, Table{4: x.arguments - 1, 5: flag})
}

// Input adds the call's next argument, as an input.
func (x *XNN) Input(sizes ...int32) int32 { return x.argument(1, sizes) }

// Output adds the call's next argument, as an output.
func (x *XNN) Output(sizes ...int32) int32 { return x.argument(2, sizes) }

// Inner adds a tensor that only the delegate sees.
func (x *XNN) Inner(sizes ...int32) int32 { return x.value(sizes, Table{}) }

// Weight adds a constant, which a .ptd file holds under its key.
func (x *XNN) Weight(key string, sizes ...int32) int32 {
	bytes := int64(4)
	for _, size := range sizes {
		bytes *= int64(size)
	}
	x.weights = append(x.weights, Table{1: bytes, 2: key})
	return x.value(sizes, Table{3: int32(len(x.weights))})
}

// Node adds one whose table starts with its operands, and then its result.
func (x *XNN) Node(kind int8, values ...int32) {
	fields := Table{}
	for slot, id := range values {
		fields[slot] = id
	}
	x.Nodes = append(x.Nodes, Table{0: kind, 1: fields})
}

const noBias = int32(-1)

// Dense adds a fully connected layer with no bias.
func (x *XNN) Dense(input, weights, output int32) {
	x.Node(xnnFullyConnected, input, weights, noBias, output)
}

// Convolve adds a convolution with no bias, and a stride of 1.
func (x *XNN) Convolve(input, filter, output int32) {
	const one = int32(1)
	fields := Table{6: one, 7: one, 8: one, 9: one, 12: one, 15: input, 16: filter, 17: noBias, 18: output}
	x.Nodes = append(x.Nodes, Table{0: int8(xnnConvolution), 1: fields})
}

// Bytes returns the delegate's data.
func (x *XNN) Bytes() []byte {
	const headerBytes = 32
	graph := flattest.File("XN01", Table{1: x.Nodes, 2: x.Values, 8: append([]Table{{}}, x.weights...)})
	header := make([]byte, headerBytes)
	copy(header[4:], "XH00")
	for i, field := range []int{headerBytes, len(graph), headerBytes + len(graph)} {
		binary.LittleEndian.PutUint32(header[10+4*i:], uint32(field))
	}
	return slices.Concat(header, graph)
}

// XNNPACK calls that backend with the given data.
func XNNPACK(data []byte, args ...int32) Instruction {
	in := Delegate("XnnpackBackend", args...)
	in.Data = data
	return in
}

// Sigmoid returns the data of a delegate with one node, for vectors of 64 bytes.
func Sigmoid() []byte {
	var x XNN
	x.Node(XNNSigmoid, x.Input(16), x.Output(16))
	return x.Bytes()
}
