package graph

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/x448/float16"

	"github.com/memstat/memstat/internal/graph/dim"
)

// Tensor is a value's contents at known sizes: packed, little-endian, last axis fastest.
type Tensor struct {
	Type  DType
	Shape []int64
	Data  []byte
}

// NewTensor returns a tensor of zeros.
func NewTensor(t DType, shape ...int64) Tensor {
	x := Tensor{Type: t, Shape: shape}
	x.Data = make([]byte, x.Bytes())
	return x
}

// Stored returns a constant that holds x.
func Stored(name string, x Tensor) *Value {
	weight := &Weight{Bytes: int64(len(x.Data)), Load: func() ([]byte, error) { return x.Data, nil }}
	return &Value{Key: name, Name: name, Kind: Constant, Type: x.Type, Declared: Fixed(x.Shape...), Weight: weight}
}

// Load returns the stored contents of a value that has a Weight.
func (v *Value) Load() (Tensor, error) {
	x := Tensor{Type: v.Type, Shape: make([]int64, len(v.Declared))}
	for i, a := range v.Declared {
		x.Shape[i] = a.Size
	}
	data, err := v.Weight.Load()
	if err != nil {
		return x, fmt.Errorf("constant %q: %w", v.Name, err)
	}
	if size := x.Bytes(); size < 0 || int64(len(data)) < size {
		const refusal = "constant %q holds %d bytes, too few for %v%v; export the model again"
		return x, fmt.Errorf(refusal, v.Name, len(data), x.Type, x.Shape)
	}
	x.Data = data[:x.Bytes()]
	return x, nil
}

// Len returns the number of elements.
func (x Tensor) Len() int {
	n := dim.One
	for _, size := range x.Shape {
		n = n.Times(size)
	}
	return int(n.Peek().Hi)
}

// Bytes returns the size that the shape and type call for.
func (x Tensor) Bytes() int64 { return x.Type.Bytes(dim.Of(int64(x.Len()))).Peek().Hi }

// Numeric reports whether Int, Float and their setters understand t.
func (t DType) Numeric() bool {
	return t.IsInteger() && t.Bits() >= 8 || t == Float32 || t == Float64 || t == Float16 || t == BFloat16
}

// Int returns element i of a numeric tensor, rounded towards zero.
func (x Tensor) Int(i int) int64 {
	switch x.Type {
	case Bool, Uint8:
		return int64(x.Data[i])
	case Int8:
		return int64(int8(x.Data[i]))
	case Uint16:
		return int64(le.Uint16(x.Data[2*i:]))
	case Int16:
		return int64(int16(le.Uint16(x.Data[2*i:])))
	case Uint32:
		return int64(le.Uint32(x.Data[4*i:]))
	case Int32:
		return int64(int32(le.Uint32(x.Data[4*i:])))
	case Int64, Uint64:
		return int64(le.Uint64(x.Data[8*i:]))
	}
	return Truncate(x.Float(i))
}

// Float returns element i of a numeric tensor.
func (x Tensor) Float(i int) float64 {
	switch x.Type {
	case Float32:
		return float64(math.Float32frombits(le.Uint32(x.Data[4*i:])))
	case Float64:
		return math.Float64frombits(le.Uint64(x.Data[8*i:]))
	case Float16:
		return float64(float16.Frombits(le.Uint16(x.Data[2*i:])).Float32())
	case BFloat16:
		return float64(math.Float32frombits(uint32(le.Uint16(x.Data[2*i:])) << 16))
	}
	return float64(x.Int(i))
}

// SetInt sets element i of a numeric tensor.
func (x Tensor) SetInt(i int, n int64) {
	if !x.Type.IsInteger() || x.Type == Bool {
		x.SetFloat(i, float64(n))
		return
	}
	width := int(x.Type.Bits() / 8)
	for b := range width {
		x.Data[i*width+b] = byte(n >> (8 * b))
	}
}

// SetFloat sets element i of a numeric tensor.
func (x Tensor) SetFloat(i int, f float64) {
	switch x.Type {
	case Float32:
		le.PutUint32(x.Data[4*i:], math.Float32bits(float32(f)))
	case Float64:
		le.PutUint64(x.Data[8*i:], math.Float64bits(f))
	case Float16:
		le.PutUint16(x.Data[2*i:], float16.Fromfloat32(float32(f)).Bits())
	case BFloat16:
		bits := math.Float32bits(float32(f))
		le.PutUint16(x.Data[2*i:], uint16((bits+0x7fff+bits>>16&1)>>16)) // to nearest, ties to even
	case Bool:
		x.Data[i] = 0
		if f != 0 {
			x.Data[i] = 1
		}
	default:
		x.SetInt(i, Truncate(f))
	}
}

// Truncate rounds towards zero and stops at ±dim.Inf, where Go leaves the result to the processor.
func Truncate(f float64) int64 {
	switch {
	case f >= dim.Inf || math.IsNaN(f):
		return dim.Inf
	case f <= -dim.Inf:
		return -dim.Inf
	}
	return int64(f)
}

var le = binary.LittleEndian
