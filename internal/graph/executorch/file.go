// Package executorch reads ExecuTorch programs (.pte files), finds the lifetimes
// that their stored plans imply, and writes copies with other plans.
package executorch

import (
	"cmp"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
)

// File is what a .pte file says of its methods. Nothing changes it once it is read.
type File struct {
	Methods []*Method
	// Entries are the methods that were asked for: one, or all.
	Entries []*Method
	// DelegateBytes is the size of the data that the file holds for delegates: their programs and weights.
	DelegateBytes int64
	// ConstantBytes is the size of the segment with the weights of its kernels, which is loaded as one block.
	ConstantBytes int64

	// Patched says that the file has records which only a [Copy] adds. Not every copy needs them.
	Patched bool
	// Signed says that it is a copy which was checked against its original: see [Copy.Sign].
	Signed bool

	layout
	// owners counts, by position, the references to the parts that a new plan changes.
	owners map[int64]int
}

// ProgramBytes returns the size of the flatbuffer, with any weights that lie within it.
func (f *File) ProgramBytes() int64 { return f.programSize }

// A Method is one entry point, with values and planned memory of its own. Its lists refer to Values by index.
type Method struct {
	Name            string
	Values          []Value
	Inputs, Outputs []int
	Instructions    []Instruction // of all chains, which run one after another
	Chains          []Chain
	Delegates       []Delegate
	Memories        []*Memory // in the order of their ids, which count from 1

	Lifetimes
}

// A Value is an argument of instructions.
type Value struct {
	Kind   ValueKind
	Tensor *Tensor // of a TensorValue
	Items  []int   // the values in an IntList or a list of tensors, without the absent ones
	Int    int64   // of an IntValue, unless an instruction computes it
	Length int     // of such a list, with the absent ones
}

// A Tensor is a value of that kind, or a delegate's scratch.
type Tensor struct {
	Index int    // among the method's values, or -1 for scratch
	Name  string // only weights and state can have one
	Type  graph.DType
	Sizes []int64 // the upper bound, if it is Dynamic
	Bytes int64

	Dynamic   bool
	Unbounded bool
	Data      int64 // the index of its stored contents, or 0
	External  bool  // its contents are in a .ptd file, under its name

	Memory int // the id of the memory that it is planned in, or 0
	Offset int64

	allocation allocation
}

// Constant reports whether the tensor is a weight, which is used where it is stored.
func (t *Tensor) Constant() bool { return t.Memory == 0 && (t.Data > 0 || t.External) }

// Label returns the tensor's name, or else its index.
func (t *Tensor) Label() string { return cmp.Or(t.Name, strconv.Itoa(t.Index)) }

func (t *Tensor) end() int64 { return t.Offset + t.Bytes }

// An Instruction is one step.
type Instruction struct {
	Kind InstructionKind
	// Name is a kernel's operator, such as aten::add, or a delegate's backend.
	Name     string
	Overload string
	// Args are a call's arguments, a move's source and target, a jump's condition, or the value to free.
	Args        []int
	Scratch     []*Tensor // of a delegate
	Delegate    *Delegate // that it calls
	Destination int       // the step that a jump goes to
}

// Type returns what the instruction does, as the file spells it.
func (in *Instruction) Type() string {
	switch {
	case in.Kind == MoveCall:
		return "MoveCall"
	case in.Kind == JumpFalseCall:
		return "JumpFalseCall"
	case in.Kind == FreeCall:
		return "FreeCall"
	case in.Overload != "":
		return in.Name + "." + in.Overload
	}
	return in.Name
}

// A Chain is a run of instructions.
type Chain struct {
	Length int

	instructions references
	stackTraces  references // one for each instruction, or none
}

// A Delegate is a part of the model that a backend runs in its own way.
type Delegate struct {
	Backend string
	Specs   int // the number of its compile specs
	// SegmentBytes is the size of its data, unless that lies within the program.
	SegmentBytes int64
	XNNPACK      *XNNGraph // if that is the backend
}

// A Memory is a buffer that the application provides for a method's planned tensors.
type Memory struct {
	ID    int
	Size  int64
	OnCPU bool

	sizeAt int64 // the position of Size in the file
}

// allocation says where in the file a tensor's place is stored.
type allocation struct {
	reference int64 // the field that refers to the table
	table     int64
	low, high int64 // the halves of the offset; 0 for one that is absent
}

// references is a vector of tables.
type references struct {
	start  int64
	tables []int64
}
