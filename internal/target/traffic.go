package target

import (
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
)

// NamedTraffic returns the traffic in which some of the model's named dimensions vary. The log may be nil.
func (p *Program) NamedTraffic(dims []Varying, log [][]int64) Traffic {
	bind := func(values []int64) dim.Binding {
		sizes := maps.Clone(p.Dims)
		for i, d := range dims {
			sizes[d.Name] = values[i]
		}
		b, _ := p.Env.Bind(sizes)
		return b
	}
	return Traffic{Dims: slices.Clone(dims), Log: log, Bind: bind}
}
