package memstat

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/npy"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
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

// CompileFor is [Model.CompileContext] for a run. The sizes that the options leave open come from these inputs.
func (m *Model) CompileFor(ctx context.Context, o Options, inputs map[string]Tensor) (*Compiled, error) {
	o.Managers = true
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	dims, shapes, err := sizesOf(q.model, inputs)
	if err != nil {
		return nil, err
	}
	q.spec = sizes.Spec{}.At(dims).With(q.spec).With(sizes.Spec{Shapes: shapes})
	c, err := q.compile(ctx)
	if err != nil {
		return nil, err
	}
	used := c.now.Header().Dims
	for _, name := range slices.Sorted(maps.Keys(dims)) {
		if used[name] != dims[name] {
			return nil, fmt.Errorf("dimension %q is %d in the inputs, but is given as %d; leave that out", name, dims[name], used[name])
		}
	}
	return c, nil
}

// sizesOf returns the dimensions that inputs give a model, and a whole shape for each input that has a free size with no name.
func sizesOf(m *load.Model, inputs map[string]Tensor) (dims map[string]int64, shapes []sizes.Shape, err error) {
	dims = map[string]int64{}
	setBy := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if m.Graph == nil {
			break
		}
		v, err := inputNamed(m.Graph.Graph, name)
		if err != nil {
			return nil, nil, err
		}
		given, nameless := inputs[name].Shape, v.Declared == nil
		if !nameless && len(given) != len(v.Declared) {
			return nil, nil, fmt.Errorf("input %q has %d dimensions, but was given the shape %v", name, len(v.Declared), given)
		}
		for i, axis := range v.Declared {
			if before, set := dims[axis.Name]; set && before != given[i] {
				return nil, nil, fmt.Errorf("dimension %q is %d in input %q, but %d in %q", axis.Name, before, setBy[axis.Name], given[i], name)
			} else if axis.Name != "" {
				dims[axis.Name], setBy[axis.Name] = given[i], name
			}
			nameless = nameless || axis.Name == "" && (axis.Size < 0 || axis.Free)
		}
		if nameless {
			shapes = append(shapes, sizes.ShapeOf(v.Name, given))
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
func checkInputs(s *report.Scenario, inputs map[string]Tensor) (map[string]graph.Tensor, error) {
	checked := map[string]graph.Tensor{}
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		v, err := inputNamed(s.Program.Graph, name)
		if err != nil {
			return nil, err
		}
		x, err := inputs[name].internal()
		switch shape := s.Binding.Sizes(v.Shape); {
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
