package sizes

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/query"
)

// A Point is a number for every size of a [Spec]. A set stands at its largest.
type Point struct {
	Dims   map[string]int64
	Shapes []ops.ShapeOverride
}

// Values returns the values of a dimension that was given a set, in the order in which they were listed.
func (s Spec) Values(name string) ([]int64, error) {
	axis, err := query.ParseAxis(name, string(s.dims[name]))
	if err != nil {
		err = fmt.Errorf("dimension %w", err)
	}
	return axis.Values, err
}

// Axes returns the dimensions that were given sets, in order.
func (s Spec) Axes() (axes []query.Axis, err error) {
	for _, name := range s.names {
		if !s.dims[name].IsSet() {
			continue
		}
		values, err := s.Values(name)
		if err != nil {
			return nil, err
		}
		axes = append(axes, query.Axis{Dim: name, Values: values})
	}
	return axes, nil
}

// Resolve works out the formulas.
func (s Spec) Resolve() (Point, error) {
	f, err := s.evaluate(func(_ string, n int64) dim.Expr { return dim.Of(n) })
	if err != nil {
		return Point{}, err
	}
	p := f.at(nil)
	for _, name := range s.names {
		if err := checkSize(name, p.Dims[name]); err != nil {
			return Point{}, err
		}
	}
	for _, shape := range p.Shapes {
		for axis, size := range shape.Shape {
			if err := checkSize(AxisName(shape.Tensor, axis), size); err != nil {
				return Point{}, err
			}
		}
	}
	return p, nil
}

// Resolver returns a quick way to work out the formulas when plain numbers among the sizes take other values.
// A number in a shape goes by its [AxisName]. The spec must resolve.
func (s Spec) Resolver() func(values map[string]int64) Point {
	env := dim.NewEnv()
	f, _ := s.evaluate(env.Symbol)
	return func(values map[string]int64) Point {
		b, _ := env.Bind(values)
		return f.at(b)
	}
}

// AxisName returns what stands for one axis of a shape.
func AxisName(tensor string, axis int) string { return tensor + "[" + strconv.Itoa(axis) + "]" }

func checkSize(name string, size int64) error {
	switch {
	case size < 0:
		return fmt.Errorf("dimension %q is %d; a size cannot be negative", name, size)
	case size == dim.Inf:
		return fmt.Errorf("dimension %q overflows 64 bits; use a smaller size", name)
	}
	return nil
}

// formulas are the sizes of a spec as expressions.
type formulas struct {
	spec   Spec
	number func(name string, n int64) dim.Expr // what stands for a plain number
	dims   map[string]dim.Expr
	shapes []dim.Shape
	open   map[string]bool // the dimensions that are being worked out
}

func (s Spec) evaluate(number func(name string, n int64) dim.Expr) (*formulas, error) {
	f := &formulas{spec: s, number: number, dims: map[string]dim.Expr{}, open: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(s.dims)) {
		if _, err := f.dimension(name); err != nil {
			return nil, err
		}
	}
	for _, shape := range s.Shapes {
		exprs := dim.Shape{}
		for axis, size := range shape.Sizes {
			e, err := f.size(AxisName(shape.Tensor, axis), size)
			if err != nil {
				return nil, err
			}
			exprs = append(exprs, e)
		}
		f.shapes = append(f.shapes, exprs)
	}
	return f, nil
}

// dimension works out one dimension, and first those that its formula mentions.
func (f *formulas) dimension(name string) (dim.Expr, error) {
	e, done := f.dims[name]
	switch {
	case done:
		return e, nil
	case !f.spec.Has(name):
		return e, fmt.Errorf("%q has no value; give it one too", name)
	case f.open[name]:
		return e, errors.New("it depends on itself; give one of these dimensions a number")
	}
	f.open[name] = true
	e, err := f.size(name, f.spec.dims[name])
	if err == nil {
		f.dims[name] = e
	}
	return e, err
}

func (f *formulas) size(name string, size Size) (dim.Expr, error) {
	if n, isNumber := size.Number(); isNumber {
		return f.number(name, n), nil
	}
	if size.IsSet() && f.spec.Has(name) {
		values, err := f.spec.Values(name)
		if err != nil {
			return dim.Zero, err
		}
		return f.number(name, slices.Max(values)), nil
	}
	e, err := dim.Parse(string(size), f.dimension)
	if err != nil {
		return e, fmt.Errorf("dimension %q: %w", name, err)
	}
	if n, isConstant := e.Const(); isConstant && size.words() == nil { // such as 3*224
		return f.number(name, n), nil
	}
	return e, nil
}

func (f *formulas) at(b dim.Binding) Point {
	p := Point{Dims: make(map[string]int64, len(f.dims))}
	for name, e := range f.dims {
		p.Dims[name] = b.Range(e).Hi
	}
	for i, shape := range f.shapes {
		p.Shapes = append(p.Shapes, ops.ShapeOverride{Tensor: f.spec.Shapes[i].Tensor, Shape: b.Sizes(shape)})
	}
	return p
}

// IsFree reports whether a size follows from no other.
func (s Size) IsFree() bool { return s.words() == nil }
