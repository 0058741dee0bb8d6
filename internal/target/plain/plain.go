// Package plain takes a graph as written, for a runtime that memstat does not model:
// every input and activation is a region of its own in one arena.
package plain

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// Runtime is the plain target.
var Runtime = &target.Runtime{
	Name:         "plain",
	Title:        "the graph as written",
	Default:      []graph.Format{graph.Lifetimes},
	FollowsPlans: true,
	Infer:        target.TrustStoredShapes,
	Lower:        lower,
}

func lower(_ context.Context, p *target.Program) (target.Lowered, error) {
	p.Pools = []target.Pool{{Align: 1, Pack: pack.LargestFirst}}
	p.Arrange()
	p.RegionsAsWritten()
	p.CountWeights()
	return target.Total{}, nil
}
