package tflite

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
)

// Only the runtime knows what scratch a kernel takes, and how far its output may overlap its input. So it is asked,
// with a model that is never run: the network, followed by each layer on each size of band that some stage gives it.

// probe returns the footprints of a network's layers.
func (s *shrinker) probe(ctx context.Context, src source, stages []*stage) (footprints, error) {
	patch := src.patch(nil)
	patch.Inputs = append([]*lite.Operand(nil), patch.Inputs...)
	position := map[bandKey]int{}
	for _, stage := range stages {
		var b *loop
		for i, f := range stage.flows {
			key := bandKey{stage.start + i, f.fresh.rows}
			if _, known := position[key]; known || stage.layers[key.layer].rows.pool != nil {
				continue
			}
			if b == nil {
				b = newLoop(stage)
			}
			// Its operands are its own, so that each input dies there.
			op := b.clones[i].Clone()
			for k, o := range op.Inputs {
				if o != nil && !o.Stored() {
					op.Inputs[k] = o.Like(o.Shape...)
					patch.Inputs = append(patch.Inputs, op.Inputs[k])
				}
			}
			position[key] = len(patch.Operators)
			patch.Operators = append(patch.Operators, op)
		}
	}
	_, m, err := apply(patch, src.file)
	if err != nil {
		return footprints{}, err
	}

	// A model with the record of a plan, but no offsets, lists the overlaps that such a plan may have.
	// They are the same for every library that is left open. The scratch is not.
	m.Record = graph.PlanRecord{Sharing: "in-place"}
	if s.isLibraryNamed() {
		m.Record = graph.PlanRecord{Sharing: "overlap", Kernels: s.options.Given[kernelsSetting]}
	}
	p, err := target.Compile(ctx, m, s.options)
	if err != nil {
		return footprints{}, err
	}
	all := footprintsIn(p)
	m.Record = graph.PlanRecord{}
	for _, library := range s.otherLibraries() {
		if p, err = target.Compile(ctx, m, s.under(library)); err != nil {
			return footprints{}, err
		}
		if p.Rejected != "" { // no firmware with that library runs the model
			continue
		}
		for i, f := range footprintsIn(p) {
			all[i].scratch.worst = max(all[i].scratch.worst, f.scratch.worst)
		}
	}
	f := footprints{whole: all[:len(src.layers)], onBand: map[bandKey]footprint{}}
	for key, i := range position {
		f.onBand[key] = all[i]
	}
	return f, nil
}

// footprintsIn returns the footprint of each node of a program's first subgraph. What its bodies hold counts as scratch.
func footprintsIn(p *target.Program) []footprint {
	isOuter := map[*graph.Value]bool{}
	for _, v := range p.Graph.Inputs {
		isOuter[v] = true
	}
	for _, n := range p.Graph.Nodes {
		for _, v := range n.Outputs {
			isOuter[v] = true
		}
	}
	regions := p.Packable(p.Regions, p.Env.Binding())
	scratch, shared := make([]int64, len(p.Steps)+1), make([]int64, len(p.Steps)+1) // by step
	for i, r := range regions {
		isInner := true
		for _, m := range p.Regions[i].Members {
			isInner = isInner && !isOuter[m.Value]
		}
		if isInner {
			scratch[r.Start] += r.Size
			scratch[r.End] -= r.Size
		}
	}
	for step := range p.Steps {
		scratch[step+1] += scratch[step]
	}
	for _, pair := range p.Overlaps {
		x, y := regions[pair.Input], regions[pair.Output]
		shared[y.Start] = max(shared[y.Start], min(x.Size, y.Size-pair.Lead))
	}

	all := make([]footprint, len(p.Graph.Nodes))
	for i, n := range p.Graph.Nodes {
		all[i].shared = shared[n.Entry]
		for _, bytes := range scratch[n.Entry : n.Exit+1] {
			all[i].scratch = all[i].scratch.atLeast(head{bytes, bytes})
		}
	}
	return all
}
