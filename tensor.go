package memstat

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/npy"
)

// Tensor is an input or an output of [Compiled.Run].
type Tensor struct {
	DType string // as in reports: "float32", "int64", "bool"
	Shape []int64
	Data  []byte // little-endian, with the last axis fastest
}

func exported(x graph.Tensor) Tensor { return Tensor{x.Type.String(), x.Shape, x.Data} }

// DecodeNPY returns the array in the bytes of a NumPy .npy file, which it may share.
func DecodeNPY(file []byte) (Tensor, error) {
	x, err := npy.Decode(file)
	return exported(x), err
}

// WriteNPY writes t as numpy.save does.
func (t Tensor) WriteNPY(w io.Writer) error {
	x, err := t.internal()
	if err != nil {
		return err
	}
	return npy.Encode(w, x)
}

func (t Tensor) internal() (graph.Tensor, error) {
	dtype, known := graph.ParseDType(t.DType)
	x := graph.Tensor{Type: dtype, Shape: t.Shape, Data: t.Data}
	negative := slices.ContainsFunc(t.Shape, func(n int64) bool { return n < 0 })
	if known && !negative && x.Bytes() == int64(len(t.Data)) {
		return x, nil
	}
	return graph.Tensor{}, fmt.Errorf("%d bytes are not a tensor of type %q and shape %v", len(t.Data), t.DType, t.Shape)
}

// SizesOf returns the options that compile the model for these inputs: the size of each named
// dimension, and the whole shape of each input that has a free size with no name.
func (m *Model) SizesOf(inputs map[string]Tensor) (dims map[string]int64, shapes []Shape, err error) {
	dims = map[string]int64{}
	setBy := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if m.graph == nil {
			break
		}
		v, err := inputNamed(m.graph.Graph, name)
		if err != nil {
			return nil, nil, err
		}
		sizes, nameless := inputs[name].Shape, v.Declared == nil
		if !nameless && len(sizes) != len(v.Declared) {
			return nil, nil, fmt.Errorf("input %q has %d dimensions, but was given the shape %v", name, len(v.Declared), sizes)
		}
		for i, axis := range v.Declared {
			if before, set := dims[axis.Name]; set && before != sizes[i] {
				return nil, nil, fmt.Errorf("dimension %q is %d in input %q, but %d in %q", axis.Name, before, setBy[axis.Name], sizes[i], name)
			} else if axis.Name != "" {
				dims[axis.Name], setBy[axis.Name] = sizes[i], name
			}
			nameless = nameless || axis.Name == "" && (axis.Size < 0 || axis.Free)
		}
		if nameless {
			shapes = append(shapes, Shape{Tensor: v.Name, Sizes: sizes})
		}
	}
	return dims, shapes, nil
}

func inputNamed(g *graph.Graph, name string) (*graph.Value, error) {
	var names []string
	for _, v := range g.Inputs {
		if names = append(names, v.Name); v.Name == name {
			return v, nil
		}
	}
	return nil, fmt.Errorf("the model has no input %q; it has %q", name, names)
}

// checkInputs makes sure that the inputs are the model's, at these sizes.
func (s *sized) checkInputs(inputs map[string]Tensor) (map[string]graph.Tensor, error) {
	checked := map[string]graph.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		v, err := inputNamed(s.program.Graph, name)
		if err != nil {
			return nil, err
		}
		x, err := inputs[name].internal()
		switch shape := s.binding.Sizes(v.Shape); {
		case err != nil:
			return nil, fmt.Errorf("input %q: %w", name, err)
		case x.Type != v.Type:
			return nil, fmt.Errorf("input %q takes %v, not %v; convert it with astype(%[2]q)", name, v.Type, x.Type)
		case !slices.Equal(x.Shape, shape):
			return nil, fmt.Errorf("input %q takes the shape %v, not %v; change the input, or the sizes that the model is given", name, shape, x.Shape)
		}
		checked[name] = x
	}
	return checked, nil
}
