package onnx

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// ReadTensor reads a file that holds one TensorProto, as ONNX's test data does.
func ReadTensor(data []byte) (*graph.Value, error) {
	r := reader{files: map[string]bool{}}
	v := r.tensor(data)
	return v, r.err
}

// initializer defines a weight, dense or sparse, and counts its stored bytes.
func (r *reader) initializer(f field, s *scope) *graph.Value {
	var v *graph.Value
	var stored int64
	if f.num == graphSparseInitializer {
		v, stored = r.sparse(f.data)
		if r.source != nil {
			r.source.sparse[v.Weight] = true
		}
	} else {
		v = r.tensor(f.data)
		stored = v.Weight.Bytes
	}
	r.store(stored, v.Name)
	delete(s.unread, s.names[v.Name]) // of two with one name, runtimes use the last
	delete(s.names, v.Name)
	s.unread[v] = true
	return r.define(s, v.Name, v)
}

// store counts the bytes of a weight.
func (r *reader) store(size int64, name string) {
	r.stored += size
	if r.stored < 0 {
		r.failf("the size of the weights up to %q overflows 64 bits; export the model again", name)
	}
}

// tensor translates a TensorProto without touching its elements.
func (r *reader) tensor(message []byte) *graph.Value {
	v := &graph.Value{Kind: graph.Constant}
	var number uint64
	var text int64
	external := false
	dims := make([]int64, 0, 8)
	for f := range r.fields(message) {
		switch f.num {
		case tensorDims:
			dims = r.appendInts(dims, f)
		case tensorType:
			number = f.scalar
		case tensorName:
			v.Name = string(f.data)
		case tensorStrings:
			text += int64(len(f.data))
		case tensorWhere:
			external = f.scalar == 1
		case tensorExternal:
			if r.text(f.data, entryKey) == "location" {
				location := r.text(f.data, entryValue)
				r.files[filepath.Join(filepath.Dir(r.path), location)] = true
				if r.source != nil {
					r.source.locations[location] = true
				}
			}
		}
	}
	v.Key = v.Name
	v.Type = elementType(number)
	if v.Type == graph.Undefined {
		r.failf("constant %q has element type %d, which this memstat does not know", v.Name, number)
	}
	size := r.setDims(v, dims)
	t, path := v.Type, r.path // copies, so that the weight does not keep the reader alive
	v.Weight = &graph.Weight{
		Bytes: max(size, text),
		Load:  func() ([]byte, error) { return load(message, t, size, path) },
	}
	v.Weight.External = external
	if r.source != nil {
		r.source.tensors[v.Weight] = message
	}
	return v
}

// setDims gives a constant its shape, and returns its size. Strings count as nothing.
func (r *reader) setDims(v *graph.Value, dims []int64) int64 {
	r.checkRank(len(dims))
	v.Declared = graph.Fixed(dims...)
	elements := dim.One
	for _, n := range dims {
		elements = elements.Times(n)
		if n < 0 {
			r.failf("constant %q has a negative size; export the model again", v.Name)
		}
	}
	if v.Type.Bits() < 0 || r.err != nil {
		return 0
	}
	size := v.Type.Bytes(elements)
	if !size.Bounded() {
		r.failf("the size of constant %q overflows 64 bits; export the model again", v.Name)
	}
	return size.Peek().Hi
}

// load returns the packed elements of a TensorProto, from wherever it keeps them.
func load(message []byte, t graph.DType, size int64, modelPath string) ([]byte, error) {
	var d decoder
	var raw []byte
	var reals [][]byte
	var ints []int64
	external := false
	entries := map[string]string{}
	for f := range d.fields(message) {
		switch f.num {
		case tensorRaw:
			raw = f.data
		case tensorFloats, tensorDoubles:
			reals = append(reals, f.data)
		case tensorInt32s, tensorInt64s, tensorUint64s:
			ints = d.appendInts(ints, f)
		case tensorWhere:
			external = f.scalar == 1
		case tensorExternal:
			entries[d.text(f.data, entryKey)] = d.text(f.data, entryValue)
		}
	}
	switch {
	case d.err != nil:
		return nil, d.err
	case external:
		return loadExternal(modelPath, entries["location"], entries["offset"], size)
	case len(raw) > 0:
		return raw, nil
	case len(reals) == 1:
		return reals[0], nil
	case len(reals) > 1:
		return bytes.Join(reals, nil), nil
	}
	return packInts(ints, t), nil
}

