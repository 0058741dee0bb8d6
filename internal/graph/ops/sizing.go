package ops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// ShapeOverride gives a shape to the inputs and state whose name or id matches a pattern,
// in which * stands for any text. If none does, it applies to the other tensors that match.
type ShapeOverride struct {
	Tensor string
	Shape  []int64
}

// sizing turns the user's sizes and the file's declarations into shapes.
type sizing struct {
	env       *dim.Env
	static    bool
	dims      map[string]int64 // given, or settled by an override
	given     map[string]int64
	names     map[string]bool // of the sources' axes
	unset     map[string]bool // those of the names that were found to have no value
	overrides map[*graph.Value][]int64
}

// sourcesOf returns the values whose shapes come from outside: the inputs, then the state.
func sourcesOf(g *graph.Graph) []*graph.Value {
	sources := slices.Clone(g.Inputs)
	for _, v := range g.Others {
		if v.Kind == graph.State {
			sources = append(sources, v)
		}
	}
	return sources
}

// DimNames returns the names of the dimensions of g's inputs, state and defaults, in order of first use.
// A name that is a formula is followed by the names in it.
func DimNames(g *graph.Graph) []string {
	values := sourcesOf(g)
	for _, v := range defaultsOf(g) {
		values = append(values, v.AsInput)
	}
	return dimNames(values)
}

func dimNames(values []*graph.Value) []string {
	var names []string
	seen := map[string]bool{"": true}
	add := func(name string) (dim.Expr, error) {
		if !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
		return dim.One, nil
	}
	for _, v := range values {
		for _, a := range v.Declared {
			if !seen[a.Name] {
				add(a.Name)
				dim.Parse(a.Name, add)
			}
		}
	}
	return names
}

func newSizing(g *graph.Graph, o Options) (*sizing, error) {
	s := &sizing{
		env:       dim.NewEnv(),
		static:    o.Static,
		given:     o.Dims,
		dims:      map[string]int64{},
		names:     map[string]bool{},
		unset:     map[string]bool{},
		overrides: map[*graph.Value][]int64{},
	}
	if err := checkDims(g, o.Dims); err != nil {
		return nil, err
	}
	maps.Copy(s.dims, o.Dims)
	replaceDefaults(g, o)
	sources := sourcesOf(g)
	if err := s.override(g, sources, o.Shapes); err != nil {
		return nil, err
	}
	for _, v := range sources {
		given, overridden := s.overrides[v]
		if overridden && v.Declared != nil && len(given) != len(v.Declared) {
			const clash = "input %q has shape %s, so it needs %d sizes, not %d"
			return nil, fmt.Errorf(clash, v.Name, describe(v.Declared), len(v.Declared), len(given))
		}
		for i, a := range v.Declared {
			s.names[a.Name] = true
			if _, set := s.dims[a.Name]; overridden && !set && a.Name != "" {
				s.dims[a.Name] = given[i]
			}
		}
	}
	return s, nil
}

// checkDims refuses a dimension that the model does not have.
func checkDims(g *graph.Graph, dims map[string]int64) error {
	if len(dims) == 0 {
		return nil
	}
	names := DimNames(g)
	unknown := maps.Clone(dims)
	for _, name := range names {
		delete(unknown, name)
	}
	if len(unknown) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(unknown)))
	if len(names) == 0 {
		const advice = "give a whole input shape instead"
		return fmt.Errorf("the model has no dimension %q, nor any other with a name; %s", first, advice)
	}
	return fmt.Errorf("the model has no dimension %q; it has %s", first, graph.Quoted(names))
}

// override records the shape that each override gives to the tensors that it matches.
func (s *sizing) override(g *graph.Graph, sources []*graph.Value, overrides []ShapeOverride) error {
	outside := indexNames(sources)
	all := sync.OnceValue(func() nameIndex { return indexNames(g.Values()) })
	for _, o := range overrides {
		if len(o.Shape) > graph.MaxRank || slices.ContainsFunc(o.Shape, func(n int64) bool { return n < 0 }) {
			const refusal = "cannot give %q the shape %v: it takes a name and up to %d sizes, none negative"
			return fmt.Errorf(refusal, o.Tensor, o.Shape, graph.MaxRank)
		}
		found := outside.match(o.Tensor)
		if found == nil {
			found = slices.DeleteFunc(all().match(o.Tensor), func(v *graph.Value) bool { return v.Weight != nil })
		}
		if len(found) == 0 {
			var names []string
			for _, v := range sources {
				names = append(names, v.Name)
			}
			return fmt.Errorf("no tensor matches %q; the inputs are %s", o.Tensor, cmp.Or(graph.Quoted(names), "none"))
		}
		for _, v := range found {
			s.overrides[v] = o.Shape
		}
	}
	return nil
}

