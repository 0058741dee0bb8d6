package target

import (
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// CountWeights counts every stored constant as used in place, and every constant
// that is computed for an activation or the caller to read as an object in the weights cache.
func (p *Program) CountWeights() {
	p.InPlace = p.InPlace.Plus(p.Model.AttributeBytes)
	stored := map[*graph.Weight]bool{nil: true}
	for _, v := range p.Values {
		if !stored[v.Weight] {
			stored[v.Weight] = true
			p.InPlace = p.InPlace.Add(dim.Of(v.Weight.Bytes))
		}
	}
	cached := make([]bool, p.NumValues)
	read := func(values []*graph.Value) {
		for _, v := range values {
			for pass.IsConstant(v) && v.Producer != nil && ops.Lookup(v.Producer.Op).Storage == ops.View {
				v = v.Producer.Input(0)
			}
			if v != nil && v.Kind == graph.Constant && v.Weight == nil && !cached[v.ID] {
				cached[v.ID] = true
				p.Cached = append(p.Cached, Cached{Key: strconv.Itoa(v.ID), Size: v.Bytes(), Value: v})
			}
		}
	}
	for n := range p.Graph.AllNodes() {
		if !n.Constant() {
			read(n.Inputs)
		}
	}
	read(p.Graph.Outputs)
}
