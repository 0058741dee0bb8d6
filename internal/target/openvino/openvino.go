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
)

// Runtime is the openvino target.
var Runtime = &target.Runtime{
	Name:       "openvino",
	Title:      "OpenVINO 2026.5, CPU plugin",
	Reads:      []graph.Format{graph.ONNX, graph.IR, graph.ExecGraph},
	Default:    []graph.Format{graph.ONNX, graph.IR, graph.ExecGraph},
	Passes:     transform.Names(),
	Precisions: true,
	Infer:      target.TrustStoredShapes,
	Lower:      lower,
}

// unitBytes is what the static manager counts in.
const unitBytes = 32

// compiled is a model as the plugin holds it.
type compiled struct {
	*target.Program
	originals dim.Expr // bytes of stored weights that no node reads once they are repacked
}

func lower(ctx context.Context, p *target.Program) (target.Lowered, error) {
	p.Pools = []target.Pool{{Align: unitBytes, Pack: pack.LargestFirst}}
	u := &transform.Unit{
		Unit:      p.NewUnit(),
		Precision: p.Precision,
		Compiled:  p.Model.Format == graph.ExecGraph,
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

	c := &compiled{Program: p}
	c.cacheWeights(isLLM(p.Model.Graph))
	return c, nil
}