func (s *sizing) symbol(name string, size int64) dim.Expr {
	if s.static {
		return dim.Of(size)
	}
	return s.env.Symbol(name, size)
}

var errUnset = errors.New("no value")

// named returns the size of a named axis, or the names that lack a value.
// A name such as "batch-size" is a formula only if its words are dimensions too.
func (s *sizing) named(name string) (dim.Expr, []string) {
	if size, ok := s.dims[name]; ok {
		return s.symbol(name, size), nil
	}
	var unset []string
	e, err := dim.Parse(name, func(word string) (dim.Expr, error) {
		if size, ok := s.dims[word]; ok {
			return s.symbol(word, size), nil
		} else if !s.names[word] {
			return dim.One, errUnset
		}
		unset = append(unset, word)
		return dim.One, nil
	})
	if err != nil {
		return e, []string{name}
	}
	return e, unset
}

// declared returns the shape that the file states for v, if that settles it.
func (s *sizing) declared(v *graph.Value) (dim.Shape, bool) {
	shape := make(dim.Shape, len(v.Declared))
	for i, a := range v.Declared {
		var unset []string
		switch {
		case a.Size >= 0:
			shape[i] = dim.Of(a.Size)
		case a.Assumed:
			shape[i] = s.assumedLength()
		default:
			shape[i], unset = s.named(a.Name)
		}
		if unset != nil {
			return nil, false
		}
	}
	return shape, v.Declared != nil
}

func (s *sizing) assumedLength() dim.Expr { return s.env.Between(dim.Zero, dim.Of(assumedItems)) }

// sourceShape returns the shape of an input or state, and whether it differs from sizes
// that the file states. What has no value is added to unbound.
func (s *sizing) sourceShape(v *graph.Value, unbound *UnboundError) (shape dim.Shape, resized bool) {
	given, overridden := s.overrides[v]
	if overridden && v.Declared == nil {
		return dim.ShapeOf(given...), false
	}
	nameless := v.Declared == nil // some size can be given only as part of a whole shape
	complete := !nameless
	hint := make([]string, len(v.Declared))
	for i, a := range v.Declared {
		size := dim.Of(a.Size)
		var unset []string
		_, isDim := s.given[a.Name]
		_, hasValue := s.dims[a.Name]
		switch {
		case overridden && a.Size >= 0:
			size = dim.Of(given[i])
		case overridden && (a.Name == "" || isDim || s.dims[a.Name] != given[i]):
			size = s.symbol(v.Key+"["+strconv.Itoa(i)+"]", given[i])
		case a.Name != "" && (a.Size < 0 || hasValue):
			size, unset = s.named(a.Name)
		case a.Assumed:
			size = s.assumedLength()
		case a.Size < 0:
			complete = false
			nameless = true
		}
		for _, name := range unset {
			complete = false
			if !s.unset[name] {
				s.unset[name] = true
				unbound.Dims = append(unbound.Dims, name)
			}
		}
		hint[i] = hintFor(a, size, unset == nil)
		shape = append(shape, size)
		resized = resized || a.Size >= 0 && !dim.Equal(size, dim.Of(a.Size))
	}
	if nameless {
		unbound.Shapes = append(unbound.Shapes, v.Name+"="+cmp.Or(strings.Join(hint, "x"), "?"))
	}
	if !complete && unbound.Input == "" {
		unbound.Input = cmp.Or(v.Name, v.Key)
		unbound.Shape = describe(v.Declared)
	}
	return shape, resized
}

// hintFor returns what stands for an axis in a suggested shape: its size, or an end of its range, or ?.
func hintFor(a graph.Axis, size dim.Expr, set bool) string {
	switch n := size.Peek().Hi; {
	case set && n >= 0:
		return strconv.FormatInt(n, 10)
	case a.Max > 0:
		return strconv.FormatInt(a.Max, 10)
	case a.Min > 1:
		return strconv.FormatInt(a.Min, 10)
	}
	return "?"
}

func describe(axes []graph.Axis) string {
	if axes == nil {
		return "unknown"
	}
	parts := make([]string, len(axes))
	for i, a := range axes {
		switch {
		case a.Size >= 0:
			parts[i] = strconv.FormatInt(a.Size, 10)
		case a.Max > 0:
			parts[i] = fmt.Sprintf("%d..%d", a.Min, a.Max)
		default:
			parts[i] = cmp.Or(a.Name, "?")
		}
	}
	return "[" + strings.Join(parts, ",") + "]"
}
