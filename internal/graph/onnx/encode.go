package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	built "github.com/memstat/memstat/graph"
	"github.com/memstat/memstat/internal/graph"
)

// The versions that a graph built in code is written with.
const (
	encodedIRVersion = 10
	newestOpset      = 24
)

// A message is encoded fields, one after another.
type message []byte

func (m message) bytes(num protowire.Number, data []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, num, protowire.BytesType), data)
}

func (m message) texts(num protowire.Number, texts ...string) message {
	for _, text := range texts {
		m = m.bytes(num, []byte(text))
	}
	return m
}

func (m message) ints(num protowire.Number, numbers ...int64) message {
	for _, n := range numbers {
		m = protowire.AppendVarint(protowire.AppendTag(m, num, protowire.VarintType), uint64(n))
	}
	return m
}

func (m message) floats(num protowire.Number, numbers ...float32) message {
	for _, f := range numbers {
		m = protowire.AppendFixed32(protowire.AppendTag(m, num, protowire.Fixed32Type), math.Float32bits(f))
	}
	return m
}

// Encode returns the ONNX file of a graph that was built in code, so that [Read] alone decides what is valid.
// It refuses only what a file cannot say, and an attribute that no rule would look at.
func Encode(g *built.Graph) ([]byte, error) {
	opset := int64(cmp.Or(g.Opset, newestOpset))
	body := message{}.texts(graphName, g.Name)
	for _, t := range g.Inputs {
		info, err := encodeInput(t)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", t.Name, err)
		}
		body = body.bytes(graphInput, info)
	}
	for _, t := range g.Constants {
		tensor, err := encodeConstant(t)
		if err != nil {
			return nil, fmt.Errorf("constant %q: %w", t.Name, err)
		}
		body = body.bytes(graphInitializer, tensor)
	}
	for i, n := range g.Nodes {
		node, err := encodeNode(n, opset)
		if err != nil {
			return nil, fmt.Errorf("node %d (%s): %w", i, n.Op, err)
		}
		body = body.bytes(graphNode, node)
	}
	for _, name := range g.Outputs {
		body = body.bytes(graphOutput, message{}.texts(infoName, name))
	}
	imported := message{}.ints(opsetVersion, opset)
	return message{}.ints(modelIRVersion, encodedIRVersion).bytes(modelGraph, body).bytes(modelOpset, imported), nil
}

func typeNumber(name string) (int64, error) {
	if t, ok := graph.ParseDType(name); ok && elementType(uint64(t)) == t {
		return int64(t), nil
	}
	return 0, fmt.Errorf("there is no element type %q; write one such as float32, int64 or bool", name)
}

// asInt returns the value of an int or an int64.
func asInt(value any) (int64, bool) {
	if n, ok := value.(int); ok {
		return int64(n), true
	}
	n, ok := value.(int64)
	return n, ok
}

func encodeInput(t built.Tensor) (message, error) {
	element, err := typeNumber(t.DType)
	if err != nil {
		return nil, err
	}
	var shape message
	for _, axis := range t.Shape {
		if size, ok := asInt(axis); ok {
			shape = shape.bytes(shapeDim, message{}.ints(dimValue, size))
		} else if name, ok := axis.(string); ok {
			shape = shape.bytes(shapeDim, message{}.texts(dimParam, name))
		} else {
			return nil, fmt.Errorf("a size cannot be a %T; give an int, or the name of a dimension", axis)
		}
	}
	tensor := message{}.ints(typeElement, element).bytes(typeShape, shape)
	return message{}.texts(infoName, t.Name).bytes(infoType, message{}.bytes(typeTensor, tensor)), nil
}

func encodeConstant(t built.Tensor) (message, error) {
	element, err := typeNumber(t.DType)
	if err != nil {
		return nil, err
	}
	m := message{}.texts(tensorName, t.Name).ints(tensorType, element)
	for _, axis := range t.Shape {
		size, ok := asInt(axis)
		if !ok {
			return nil, fmt.Errorf("a size cannot be a %T; give an int", axis)
		}
		m = m.ints(tensorDims, size)
	}
	return m.ints(tensorInt64s, t.Ints...).floats(tensorFloats, t.Floats...), nil
}

func encodeNode(n built.Node, opset int64) (message, error) {
	dot := strings.LastIndexByte(n.Op, '.')
	m := message{}.texts(nodeDomain, n.Op[:max(dot, 0)]).texts(nodeOpType, n.Op[dot+1:])
	m = m.texts(nodeInput, n.Inputs...).texts(nodeOutput, n.Outputs...)
	for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
		if why := strayAttribute(n.Op, name, opset); why != "" {
			return nil, errors.New(why)
		}
		field, value := encodeAttribute(n.Attrs[name])
		if field == 0 {
			return nil, fmt.Errorf("attribute %q cannot be a %T; give an int, float64 or string, or a slice of them",
				name, n.Attrs[name])
		}
		m = m.bytes(nodeAttribute, value.ints(attrType, typeOfField(field)).texts(attrName, name))
	}
	return m, nil
}

// typeOfField returns the AttributeType whose value a field holds.
func typeOfField(field protowire.Number) int64 {
	for number, holder := range fieldOfType {
		if holder == field {
			return int64(number)
		}
	}
	return 0
}

// encodeAttribute returns the field that holds a value, and the value in it. The field is 0 for an unknown type.
func encodeAttribute(value any) (field protowire.Number, m message) {
	if n, ok := asInt(value); ok {
		return attrInt, m.ints(attrInt, n)
	}
	switch v := value.(type) {
	case float64:
		return attrFloat, m.floats(attrFloat, float32(v))
	case string:
		return attrString, m.texts(attrString, v)
	case []int64:
		return attrInts, m.ints(attrInts, v...)
	case []int:
		for _, n := range v {
			m = m.ints(attrInts, int64(n))
		}
		return attrInts, m
	case []float64:
		for _, f := range v {
			m = m.floats(attrFloats, float32(f))
		}
		return attrFloats, m
	case []string:
		return attrStrings, m.texts(attrStrings, v...)
	}
	return 0, nil
}
