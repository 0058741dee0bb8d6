// Package onnxruntime models the memory of onnxruntime's CPU provider.
//
// Loading a model rewrites its graph (package optimize), decides which tensors share a buffer, and packs weights.
// The first run at some sizes allocates each buffer from the session's arena, and records a pattern; later runs
// take one block for them all. The RAM is found by replaying those requests through the arena.
package onnxruntime

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime/optimize"
	"github.com/memstat/memstat/stats"
)

// Runtime is the onnxruntime target.
var Runtime = &target.Runtime{
	Name:     "onnxruntime",
	Title:    "onnxruntime 1.32, CPU provider",
	Reads:    []graph.Format{graph.ONNX},
	Default:  []graph.Format{graph.ONNX},
	Settings: settings,
	Passes:   optimize.Names(),
	DryOnly:  true,
	Infer:    target.TrustStoredShapes,
	Lower:    lower,
}

// The pools, by their index in a program.
const (
	patternPool  = iota // the buffers of the top graph
	subgraphPool        // those of the bodies, which onnxruntime plans apart from their parents
)

// A session is a model as onnxruntime holds it once it is loaded.
type session struct {
	options
	program *target.Program
	depths  optimize.Depths
	// levelUsed is the highest level of optimisation that changed the graph.
	levelUsed optimize.Level
	weights   weights
	run       *runPlan
}

func lower(ctx context.Context, p *target.Program) (target.Lowered, error) {
	s := &session{options: optionsOf(p), program: p}
	p.Pools = []target.Pool{patternPool: {Record: "MemoryPattern", Align: alignment, Pack: memoryPattern}}
	if !s.pattern {
		p.Pools[patternPool].Record = "Buffers"
	}
	for n := range p.Graph.AllNodes() {
		if n.Bodies != nil {
			p.Pools = append(p.Pools, target.Pool{Record: "Subgraphs", Align: alignment, Pack: memoryPattern})
			break
		}
	}
	p.KeepOrder = "The nodes keep their order: onnxruntime sorts them itself, whatever their order in the file."

	o := optimize.New(p.NewUnit(), optimize.Options{
		Level:         s.level,
		Opset:         p.Model.Opset,
		BlockChannels: s.vectorBits / graph.Float32.Bits(),
		FixedSizes:    p.Sizes.Static,
	})
	if why := o.Refusal(p.Model); why != "" {
		p.Rejected = fmt.Sprintf("onnxruntime would not load this model: %s.", why)
	} else if s.contradictory() {
		p.Rejected = "onnxruntime fails every run that asks it to shrink an arena that is off; leave out shrink=on."
	}
	p.Measure(o.Unit, func(trial *target.Program) { planBuffers(trial, o) })
	if err := o.Run(ctx); err != nil {
		return nil, err
	}
	p.Arrange()
	p.Values = append(p.Values, o.Made...)

	planBuffers(p, o).markGraph()
	s.depths, s.levelUsed = o.Depths, o.LevelUsed
	s.run = s.planRun()
	s.weights = s.holdWeights()

	p.Accuracy.Weights = stats.Estimate
	p.Accuracy.Cache = stats.Estimate
	p.Accuracy.Activations = stats.Estimate
	return s, nil
}
