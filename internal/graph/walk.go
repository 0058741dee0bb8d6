package graph

import (
	"iter"
	"slices"
)

// AllNodes visits every node in order, each before the nodes of its bodies that are not skipped.
func (g *Graph) AllNodes() iter.Seq[*Node] {
	return func(yield func(*Node) bool) { g.walk(yield) }
}

func (g *Graph) walk(yield func(*Node) bool) bool {
	for _, n := range g.Nodes {
		if !yield(n) {
			return false
		}
		for _, b := range n.Bodies {
			if !b.Skipped && !b.walk(yield) {
				return false
			}
		}
	}
	return true
}

// Values returns each value of g and its bodies once, in order of first mention.
func (g *Graph) Values() []*Value { return g.values(nil, len(g.Nodes)) }

// ValuesThat is [Graph.Values] for those that pass a test. It is much quicker if they are few.
func (g *Graph) ValuesThat(pass func(*Value) bool) []*Value { return g.values(pass, 0) }

func (g *Graph) values(pass func(*Value) bool, expected int) []*Value {
	var values []*Value
	seen := make(map[*Value]bool, expected)
	add := func(lists ...[]*Value) {
		for _, list := range lists {
			for _, v := range list {
				if v != nil && (pass == nil || pass(v)) && !seen[v] {
					seen[v] = true
					values = append(values, v)
				}
			}
		}
	}
	add(g.Inputs)
	for n := range g.AllNodes() {
		add(n.Inputs, n.Outputs)
		for _, b := range n.Bodies {
			if !b.Skipped {
				add(b.Inputs, b.Outputs, b.Others)
			}
		}
	}
	add(g.Outputs, g.Others)
	return values
}

// Reads returns the values that n needs: its inputs, then the outer values that its
// bodies use, skipped or not. Absent inputs are left out. The result must not be changed.
func (n *Node) Reads() []*Value {
	if len(n.Bodies) == 0 && !slices.Contains(n.Inputs, nil) {
		return n.Inputs
	}
	reads := slices.DeleteFunc(slices.Clone(n.Inputs), func(v *Value) bool { return v == nil })
	known := map[*Value]bool{nil: true}
	for _, b := range n.Bodies {
		reads = b.captures(reads, known)
	}
	return reads
}

// captures appends the values that b uses but does not define.
func (b *Body) captures(outer []*Value, known map[*Value]bool) []*Value {
	define := func(values []*Value) {
		for _, v := range values {
			known[v] = true
		}
	}
	use := func(values []*Value) {
		for _, v := range values {
			if !known[v] {
				known[v] = true
				outer = append(outer, v)
			}
		}
	}
	define(b.Inputs)
	define(b.Others)
	for _, n := range b.Nodes {
		use(n.Inputs)
		for _, inner := range n.Bodies {
			outer = inner.captures(outer, known)
		}
		define(n.Outputs)
	}
	use(b.Outputs)
	return outer
}
