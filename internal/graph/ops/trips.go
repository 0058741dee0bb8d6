package ops

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
)

// A scripted "while i < n" is exported as a Loop with no useful trip count, whose body counts and compares.
// This file finds the number of iterations from such a condition.

// progression is an integer that is first in iteration 0, and changes by step in each.
type progression struct{ first, step dim.Expr }

// maxConditionDepth is far more nodes than exporters put between a counter and a condition.
const maxConditionDepth = 8

// loopBody is a body that has been inferred, with its owner.
type loopBody struct {
	*Context
	*graph.Body
	update *loopBody // for a While's condition, the body that gives its inputs their next values

	inside map[*graph.Value]bool // its inputs, and what its nodes make
	// shifting holds what follows from the carried inputs, if one of them changes its shape.
	// What inference knows of such a value, even of its Shape, holds only for the first iteration.
	shifting map[*graph.Value]bool
}

func newLoopBody(c *Context, b *graph.Body) *loopBody {
	l := &loopBody{Context: c, Body: b, inside: map[*graph.Value]bool{}, shifting: map[*graph.Value]bool{}}
	changes := false
	for i, f := range b.Feeds {
		if f.Next != graph.None && !slices.EqualFunc(b.Inputs[i].Shape, b.Outputs[f.Next].Shape, dim.Equal) {
			changes = true
		}
	}
	for i, v := range b.Inputs {
		l.inside[v] = true
		l.shifting[v] = changes && b.Feeds[i].Next != graph.None
	}
	for _, n := range b.Nodes {
		shifts := changes && slices.ContainsFunc(n.Reads(), func(v *graph.Value) bool { return l.shifting[v] })
		for _, v := range n.Outputs {
			l.inside[v] = true
			l.shifting[v] = shifts
		}
	}
	return l
}

// trips returns how many iterations run until the condition v is false, or with negated, until it is true.
// It is dim.Inf if that never happens, and a range from 1 if data decides.
func (l loopBody) trips(v *graph.Value, negated bool, depth int) dim.Expr {
	never := dim.Of(dim.Inf)
	v = beforeCopies(v)
	if !negated && l.isOwnCondition(v) {
		return never
	}
	switch truth := l.truth(v); {
	case !truth.Exact() || l.shifting[v]:
	case dim.Equal(truth, dim.Zero) == negated:
		return never
	default:
		return dim.One
	}
	if n := v.Producer; n != nil && depth > 0 && l.inside[v] {
		switch {
		case n.Op == op.Not:
			return l.trips(n.Inputs[0], !negated, depth-1)
		case len(n.Inputs) != 2:
		case n.Op == op.And && !negated, n.Op == op.Or && negated:
			return dim.Min(l.trips(n.Inputs[0], negated, depth-1), l.trips(n.Inputs[1], negated, depth-1))
		default:
			if count, ok := l.tripsOfComparison(n, negated); ok {
				return count
			}
		}
	}
	return l.Between(dim.One, never)
}

// isOwnCondition reports whether v is the input that hands the last condition on, which is true while the body runs.
func (l loopBody) isOwnCondition(v *graph.Value) bool {
	i := slices.Index(l.Inputs, v)
	if i < 0 {
		return false
	}
	f := l.Feeds[i]
	return f.Next == l.Again && (f.From == 1 || f.From == graph.None)
}

// orderings say of a comparison of a with b that it holds while sign × (b - a) + slack is positive.
var orderings = map[graph.Op]struct{ sign, slack int64 }{
	op.Less:           {1, 0},
	op.LessOrEqual:    {1, 1},
	op.Greater:        {-1, 0},
	op.GreaterOrEqual: {-1, 1},
}

