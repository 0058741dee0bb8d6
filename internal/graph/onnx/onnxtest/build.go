// Package onnxtest writes small ONNX files in a few lines, and loads ONNX's own per-operator cases.
//
//	data := onnxtest.Model(17,
//		onnxtest.Input("x", graph.Float32, "batch", 6),
//		onnxtest.Ints("shape", -1, 3),
//		onnxtest.Node("Reshape", "x shape", "y", "allowzero", 0),
//		onnxtest.Output("y"))
//
// Everything is encoded at once, and messages grow by concatenation. The field numbers
// are taken from onnx.proto afresh, so that they check the reader's.
package onnxtest

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
)

// A Part is some encoded fields of a message.
type Part []byte

// Message returns a field that holds other fields, or text.
func Message[T ~[]byte | string](num protowire.Number, parts ...T) Part {
	var body []byte
	for _, p := range parts {
		body = append(body, p...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, num, protowire.BytesType), body)
}

// Numbers returns an integer field, once for each number.
func Numbers(num protowire.Number, numbers ...int64) (p Part) {
	for _, n := range numbers {
		p = protowire.AppendVarint(protowire.AppendTag(p, num, protowire.VarintType), uint64(n))
	}
	return p
}

func reals(num protowire.Number, numbers ...float64) (p Part) {
	for _, f := range numbers {
		p = protowire.AppendFixed32(protowire.AppendTag(p, num, protowire.Fixed32Type), math.Float32bits(float32(f)))
	}
	return p
}

// names returns a string field for each word. The word _ stands for an absent name.
func names(num protowire.Number, words string) (p Part) {
	for word := range strings.FieldsSeq(words) {
		if word == "_" {
			word = ""
		}
		p = append(p, Message(num, word)...)
	}
	return p
}

// Model returns a file whose graph has the given parts. Append a [Function] to add it.
func Model(opset int64, parts ...Part) []byte {
	header := slices.Concat(Numbers(1, 10), Message(2, "memstat"))
	return slices.Concat(header, Message(7, Part(Graph(parts...))), Message(8, Numbers(2, opset)))
}

// Subgraph is the value of an attribute such as a loop's body.
type Subgraph []byte

// Graph joins the parts of a graph.
func Graph(parts ...Part) Subgraph {
	return Subgraph(append(Message(2, "main"), slices.Concat(parts...)...))
}

// Ref is the value of an attribute that refers to one of the function's.
type Ref string

// Function returns a local function, named as in [Node]. Its body holds nodes only.
// Defaults are pairs of attribute name and value.
func Function(name, inputs, outputs string, body []Part, defaults ...any) []byte {
	domain, name, overload := splitName(name)
	fields := []Part{Message(1, name), Message(10, domain), Message(13, overload)}
	fields = append(fields, names(4, inputs), names(5, outputs), attributes(11, defaults))
	for _, node := range body {
		message, _ := protowire.ConsumeBytes(node[1:])
		fields = append(fields, Message(7, message))
	}
	return Message(25, fields...)
}

func splitName(full string) (domain, name, overload string) {
	full, overload, _ = strings.Cut(full, ":")
	dot := strings.LastIndexByte(full, '.')
	return full[:max(dot, 0)], full[dot+1:], overload
}

// Node returns a node of the operator [DOMAIN.]NAME[:OVERLOAD]. Its inputs and outputs are
// separated by spaces, with _ for one that is absent. Attributes are pairs of name and value: an int,
// float64 or string, a []int64, []float64 or []string, a graph.Tensor, a Subgraph or a Ref.
func Node(op, inputs, outputs string, attrs ...any) Part {
	domain, name, overload := splitName(op)
	fields := []Part{names(1, inputs), names(2, outputs), Message(4, name), attributes(5, attrs)}
	if domain != "" {
		fields = append(fields, Message(7, domain), Message(8, overload))
	}
	return Message(1, fields...)
}

func attributes(num protowire.Number, pairs []any) (p Part) {
	for pair := range slices.Chunk(pairs, 2) {
		kind, value := attribute(pair[1])
		p = append(p, Message(num, Message(1, pair[0].(string)), value, Numbers(20, kind))...)
	}
	return p
}

