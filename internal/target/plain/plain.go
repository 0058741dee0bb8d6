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
	p.Pools = []target.Pool{{Align: 1, Pack: place}}
	p.Arrange()
	p.RegionsAsWritten()
	p.CountWeights()
	return target.Total{}, nil
}

// mostBySize is the most regions that are placed largest first. That rule takes time in proportion to the pairs of
// regions that are live together, and no real runtime is there to hold a longer list to it.
const mostBySize = 1 << 16

func place(regions []pack.Region) (pack.Plan, error) {
	if len(regions) > mostBySize {
		return pack.Best(regions)
	}
	return pack.LargestFirst(regions)
}
