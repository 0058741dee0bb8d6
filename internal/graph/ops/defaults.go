package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// defaultsOf returns the constants that a caller may replace with an input.
func defaultsOf(g *graph.Graph) []*graph.Value {
	return g.ValuesThat(func(v *graph.Value) bool { return v.AsInput != nil })
}

// replaceDefaults turns into inputs the defaults that the user sizes: by
// a shape that matches no other input, or by a dimension that no other has.
func replaceDefaults(g *graph.Graph, o Options) {
	if len(o.Shapes) == 0 && len(o.Dims) == 0 {
		return
	}
	defaults := defaultsOf(g)
	if len(defaults) == 0 {
		return
	}
	sources := sourcesOf(g)
	replaced := map[*graph.Value]bool{}

	sourceNames, defaultNames := indexNames(sources), indexNames(defaults)
	for _, shape := range o.Shapes {
		if sourceNames.match(shape.Tensor) == nil {
			for _, v := range defaultNames.match(shape.Tensor) {
				replaced[v] = true
			}
		}
	}

	shared := map[string]bool{}
	for _, name := range dimNames(sources) {
		shared[name] = true
	}
	givenForDefaults := func(a graph.Axis) bool {
		_, given := o.Dims[a.Name]
		return given && !shared[a.Name]
	}
	for _, v := range defaults {
		if replaced[v] || slices.ContainsFunc(v.AsInput.Declared, givenForDefaults) {
			v.Declared = v.AsInput.Declared
			v.Weight = nil
			v.AsInput = nil
			v.Kind = graph.Input
			g.Inputs = append(g.Inputs, v)
		}
	}
	g.Others = slices.DeleteFunc(g.Others, func(v *graph.Value) bool { return v.Kind == graph.Input })
}