func (l loopBody) tripsOfComparison(n *graph.Node, negated bool) (dim.Expr, bool) {
	order, ordered := orderings[n.Op]
	if !ordered {
		return dim.Zero, false
	}
	a, knownA := l.progressionOf(n.Inputs[0], nil, maxConditionDepth)
	b, knownB := l.progressionOf(n.Inputs[1], nil, maxConditionDepth)
	if !knownA || !knownB {
		return dim.Zero, false
	}
	if negated {
		order.sign = -order.sign
		order.slack = 1 - order.slack
	}
	gap := b.first.Sub(a.first).Times(order.sign).Plus(order.slack)
	closing := a.step.Sub(b.step).Times(order.sign)
	if !dim.Less(dim.Zero, closing) {
		return dim.Zero, false
	}
	// The iteration that finds the gap closed has already run.
	return clamp(gap, dim.Zero, dim.Of(dim.Inf)).CeilDiv(closing).Plus(1), true
}

// progressionOf follows an integer back to the loop's counters and to what is the same in every iteration.
// While it looks for the step of a carried input, that input counts as 0, 1, 2, ..., and no other may appear.
func (l loopBody) progressionOf(v, carried *graph.Value, depth int) (progression, bool) {
	v = beforeCopies(v)
	if depth == 0 || !v.Type.IsInteger() || v.Shape.Elements() != dim.One {
		return progression{}, false
	}
	if v == carried {
		return progression{dim.Zero, dim.One}, true
	}
	i := slices.Index(l.Inputs, v)
	if b := l.update; b != nil && i >= 0 {
		if i >= len(b.Inputs) || b.Feeds[i].Next == graph.None {
			return progression{}, false
		}
		return b.progressionOfCarried(b.Inputs[i], b.Feeds[i], depth-1)
	}
	if i >= 0 && carried == nil && l.Feeds[i].Counter {
		return progression{dim.Zero, dim.One}, true
	}
	if i >= 0 && carried == nil && l.Feeds[i].Next != graph.None {
		return l.progressionOfCarried(v, l.Feeds[i], depth-1)
	}
	if !l.inside[v] || !l.inf.facts[v.ID].fromData && !l.shifting[v] {
		value, ok := l.scalar(v)
		return progression{first: value}, ok
	}
	n := v.Producer
	if n == nil || n.Op != op.Add && n.Op != op.Sub || len(n.Inputs) != 2 {
		return progression{}, false
	}
	a, knownA := l.progressionOf(n.Inputs[0], carried, depth-1)
	b, knownB := l.progressionOf(n.Inputs[1], carried, depth-1)
	if n.Op == op.Sub {
		b = progression{b.first.Times(-1), b.step.Times(-1)}
	}
	return progression{a.first.Add(b.first), a.step.Add(b.step)}, knownA && knownB
}

// progressionOfCarried recognises an input to which each iteration adds the same amount.
func (l loopBody) progressionOfCarried(v *graph.Value, f graph.Feed, depth int) (progression, bool) {
	from := l.Node.Input(f.From)
	next, ok := l.progressionOf(l.Outputs[f.Next], v, depth)
	if !ok || from == nil || next.step != dim.One {
		return progression{}, false
	}
	first, ok := l.scalar(from)
	return progression{first: first, step: next.first}, ok
}

// scalar returns the one element of v, if that is an integer with bounds.
func (c *Context) scalar(v *graph.Value) (value dim.Expr, ok bool) {
	_ = c.Do(func(*Context) { // what cannot be computed is simply not known
		if x := c.contents(v).exprs; len(x) == 1 {
			value = x[0]
			ok = value.Exact() || value.Bounded() && value.Times(-1).Bounded()
		}
	})
	return value, ok
}

// beforeCopies follows v back through the nodes that keep its one element as it is.
func beforeCopies(v *graph.Value) *graph.Value {
	for n := v.Producer; n != nil && n.Input(0) != nil && v == n.Outputs[0]; n = v.Producer {
		from := n.Inputs[0]
		widens := n.Op == op.Cast && (from.Type == v.Type || from.Type.IsInteger() && v.Type == graph.Int64)
		if rules[n.Op].Storage != View && !widens {
			break
		}
		v = from
	}
	return v
}