// packInts lays out the entries of an integer field. Each holds the bits of one
// element or, where several elements fill a byte, of one byte.
func packInts(ints []int64, t graph.DType) []byte {
	width := int(max(t.Bits(), 1))
	if 8%width == 0 {
		width = 8
	}
	data := make([]byte, (len(ints)*width+7)/8)
	step := 8
	if width%8 != 0 {
		step = 1
	}
	for i, n := range ints {
		for bit := 0; bit < width; bit += step {
			at := i*width + bit
			data[at/8] |= byte(n>>bit&(1<<step-1)) << (at % 8)
		}
	}
	return data
}

// maxDense limits what a sparse tensor is expanded to when it is loaded.
const maxDense = 1 << 31

// sparse translates a SparseTensorProto into the dense constant that a runtime
// makes of it. It also returns the bytes that the file stores.
func (r *reader) sparse(message []byte) (*graph.Value, int64) {
	var dims []int64
	for f := range r.fields(message) {
		if f.num == sparseDims {
			dims = r.appendInts(dims, f)
		}
	}
	values := r.tensor(r.merged(message, sparseValues))
	indices := r.tensor(r.merged(message, sparseIndices))
	v := &graph.Value{Key: values.Name, Name: values.Name, Kind: graph.Constant, Type: values.Type}
	v.Weight = &graph.Weight{
		Bytes: r.setDims(v, dims),
		Load:  func() ([]byte, error) { return densify(values, indices, dims) },
	}
	return v, dim.Of(values.Weight.Bytes).Plus(indices.Weight.Bytes).Peek().Hi
}

func densify(values, indices *graph.Value, dims []int64) ([]byte, error) {
	x, err := values.Load()
	if err != nil {
		return nil, err
	}
	at, err := indices.Load()
	if err != nil {
		return nil, err
	}
	dense := graph.Tensor{Type: x.Type, Shape: dims}
	if !x.Type.Numeric() || at.Type != graph.Int64 || dense.Bytes() > maxDense {
		return nil, fmt.Errorf("cannot expand a sparse %v%v; export the model with dense weights", x.Type, dims)
	}
	if len(at.Shape) == 1 { // positions in the flattened tensor, not coordinates
		dims = []int64{int64(dense.Len())}
	}
	if at.Len() != x.Len()*len(dims) {
		return nil, errors.New("its sparse indices and values differ in number; export the model again")
	}
	data := make([]byte, dense.Bytes())
	width := int(x.Type.Bits() / 8)
	for i := range x.Len() {
		var position int64
		for axis, size := range dims {
			index := at.Int(i*len(dims) + axis)
			if index < 0 || index >= size {
				return nil, fmt.Errorf("its sparse index %d is out of range; export the model again", index)
			}
			position = position*size + index
		}
		copy(data[int(position)*width:], x.Data[i*width:][:width])
	}
	return data, nil
}

// constant moves the contents of a Constant node to its output.
func (r *reader) constant(n *graph.Node) {
	var stored *graph.Value
	if len(n.Attrs) == 1 {
		for _, a := range n.Attrs {
			stored = constantOf(a)
		}
	}
	if stored == nil || len(n.Outputs) != 1 || n.Outputs[0] == nil {
		r.failf("%v must have one value and one output; export the model again", n)
		return
	}
	v := n.Outputs[0]
	v.Type = stored.Type
	v.Declared = stored.Declared
	v.Weight = stored.Weight
	n.Attrs = nil
	r.constants = dim.Of(r.constants).Plus(v.Weight.Bytes).Peek().Hi
}

// constantOf returns an attribute as a tensor.
func constantOf(a any) *graph.Value {
	var x graph.Tensor
	switch a := a.(type) {
	case *graph.Value:
		return a
	case int64:
		x = graph.NewTensor(graph.Int64)
		x.SetInt(0, a)
	case float64:
		x = graph.NewTensor(graph.Float32)
		x.SetFloat(0, a)
	case []int64:
		x = graph.Tensor{Type: graph.Int64, Shape: []int64{int64(len(a))}, Data: packInts(a, graph.Int64)}
	case []float64:
		x = graph.NewTensor(graph.Float32, int64(len(a)))
		for i, f := range a {
			x.SetFloat(i, f)
		}
	case string:
		x = graph.Tensor{Type: graph.String}
	case []string:
		x = graph.Tensor{Type: graph.String, Shape: []int64{int64(len(a))}}
	}
	return graph.Stored("", x)
}
