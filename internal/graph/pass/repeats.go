package pass

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// Repeats eliminates common subexpressions. Exporters repeat the arithmetic of shapes, and often make one mask again
// in every layer. It remembers the constants that it has compared, so one should serve all the rounds on a graph.
type Repeats struct {
	// MaxElements is the size of the largest initializers that count as one if their contents are equal.
	MaxElements int64
	// May says whether the runtime lets first stand for n, which has the same operator, attributes and inputs.
	May func(first, n *graph.Node) bool

	identities map[*graph.Value]int // of initializers: see identity
	byContents map[string]int       // the identities of the small ones
}

// Merge keeps the first of the nodes in each graph that compute the same from the same, and makes the readers of the
// others read it. A node that writes an output stays. It reports whether any node went.
func (r *Repeats) Merge(u *Unit) (merged bool) {
	if r.identities == nil {
		r.identities = map[*graph.Value]int{}
		r.byContents = map[string]int{}
	}
	// A node in one body is out of the others' sight, so the graph is part of the key. The top graph's is nil.
	owner := map[*graph.Node]*graph.Graph{}
	for g := range Graphs(u.Graph) {
		for i := 0; g != u.Graph && i < len(g.Nodes); i++ {
			owner[g.Nodes[i]] = g
		}
	}
	type expression struct {
		graph *graph.Graph
		text  string
	}
	first := map[expression]*graph.Node{}
	firstReader := make([]*graph.Node, u.NumValues)
	described := make([]bool, u.NumValues)

	u.Rewrite(Forwards, func(n *graph.Node) {
		if n.Op == "" || n.Bodies != nil || ops.Lookup(n.Op).Varies {
			return
		}
		// Describing a node is the slow part, and twins read the same tensors. So it waits until a second node
		// reads the same first activation, which in most graphs few do.
		if at := slices.IndexFunc(n.Inputs, isComputed); at >= 0 && !described[n.Inputs[at].ID] {
			id := n.Inputs[at].ID
			earlier := firstReader[id]
			if earlier == nil {
				firstReader[id] = n
				return
			}
			first[expression{owner[earlier], r.describe(u, earlier)}] = earlier
			described[id] = true
		}

		key := expression{owner[n], r.describe(u, n)}
		twin := first[key]
		if twin == nil {
			first[key] = n
			return
		}
		isOutput := func(v *graph.Value) bool { return v != nil && u.Use(v).Output }
		if slices.ContainsFunc(n.Outputs, isOutput) || !r.May(twin, n) {
			return
		}
		for i, v := range n.Outputs {
			if v != nil {
				u.Alias(v, twin.Outputs[i])
			}
		}
		u.Replace(n)
		merged = true
	})
	return merged
}

func isComputed(v *graph.Value) bool { return v != nil && !IsConstant(v) }

// describe returns a text that two nodes have in common if they compute the same.
func (r *Repeats) describe(u *Unit, n *graph.Node) string {
	text := append(make([]byte, 0, 64), n.Op...)
	for _, v := range n.Outputs {
		text = append(text, '>')
		if v == nil {
			text = append(text, '_')
		}
	}
	for _, v := range n.Inputs {
		text = binary.AppendVarint(append(text, '<'), int64(r.identity(u, v)))
	}
	for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
		value := n.Attrs[name]
		if tensor, ok := value.(*graph.Value); ok {
			value = r.describeStored(tensor)
		}
		text = fmt.Appendf(text, " %q=%#v", name, value)
	}
	return string(text)
}

// describeStored returns the contents of a small stored tensor as text, and else a text of its own.
func (r *Repeats) describeStored(v *graph.Value) string {
	const widestBytes = 8
	if v.Weight != nil && v.Weight.Bytes <= widestBytes*r.MaxElements {
		if x, err := v.Load(); err == nil && x.Type.Numeric() && int64(x.Len()) <= r.MaxElements {
			return fmt.Sprint(x.Type, x.Shape) + string(x.Data)
		}
	}
	return fmt.Sprintf("%p", v)
}

// identity returns v's ID or, for a small initializer, that of the first with the same contents.
func (r *Repeats) identity(u *Unit, v *graph.Value) int {
	if v == nil {
		return -1
	}
	if !IsInitializer(v) {
		return v.ID
	}
	if id, ok := r.identities[v]; ok {
		return id
	}
	text := r.describeStored(v)
	// A constant that was folded by size alone stores nothing, but inference may know its integers.
	if ints, ok := u.Settled(v); ok && v.Weight == nil && int64(len(ints)) <= r.MaxElements {
		x := Blank(v)
		for i, n := range ints {
			x.SetInt(i, n)
		}
		text = r.describeStored(graph.Stored("", x))
	}
	if _, seen := r.byContents[text]; !seen {
		r.byContents[text] = v.ID
	}
	r.identities[v] = r.byContents[text]
	return r.identities[v]
}
