package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// stacks reports whether n is a Loop of the kind that shrink writes: it has a count, carries nothing,
// and stacks what each trip gives. The engine runs no other.
func stacks(n *graph.Node) bool {
	return n.Op == graph.Loop && n.Type == "Loop" && len(n.Inputs) == 2 && n.Inputs[0] != nil && !n.Constant()
}

// bodyOf returns the nodes that run in each trip of such a loop.
func bodyOf(loop *graph.Node) (nodes []*graph.Node) {
	for _, n := range loop.Bodies[0].Nodes {
		nodes = append(nodes, expand(n)...)
	}
	return nodes
}

// runLoop runs a body as often as the loop's outputs have room for. The results wait outside the planned memory,
// since a runtime may give the outputs their place only when the loop ends.
func (s *stream) runLoop(ctx context.Context, loop *step) error {
	n := loop.node
	body := n.Bodies[0]
	stacked := make([][]byte, len(n.Outputs))
	var trips int64
	if at := slices.IndexFunc(n.Outputs, func(v *graph.Value) bool { return v != nil }); at >= 0 {
		trips = s.shaped(n.Outputs[at]).Shape[0]
	}
	for trip := range trips {
		for i, value := range []int64{trip, 1} { // the counter, and the condition
			if x := s.tensor(body.Inputs[i]); len(x.Data) > 0 {
				x.SetInt(0, value)
			}
		}
		if err := s.runSteps(ctx, loop.body); err != nil {
			return fmt.Errorf("trip %d of %v: %w", trip, n, err)
		}
		for i, y := range body.Yields {
			stacked[i] = append(stacked[i], s.tensor(body.Outputs[y.From]).Data...)
		}
	}
	for i, v := range n.Outputs {
		copy(s.tensor(v).Data, stacked[i])
	}
	return nil
}
