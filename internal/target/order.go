package target

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
)

// Orders holds new orders of nodes, as indices into the runtime's own order.
// The keys number the top graph and the bodies that run, depth first.
type Orders map[int][]int

// SelfOrdering is a [Lowered] whose runtime has looked for a better order by itself, if one was asked for.
type SelfOrdering interface{ OrdersItself() }

// nested is a graph, with the number of bodies around it.
type nested struct {
	*graph.Graph
	depth int
}

// Arrange applies the new orders, and reports whether there are any. A runtime calls it once its own order stands.
func (p *Program) Arrange() bool {
	p.listGraphs(p.Graph, 0)
	for i, order := range p.orders {
		p.graphs[i].Nodes = permuted(p.graphs[i].Nodes, order)
	}
	return p.Reordered()
}

func (p *Program) listGraphs(g *graph.Graph, depth int) {
	p.graphs = append(p.graphs, nested{g, depth})
	for _, n := range g.Nodes {
		for _, b := range n.Bodies {
			if !b.Skipped {
				p.listGraphs(&b.Graph, depth+1)
			}
		}
	}
}

// Reordered reports whether some graph runs in another order than the runtime's own.
func (p *Program) Reordered() bool { return len(p.orders) > 0 }

// OperatorOrders returns, for each subgraph of the file that has a new order, its nodes' indices in that order.
func (p *Program) OperatorOrders() map[int][]int {
	orders := map[int][]int{}
	for i := range p.orders {
		for _, n := range p.graphs[i].Nodes {
			subgraph, index, _ := n.Position()
			orders[subgraph] = append(orders[subgraph], index)
		}
	}
	return orders
}

func permuted[T any](list []T, order []int) []T {
	result := make([]T, len(order))
	for i, from := range order {
		result[i] = list[from]
	}
	return result
}

// reorder returns the program in an order with a lower peak, or p if it finds none. The search sees only
// the regions of the present order, so each result is compiled afresh and judged by its real peak.
func (p *Program) reorder(ctx context.Context) (*Program, error) {
	if _, done := p.Lowered.(SelfOrdering); done {
		return p, nil
	}
	if p.KeepOrder != "" {
		p.Notes = append(p.Notes, p.KeepOrder)
		return p, nil
	}
	deepest := 0
	for _, g := range p.graphs {
		deepest = max(deepest, g.depth)
	}
	before := p.Peak()
	best, lowest := p, before
	for depth := deepest; depth >= 0; depth-- {
		for _, keepInPlace := range []bool{true, false} {
			orders := best.searchOrders(ctx, depth, keepInPlace)
			if orders == nil {
				continue
			}
			trial, err := CompileInOrder(ctx, p.Model, p.Options, orders)
			if err != nil {
				return nil, err
			}
			// A body's order is kept even if it gains nothing yet: it may matter once its owner moves.
			if peak := trial.Peak(); peak < lowest || depth > 0 && peak == lowest {
				best, lowest = trial, peak
			}
		}
	}
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	if lowest >= before {
		p.Notes = append(p.Notes, "No order of the nodes with a lower peak was found.")
		return p, nil
	}
	best.Notes = append(best.Notes, fmt.Sprintf("The nodes are reordered, which lowers the peak from %s to %s bytes.",
		bytesize.Commas(before), bytesize.Commas(lowest)))
	return best, nil
}

// reorderWork bounds one search, to about a second.
const reorderWork = 4_000_000

// searchOrders returns p's orders with better ones for the graphs at one depth, or nil if it finds none.
func (p *Program) searchOrders(ctx context.Context, depth int, keepInPlace bool) Orders {
	u := newUsage(p)
	if u == nil || !keepInPlace && !u.shared {
		return nil
	}
	found := Orders{}
	for i, g := range p.graphs {
		if g.depth != depth || len(g.Nodes) < 2 || u.calledTwice(g.Graph) || ctx.Err() != nil {
			continue
		}
		work := reorderWork / len(p.Steps) * len(g.Nodes) / (depth + 1)
		order := searchRuns(u.problem(g.Graph, keepInPlace), runsOf(g.Graph), work)
		if slices.IsSorted(order) {
			continue
		}
		if earlier := p.orders[i]; earlier != nil {
			order = permuted(earlier, order)
		}
		found[i] = order
	}
	if len(found) == 0 {
		return nil
	}
	orders := Orders{}
	maps.Copy(orders, p.orders)
	maps.Copy(orders, found)
	return orders
}
