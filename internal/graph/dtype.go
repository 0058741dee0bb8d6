package graph

import "github.com/memstat/memstat/internal/graph/dim"

// DType is an element type. Up to Float6E3M2 the numbers are ONNX's, as in Cast's "to" attribute.
type DType uint8

// The element types.
const (
	Undefined DType = iota
	Float32
	Uint8
	Int8
	Uint16
	Int16
	Int32
	Int64
	String
	Bool
	Float16
	Float64
	Uint32
	Uint64
	Complex64
	Complex128
	BFloat16
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Uint4
	Int4
	Float4E2M1
	Float8E8M0
	Uint2
	Int2
	Float6E2M3
	Float6E3M2

	Uint1
	Uint3
	Uint6
	NF4
	Resource // a handle to state; it takes no memory of its own
	Sequence // a list, optional or variant, whose size the graph does not give
	Map      // an entry of a map

	numDTypes
)

type class uint8

const (
	other class = iota
	integer
	float
)

var dtypes = [numDTypes]struct {
	name  string
	bits  int64
	class class
}{
	Undefined:      {"undefined", -1, other},
	Float32:        {"float32", 32, float},
	Uint8:          {"uint8", 8, integer},
	Int8:           {"int8", 8, integer},
	Uint16:         {"uint16", 16, integer},
	Int16:          {"int16", 16, integer},
	Int32:          {"int32", 32, integer},
	Int64:          {"int64", 64, integer},
	String:         {"string", -1, other},
	Bool:           {"bool", 8, integer},
	Float16:        {"float16", 16, float},
	Float64:        {"float64", 64, float},
	Uint32:         {"uint32", 32, integer},
	Uint64:         {"uint64", 64, integer},
	Complex64:      {"complex64", 64, other},
	Complex128:     {"complex128", 128, other},
	BFloat16:       {"bfloat16", 16, float},
	Float8E4M3FN:   {"float8e4m3fn", 8, float},
	Float8E4M3FNUZ: {"float8e4m3fnuz", 8, float},
	Float8E5M2:     {"float8e5m2", 8, float},
	Float8E5M2FNUZ: {"float8e5m2fnuz", 8, float},
	Uint4:          {"uint4", 4, integer},
	Int4:           {"int4", 4, integer},
	Float4E2M1:     {"float4e2m1", 4, float},
	Float8E8M0:     {"float8e8m0", 8, float},
	Uint2:          {"uint2", 2, integer},
	Int2:           {"int2", 2, integer},
	Float6E2M3:     {"float6e2m3", 6, float},
	Float6E3M2:     {"float6e3m2", 6, float},
	Uint1:          {"uint1", 1, integer},
	Uint3:          {"uint3", 3, integer},
	Uint6:          {"uint6", 6, integer},
	NF4:            {"nf4", 4, float},
	Resource:       {"resource", 0, other},
	Sequence:       {"sequence", -1, other},
	Map:            {"map", -1, other},
}

// DTypeOf returns the type with the given number, or Undefined.
func DTypeOf(number int64) DType {
	if number < 0 || number >= int64(numDTypes) {
		return Undefined
	}
	return DType(number)
}

// ParseDType returns the type of tensor elements that has this name.
func ParseDType(name string) (DType, bool) {
	for t := Float32; t < Resource; t++ {
		if t.String() == name {
			return t, true
		}
	}
	return Undefined, false
}

func (t DType) String() string { return dtypes[t].name }

// Bits returns the width of one element, or -1 if elements have no fixed width.
func (t DType) Bits() int64 { return dtypes[t].bits }

// IsInteger reports whether t holds whole numbers. Bool does.
func (t DType) IsInteger() bool { return dtypes[t].class == integer }

// IsFloat reports whether t is a real floating-point type.
func (t DType) IsFloat() bool { return dtypes[t].class == float }

// What an element of no fixed width is taken to need, as a C++ runtime on a 64-bit machine holds it.
const (
	StringBytes   = 64 // a std::string of 32 bytes, and as much text
	MapEntryBytes = 80 // the heap block of a std::map's node, with a short string as its key
)

// Estimated reports whether Bytes can only estimate the size of t's elements.
func (t DType) Estimated() bool { return t == String || t == Map }

// Bytes returns the size of so many packed elements.
func (t DType) Bytes(elements dim.Expr) dim.Expr {
	switch {
	case t == String:
		return elements.Times(StringBytes)
	case t == Map:
		return elements.Times(MapEntryBytes)
	case t.Bits()%8 == 0:
		return elements.Times(t.Bits() / 8)
	}
	return elements.Times(t.Bits()).CeilDiv(dim.Of(8))
}