func attribute(value any) (kind int64, p Part) {
	switch v := value.(type) {
	case float64:
		return 1, reals(2, v)
	case int:
		return 2, Numbers(3, int64(v))
	case graph.DType:
		return 2, Numbers(3, int64(v))
	case string:
		return 3, Message(4, v)
	case graph.Tensor:
		return 4, Message(5, tensor("", v))
	case Subgraph:
		return 5, Message(6, v)
	case []float64:
		return 6, reals(7, v...)
	case []int64:
		return 7, Numbers(8, v...)
	case []string:
		return 8, names(9, strings.Join(v, " "))
	case Ref:
		return 0, Message(21, string(v))
	}
	panic(fmt.Sprintf("onnxtest: an attribute cannot be a %T", value))
}

// Input declares an input. Each dimension is an int or a name.
func Input(name string, t graph.DType, dims ...any) Part { return Message(11, info(name, t, dims)) }

// ShapelessInput declares an input by its type alone, as the inputs of bodies often are.
func ShapelessInput(name string, t graph.DType) Part {
	return Message(11, Message(1, name), Message(2, Message(1, Numbers(1, int64(t)))))
}

// SequenceInput declares an input that is a sequence of tensors.
func SequenceInput(name string, t graph.DType, dims ...any) Part {
	return Message(11, Message(1, name), Message(2, Message(4, Message(1, tensorType(t, dims)))))
}

// MapInput declares an input that is a map from keys of one type to values of another.
func MapInput(name string, key, value graph.DType) Part {
	entries := Message(5, Numbers(1, int64(key)), Message(2, tensorType(value, nil)))
	return Message(11, Message(1, name), Message(2, entries))
}

// Info declares the type and shape of a node's output.
func Info(name string, t graph.DType, dims ...any) Part { return Message(13, info(name, t, dims)) }

// TypedOutput declares an output with its type and shape.
func TypedOutput(name string, t graph.DType, dims ...any) Part {
	return Message(12, info(name, t, dims))
}

// Output declares outputs, separated by spaces, by name alone.
func Output(words string) (p Part) {
	for name := range strings.FieldsSeq(words) {
		p = append(p, Message(12, Message(1, name))...)
	}
	return p
}

func info(name string, t graph.DType, dims []any) Part {
	return append(Message(1, name), Message(2, tensorType(t, dims))...)
}

func tensorType(t graph.DType, dims []any) Part {
	var axes []Part
	for _, d := range dims {
		if size, ok := d.(int); ok {
			axes = append(axes, Message(1, Numbers(1, int64(size))))
		} else {
			axes = append(axes, Message(1, Message(2, d.(string))))
		}
	}
	return Message(1, Numbers(1, int64(t)), Message(2, axes...))
}

func tensor(name string, x graph.Tensor) Part {
	p := slices.Concat(Numbers(1, x.Shape...), Numbers(2, int64(x.Type)), Message(8, name))
	if x.Data != nil {
		p = append(p, Message(9, x.Data)...)
	}
	return p
}

// Weight returns an initializer, with any further fields of a TensorProto.
func Weight(name string, x graph.Tensor, more ...Part) Part {
	return Message(5, tensor(name, x), slices.Concat(more...))
}

// Zeros returns an initializer of zeros.
func Zeros(name string, t graph.DType, shape ...int64) Part {
	return Weight(name, graph.NewTensor(t, shape...))
}

// Ints returns an initializer that is a list of int64.
func Ints(name string, values ...int64) Part {
	return Weight(name, graph.Tensor{Type: graph.Int64, Shape: []int64{int64(len(values))}}, Numbers(7, values...))
}

// Int returns an initializer that is an int64 scalar.
func Int(name string, value int64) Part {
	return Weight(name, graph.Tensor{Type: graph.Int64}, Numbers(7, value))
}

// Floats returns an initializer that is a list of float32.
func Floats(name string, values ...float64) Part {
	return Weight(name, graph.Tensor{Type: graph.Float32, Shape: []int64{int64(len(values))}}, reals(4, values...))
}

// Float returns an initializer that is a float32 scalar.
func Float(name string, value float64) Part {
	return Weight(name, graph.Tensor{Type: graph.Float32}, reals(4, value))
}

// External returns an initializer whose elements are in another file.
func External(name, file string, offset int, t graph.DType, shape ...int64) Part {
	entry := func(key, value string) Part { return Message(13, Message(1, key), Message(2, value)) }
	place := slices.Concat(entry("location", file), entry("offset", fmt.Sprint(offset)))
	return Weight(name, graph.Tensor{Type: t, Shape: shape}, place, Numbers(14, 1))
}
