// Package tflitetest builds small TFLite files for tests.
package tflitetest

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/flat/flattest"
)

// Element types, as the schema numbers them.
const (
	Float32, Float16, Int32, Uint8, Int64, String = 0, 1, 2, 3, 4, 5
	Bool, Int16, Int8, Resource, Int4             = 6, 7, 9, 13, 17
)

// Builtin operators, likewise.
const (
	Add, Concatenation, Conv2D, FullyConnected, Relu, Reshape, Custom = 0, 2, 3, 9, 19, 22, 32
	Mean, Less, TransposeConv, Tile, Shape, Pack, Unpack, AddN        = 40, 58, 67, 69, 77, 83, 88, 106
	If, While, CallOnce, VarHandle, ReadVariable, AssignVariable      = 118, 119, 129, 142, 143, 144
)

// Model is a file's contents.
type Model struct {
	Subgraphs  []Subgraph
	Plan       []int32  // an offline offset for each tensor, if any
	Signatures []string // a name for each of the first subgraphs
}

// Subgraph refers to its tensors by index.
type Subgraph struct {
	Tensors         []Tensor
	Inputs, Outputs []int32
	Operators       []Operator
}

// Tensor is a constant if it has Data, or lies Outside the flatbuffer.
type Tensor struct {
	Shape, Signature []int32
	Type             int8
	Data             []byte
	Outside          [2]int64 // an offset and a size
	Variable         bool
	Scales           []float32 // of its quantization
	ZeroPoint        int64
	Axis             int32 // along which the scales run, if there are several
}

// Operator has builtin options, or a custom name and options.
type Operator struct {
	Code            int32
	Version         int32 // 0 stands for 1
	Inputs, Outputs []int32
	Options         Table
	OptionsType     int8 // in the schema's union; memstat goes by Code, but a real interpreter needs it
	Name            string
	CustomOptions   []byte
}

// Table holds fields by slot.
type Table = flattest.Table

// Floats returns a float32 tensor with no data.
func Floats(shape ...int32) Tensor { return Tensor{Shape: shape} }

// Ints returns a constant list.
func Ints(values ...int32) Tensor {
	return Tensor{Shape: []int32{int32(len(values))}, Type: Int32, Data: words(values)}
}

// Op returns an operator with one output, which is given last.
func Op(code int32, tensors ...int32) Operator {
	last := len(tensors) - 1
	return Operator{Code: code, Inputs: tensors[:last], Outputs: tensors[last:]}
}

// With returns the operator with options.
func (o Operator) With(options Table) Operator {
	o.Options = options
	return o
}

// Graph returns a subgraph whose input is its first tensor, and whose output is its last.
func Graph(tensors []Tensor, operators ...Operator) Subgraph {
	return Subgraph{tensors, []int32{0}, []int32{int32(len(tensors) - 1)}, operators}
}

// File returns the file of a model with no offline plan.
func File(subgraphs ...Subgraph) []byte { return Model{Subgraphs: subgraphs}.Bytes() }

// Bytes returns the file.
func (m Model) Bytes() []byte {
	var codes, subgraphs, metadata []Table
	buffers := []Table{{}}
	for _, s := range m.Subgraphs {
		var tensors, operators []Table
		for _, t := range s.Tensors {
			tensors = append(tensors, t.table(len(buffers)))
			buffer := Table{1: t.Outside[0], 2: t.Outside[1]}
			if t.Data != nil { // LiteRT takes even an empty list for a constant's data
				buffer[0] = t.Data
			}
			buffers = append(buffers, buffer)
		}
		for _, o := range s.Operators {
			operators = append(operators, o.table(len(codes)))
			codes = append(codes, Table{0: int8(min(o.Code, 127)), 1: o.Name, 2: max(o.Version, 1), 3: o.Code})
		}
		subgraphs = append(subgraphs, Table{0: tensors, 1: s.Inputs, 2: s.Outputs, 3: operators})
	}
	if m.Plan != nil {
		metadata = []Table{{0: "OfflineMemoryAllocation", 1: int32(len(buffers))}}
		buffers = append(buffers, Table{0: words(append([]int32{1, 0, int32(len(m.Plan))}, m.Plan...))})
	}
	var signatures []Table
	for i, name := range m.Signatures {
		signatures = append(signatures, Table{2: name, 4: int32(i)})
		if i < len(m.Subgraphs) { // LiteRT needs both lists
			signatures[i][0], signatures[i][1] = namedTensors(m.Subgraphs[i].Inputs), namedTensors(m.Subgraphs[i].Outputs)
		}
	}
	return flattest.File("TFL3", Table{0: int32(3), 1: codes, 2: subgraphs, 4: buffers, 6: metadata, 7: signatures})
}

func namedTensors(indices []int32) []Table {
	named := make([]Table, len(indices))
	for i, index := range indices {
		named[i] = Table{0: "tensor" + strconv.Itoa(int(index)), 1: index}
	}
	return named
}

func (t Tensor) table(buffer int) Table {
	table := Table{0: t.Shape, 1: t.Type, 2: int32(buffer), 5: t.Variable, 7: t.Signature}
	if t.Scales != nil {
		scales := make([]int32, len(t.Scales))
		for i, scale := range t.Scales {
			scales[i] = int32(math.Float32bits(scale))
		}
		table[4] = Table{2: scales, 3: slices.Repeat([]int64{t.ZeroPoint}, len(scales)), 6: t.Axis}
	}
	return table
}

func (o Operator) table(code int) Table {
	table := Table{0: int32(code), 1: o.Inputs, 2: o.Outputs, 3: o.OptionsType, 4: o.Options}
	if o.CustomOptions != nil { // TFLite Micro refuses even empty ones on a builtin operator
		table[5] = o.CustomOptions
	}
	return table
}

func words(values []int32) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values)
	return data
}
