// Package ptetest builds small ExecuTorch programs for tests.
package ptetest

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/flat/flattest"
)

// Table holds fields by slot.
type Table = flattest.Table

// Program is a file's contents.
type Program struct {
	Methods []Method
	// Segment is the constants' data. With it the file has the extended header.
	Segment      []byte
	SegmentAlign int
}

// Method refers to its values by index.
type Method struct {
	Name            string // "forward" if empty
	Values          []Value
	Inputs, Outputs []int32
	Instructions    []Instruction
	Memories        []int64 // their sizes, from id 1 on
	OnDevice        []int32 // the ids of those that are not on the CPU
}

// Value is a member of the schema's union of values.
type Value struct {
	Kind  int8
	Table Table
}

// The slots of a tensor.
const (
	TypeSlot       = 0
	sizesSlot      = 2
	orderSlot      = 3
	dataSlot       = 5
	allocationSlot = 6
	dynamismSlot   = 8
	extraSlot      = 9
)

// Unplanned returns a float32 vector of the given size in bytes, with no place in any memory.
func Unplanned(bytes int32) Value {
	return Value{5, Table{TypeSlot: int8(6), sizesSlot: []int32{bytes / 4}, orderSlot: []byte{0}}}
}

// At returns such a vector at an offset in memory 1.
func At(offset int64, bytes int32) Value { return In(1, offset, bytes) }

// In returns such a vector at an offset in any memory.
func In(memory int32, offset int64, bytes int32) Value {
	return Unplanned(bytes).With(allocationSlot, allocation(memory, offset))
}

// Slots returns vectors of 64 bytes in memory 1, each at the given multiple of that.
func Slots(places ...int64) []Value {
	var values []Value
	for _, place := range places {
		values = append(values, At(64*place, 64))
	}
	return values
}

func allocation(memory int32, offset int64) Table {
	return Table{0: memory, 1: int32(offset), 2: int32(offset >> 32)}
}

// Weight returns a constant vector.
func Weight(bytes int32) Value { return Unplanned(bytes).With(dataSlot, int32(1)) }

// With sets a field of the value.
func (v Value) With(slot int, field any) Value {
	v.Table[slot] = field
	return v
}

// Named gives a tensor a name.
func (v Value) Named(name string) Value { return v.With(extraSlot, Table{1: name}) }

// Shaped gives a tensor other sizes.
func (v Value) Shaped(sizes ...int32) Value { return v.With(sizesSlot, sizes) }

// External makes a tensor a weight of a .ptd file.
func (v Value) External(name string) Value { return v.With(extraSlot, Table{1: name, 2: int8(1)}) }

// Dynamic makes a tensor's sizes an upper bound.
func (v Value) Dynamic() Value { return v.With(dynamismSlot, int8(1)) }

// Int returns a scalar.
func Int(n int64) Value { return Value{2, Table{0: n}} }

// Ints returns a list of the scalars with the given indices.
func Ints(items ...int64) Value { return Value{7, Table{0: items}} }

// Tensors returns a list of the tensors with the given indices.
func Tensors(items ...int32) Value { return Value{10, Table{0: items}} }

// Optionals is like Tensors, but -1 stands for none.
func Optionals(items ...int32) Value { return Value{11, Table{0: items}} }

// Instruction is a member of the schema's union of instructions. Name is its operator or its backend.
type Instruction struct {
	Kind  int8
	Name  string
	Table Table
	Data  []byte // of a delegate
}

const kernelCall, delegateCall = 1, 2

// Call calls an operator, such as aten::copy_, with exactly these arguments.
func Call(operator string, args ...int32) Instruction {
	return Instruction{Kind: kernelCall, Name: operator, Table: Table{1: args}}
}

// Op calls the out variant of an operator, whose result is given last.
func Op(operator string, args ...int32) Instruction {
	return Call(operator+".out", append(args, args[len(args)-1])...)
}

// Delegate calls a backend.
func Delegate(backend string, args ...int32) Instruction {
	return Instruction{Kind: delegateCall, Name: backend, Table: Table{1: args}}
}

// WithScratch gives a delegate scratch in memory 1.
func (in Instruction) WithScratch(offset, size int64) Instruction {
	in.Table[2] = []Table{{0: allocation(1, offset), 1: size}}
	return in
}

// Move points a value at another.
func Move(from, to int32) Instruction { return Instruction{Kind: 3, Table: Table{0: from, 1: to}} }

// JumpUnless goes to an instruction if a value is false.
func JumpUnless(condition, destination int32) Instruction {
	return Instruction{Kind: 4, Table: Table{0: condition, 1: destination}}
}

// Forward returns a method with one memory, whose input is its first value and whose output is its last.
func Forward(size int64, values []Value, instructions ...Instruction) Method {
	return Method{
		Values:       values,
		Inputs:       []int32{0},
		Outputs:      []int32{int32(len(values) - 1)},
		Instructions: instructions,
		Memories:     []int64{size},
	}
}

// File returns the file of a program with no segments.
func File(methods ...Method) []byte { return Program{Methods: methods}.Bytes() }

// Bytes returns the file.
func (p Program) Bytes() []byte {
	var methods, inline []Table
	for _, m := range p.Methods {
		methods = append(methods, m.table(&inline))
	}
	root := Table{1: methods, 3: inline, 4: []Table{{1: int64(len(p.Segment))}}, 5: Table{1: []int64{0, 0}}}
	program := flattest.File("ET12", root)
	if p.Segment == nil {
		return program
	}

	// The header goes in after the identifier, which moves the root.
	const headerBytes = 32
	le := binary.LittleEndian
	size := len(program) + headerBytes
	base := (size + p.SegmentAlign - 1) / p.SegmentAlign * p.SegmentAlign
	header := le.AppendUint32([]byte("eh00"), headerBytes)
	for _, field := range []int{size, base, len(p.Segment)} {
		header = le.AppendUint64(header, uint64(field))
	}
	le.PutUint32(program, le.Uint32(program)+headerBytes)
	return slices.Concat(program[:8], header, program[8:], make([]byte, base-size), p.Segment)
}

// table adds the data of the method's delegates to the program's.
func (m Method) table(inline *[]Table) Table {
	var values, instructions, operators, delegates, devices []Table
	for _, v := range m.Values {
		values = append(values, Table{0: v.Kind, 1: v.Table})
	}
	for _, in := range m.Instructions {
		switch in.Kind {
		case kernelCall:
			name, overload, _ := strings.Cut(in.Name, ".")
			in.Table[0] = int32(len(operators))
			operators = append(operators, Table{0: name, 1: overload})
		case delegateCall:
			in.Table[0] = int32(len(delegates))
			delegates = append(delegates, Table{0: in.Name, 1: Table{1: int32(len(*inline))}})
			*inline = append(*inline, Table{0: in.Data})
		}
		instructions = append(instructions, Table{0: in.Kind, 1: in.Table})
	}
	for _, id := range m.OnDevice {
		devices = append(devices, Table{0: id, 1: int8(1)})
	}
	if m.Name == "" {
		m.Name = "forward"
	}
	return Table{
		0: m.Name,
		2: values,
		3: m.Inputs,
		4: m.Outputs,
		5: []Table{{2: instructions}},
		6: operators,
		7: delegates,
		8: append([]int64{0}, m.Memories...),
		9: devices,
	}
}
