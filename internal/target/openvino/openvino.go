// Package openvino models the memory of OpenVINO's CPU plugin.
package openvino

import (
	"context"
	"errors"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Runtime is the openvino target.
var Runtime = &target.Runtime{
	Name:     "openvino",
	Title:    "OpenVINO 2026.5, CPU plugin",
	Reads:    []graph.Format{graph.ONNX, graph.IR, graph.ExecGraph},
	Default:  []graph.Format{graph.IR, graph.ExecGraph},
	Managers: true,

	CopiesCaptured: true,
	Settings:       settings,
	Passes:         transform.Names(),
	Precisions:     true,
	Infer:          target.TrustStoredShapes,
	Lower:          lower,
}

// compiled is a model as the plugin holds it.
type compiled struct {
	*target.Program
	settings target.Settings // the program's, or those that it was retuned to

	storedInPlace int64    // of the weights in place, the bytes that lie in the model's file
	embeddedBytes int64    // of the stored weights, those that the reader copies to the heap
	nodes         int64    // that run
	convolutions  int64    // that differ
	outputs       dim.Expr // bytes of the model's outputs
	inputs        dim.Expr // bytes of the model's inputs
	packedLate    dim.Expr // bytes of the weights cache that wait for the first request's shapes
	leftovers     dim.Expr // bytes that compiling frees, and the heap does not give back
	masks         dim.Expr // bytes of the causal masks that are constants
	largestMask   dim.Expr
	tables        tables

	// What grows with the number of different shapes.
	shaped shaped
	blocks []block
}

func lower(ctx context.Context, p *target.Program) (target.Lowered, error) {
	p.Pools = []target.Pool{{Align: unitBytes, Pack: planArena}}
	if len(p.Graph.Nodes) == 0 { // the rows of a lifetime list are not in the plugin's order
		p.Pools[0].Pack = pack.LargestFirst
	}
	p.Rejected = rejection(p) // before the passes empty the branches that do not run
	u := &transform.Unit{
		Unit:      p.NewUnit(),
		Precision: p.Precision,
		Compiled:  p.Model.Format == graph.ExecGraph,
		FromONNX:  p.Model.Format == graph.ONNX,
		Uncached:  p.Settings[cachesSetting] == "off",
		Arrange:   p.Arrange,
	}
	if u.Compiled && p.Precision != graph.Undefined {
		return nil, errors.New("an execution graph has its precision already; open the model itself to try another")
	}
	p.Measure(u.Unit, func(trial *target.Program) { makeRegions(trial, u) })
	if err := u.Run(ctx); err != nil {
		return nil, err
	}
	p.Values = append(p.Values, u.Made...)
	makeRegions(p, u)
	p.Scratch = largestScratch(p.Graph)

	c := &compiled{Program: p, settings: p.Settings}
	c.cacheWeights()
	c.measureProcess()
	c.shaped.kernels = findKernels(c.Graph)
	c.blocks = findBlocks(p)
	c.label()
	return c, nil
}

// label marks every part that holds anything as an estimate. Some recorded arenas
// miss, with fixed shapes too, and no record gives the weights or the state by themselves.
func (c *compiled) label() {
	c.Accuracy.Activations = stats.Estimate
	if c.InPlace != dim.Zero {
		c.Accuracy.Weights = stats.Estimate
	}
	if len(c.Cached) > 0 {
		c.Accuracy.Cache = stats.Estimate
	}
	if c.State != dim.Zero {
		c.Accuracy.State = stats.Estimate
	}
}
