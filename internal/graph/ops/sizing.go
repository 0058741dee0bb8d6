package ops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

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

// DimNames returns the names of the dimensions of m's inputs and state, in order of first use.
// A name that is a formula is followed by the names in it.
func DimNames(g *graph.Graph) []string {
	var names []string
	seen := map[string]bool{"": true}
	add := func(name string) (dim.Expr, error) {
		if !seen[name] {
			seen[name] = true
			names = append(names, name)
		}
		return dim.One, nil
	}
	for _, v := range sourcesOf(g) {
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
	s := &sizing{env: dim.NewEnv(), static: o.Static, given: o.Dims, dims: map[string]int64{}, names: map[string]bool{}, overrides: map[*graph.Value][]int64{}}
	names := DimNames(g)
	for _, name := range slices.Sorted(maps.Keys(o.Dims)) {
		if len(names) == 0 {
			return nil, fmt.Errorf("the model has no dimension %q, nor any other with a name; give a whole input shape instead", name)
		} else if !slices.Contains(names, name) {
			return nil, fmt.Errorf("the model has no dimension %q; it has %s", name, graph.Quoted(names))
		}
		s.dims[name] = o.Dims[name]
	}
	sources := sourcesOf(g)
	for _, o := range o.Shapes {
		if err := s.override(g, sources, o); err != nil {
			return nil, err
		}
	}
	for _, v := range sources {
		given, overridden := s.overrides[v]
		if overridden && v.Declared != nil && len(given) != len(v.Declared) {
			return nil, fmt.Errorf("input %q has shape %s, so it needs %d sizes, not %d", v.Name, describe(v.Declared), len(v.Declared), len(given))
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

func (s *sizing) override(g *graph.Graph, sources []*graph.Value, o ShapeOverride) error {
	pattern, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(o.Tensor), `\*`, ".*") + "$")
	if err != nil || len(o.Shape) > graph.MaxRank || slices.ContainsFunc(o.Shape, func(n int64) bool { return n < 0 }) {
		return fmt.Errorf("cannot give %q the shape %v: it takes a name and up to %d sizes, none negative", o.Tensor, o.Shape, graph.MaxRank)
	}
	apply := func(values []*graph.Value) (found bool) {
		for _, v := range values {
			if v.Weight == nil && (pattern.MatchString(v.Name) || pattern.MatchString(v.Key)) {
				s.overrides[v], found = o.Shape, true
			}
		}
		return found
	}
	if apply(sources) || apply(g.Values()) {
		return nil
	}
	var names []string
	for _, v := range sources {
		names = append(names, v.Name)
	}
	return fmt.Errorf("no tensor matches %q; the inputs are %s", o.Tensor, cmp.Or(graph.Quoted(names), "none"))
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
		if shape[i] = dim.Of(a.Size); a.Size < 0 {
			if shape[i], unset = s.named(a.Name); unset != nil {
				return nil, false
			}
		}
	}
	return shape, v.Declared != nil
}

// sourceShape returns the shape of an input or state, and whether it differs from sizes
// that the file states. What has no value is added to unbound.
func (s *sizing) sourceShape(v *graph.Value, unbound *UnboundError) (shape dim.Shape, resized bool) {
	given, overridden := s.overrides[v]
	if overridden && v.Declared == nil {
		return dim.ShapeOf(given...), false
	}
	complete, nameless := v.Declared != nil, v.Declared == nil
	hint := make([]string, len(v.Declared))
	for i, a := range v.Declared {
		size, unset := dim.Of(a.Size), []string(nil)
		_, isDim := s.given[a.Name]
		_, hasValue := s.dims[a.Name]
		switch {
		case overridden && a.Size >= 0:
			size = dim.Of(given[i])
		case overridden && (a.Name == "" || isDim || s.dims[a.Name] != given[i]):
			size = s.symbol(v.Key+"["+strconv.Itoa(i)+"]", given[i])
		case a.Name != "" && (a.Size < 0 || hasValue):
			size, unset = s.named(a.Name)
		case a.Size < 0:
			complete, nameless = false, true
		}
		for _, name := range unset {
			if complete = false; !slices.Contains(unbound.Dims, name) {
				unbound.Dims = append(unbound.Dims, name)
			}
		}
		if hint[i] = size.String(); unset != nil || size.Peek().Hi < 0 {
			hint[i] = "?"
		}
		shape = append(shape, size)
		resized = resized || a.Size >= 0 && !dim.Equal(size, dim.Of(a.Size))
	}
	if nameless {
		unbound.Shapes = append(unbound.Shapes, v.Name+"="+cmp.Or(strings.Join(hint, "x"), "?"))
	}
	if !complete && unbound.Input == "" {
		unbound.Input, unbound.Shape = cmp.Or(v.Name, v.Key), describe(v.Declared)
	}
	return shape, resized
}

func describe(axes []graph.Axis) string {
	if axes == nil {
		return "unknown"
	}
	parts := make([]string, len(axes))
	for i, a := range axes {
		if parts[i] = cmp.Or(a.Name, "?"); a.Size >= 0 {
			parts[i] = strconv.FormatInt(a.Size, 10)
		}
	}
	return "[" + strings.Join(parts, ",") + "]"
}
