package sizes

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/load"
)

// Share gives each model of a process the sizes that are meant for it. A name with a prefix, as in det:height,
// is for the files that are called so. Any other is for every model that has it.
func (s Spec) Share(models []*load.Model) ([]Spec, error) {
	specs := make([]Spec, len(models))
	used := map[string]bool{}
	for i, m := range models {
		specs[i] = s.shareOf(m, len(models) == 1, used)
	}
	if len(models) == 1 { // compiling says what the model has instead
		return specs, nil
	}
	names := slices.Clone(s.names)
	for _, shape := range s.Shapes {
		names = append(names, shape.Tensor)
	}
	if at := slices.IndexFunc(names, func(name string) bool { return !used[name] }); at >= 0 {
		var known []string
		for _, m := range models {
			for _, name := range m.Dims() {
				known = append(known, m.Label()+":"+name)
			}
		}
		return nil, fmt.Errorf("no model has a dimension or tensor %q; the dimensions are %s", names[at], cmp.Or(graph.Quoted(known), "none"))
	}
	return specs, nil
}

// Join is the reverse of [Spec.Share]: it writes each model's sizes as one process's.
// A name gets a prefix only if another model has it too, and wants something else of it.
func Join(models []*load.Model, specs []Spec) (joined Spec) {
	prefixUnless := func(own int, agrees func(other int) bool) string {
		for other := range models {
			if other != own && !agrees(other) {
				return models[own].Label() + ":"
			}
		}
		return ""
	}
	for i, s := range specs {
		for _, name := range s.names {
			prefix := prefixUnless(i, func(other int) bool {
				has := specs[other].Has(name) || slices.Contains(models[other].Dims(), name)
				return !has || specs[other].Dim(name) == s.Dim(name)
			})
			joined.Set(prefix+name, s.Dim(name))
		}
		for _, shape := range s.Shapes {
			shape.Tensor = prefixUnless(i, func(other int) bool {
				return !hasTensor(models[other], shape.Tensor) || specs[other].hasShape(shape)
			}) + shape.Tensor
			if !joined.hasShape(shape) {
				joined.Shapes = append(joined.Shapes, shape)
			}
		}
	}
	return joined
}

func (s Spec) hasShape(shape Shape) bool {
	return slices.ContainsFunc(s.Shapes, func(own Shape) bool { return own.Tensor == shape.Tensor && slices.Equal(own.Sizes, shape.Sizes) })
}

// shareOf returns one model's sizes, and notes the names that it took them by. A model that is alone takes them all.
func (s Spec) shareOf(m *load.Model, alone bool, used map[string]bool) Spec {
	dims := map[string]bool{}
	for _, name := range m.Dims() {
		dims[name] = true
	}

	// What is meant for this model by name comes last, and so wins.
	var common, own Spec
	for _, shape := range s.Shapes {
		tensor, isOwn := m.CutPrefix(shape.Tensor)
		switch {
		case isOwn && !hasTensor(m, shape.Tensor): // TensorFlow's own names have colons too
			own.Shapes = append(own.Shapes, Shape{tensor, shape.Sizes})
		case alone || hasTensor(m, shape.Tensor):
			common.Shapes = append(common.Shapes, shape)
		default:
			continue
		}
		used[shape.Tensor] = true
	}
	for _, name := range s.names {
		if rest, isOwn := m.CutPrefix(name); isOwn && !dims[name] {
			own.Set(rest, s.dims[name])
			used[name] = true
		} else if alone || dims[name] {
			common.Set(name, s.dims[name])
			used[name] = true
		}
	}

	// Its formulas may need dimensions that are the user's own, and those may need more.
	all := common.With(own)
	for grown := true; grown; {
		grown = false
		for _, name := range slices.Sorted(maps.Keys(all.Mentioned())) {
			if s.Has(name) && !all.Has(name) {
				all.Set(name, s.dims[name])
				used[name], grown = true, true
			}
		}
	}
	return all
}

func hasTensor(m *load.Model, pattern string) bool {
	return m.Graph != nil && slices.ContainsFunc(m.Graph.Graph.Values(), func(v *graph.Value) bool {
		return ops.Matches(pattern, v.Name) || ops.Matches(pattern, v.Key)
	})
}
