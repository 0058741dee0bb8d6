package transform

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// The inputs of an attention node.
const (
	queryInput = iota
	keyInput
	valueInput
)

// fuseKVCache finds attention whose keys and values are state, reordered by beam and extended by each call.
// The plugin then appends to the state in place, shares heads without repeating them, and takes the axes in any order.
func fuseKVCache(u *Unit) error {
	if !u.readCachesDirectly() {
		return nil
	}
	assigns := map[*graph.Value]*graph.Node{}
	for n := range u.Graph.AllNodes() {
		if n.Op == op.Assign {
			assigns[n.Input(0)] = n
		}
		// The shape of a cache needs no tensor but the state.
		if n.Op == op.Shape && n.Input(0) != nil {
			if state := stateBehind(n.Inputs[0]); state != nil {
				n.Inputs[0] = state
			}
		}
	}
	if err := u.DropDeadNodes(); err != nil {
		return err
	}
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		keys, values := presentOf(n, keyInput), presentOf(n, valueInput)
		direct := keys != nil && values != nil && keys == n.Inputs[keyInput] && values == n.Inputs[valueInput]
		if !direct || keys == values || assigns[keys] == nil || assigns[values] == nil {
			return
		}
		var nodes []*graph.Node
		for _, present := range []*graph.Value{keys, values} {
			concat := present.Producer
			nodes = append(nodes, concat.Inputs[0].Producer, concat, assigns[present])
		}
		fused := u.Fuse(graph.Node{Op: op.ScaledDotProductAttention, Type: cacheAttentionType}, append(nodes, n)...)
		if fused != nil {
			toFront(fused.Inputs, n.Inputs[queryInput])
		}
	})
	return nil
}

// readCachesDirectly makes attention read its caches without the nodes that
// repeat or transpose them, and reports whether it found any.
func (u *Unit) readCachesDirectly() (found bool) {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		keys, values := presentOf(n, keyInput), presentOf(n, valueInput)
		if keys == nil || values == nil {
			return
		}
		queries := u.Feeder(n.Inputs[queryInput])
		if order := u.permutationOf(pass.Producer(n.Inputs[keyInput])); order != nil {
			// All three must be transposed alike.
			if !u.Transposes(queries, order...) || !u.Transposes(pass.Producer(n.Inputs[valueInput]), order...) {
				return
			}
			n.Inputs[queryInput] = queries.Inputs[0]
		}
		n.Inputs[keyInput] = keys
		n.Inputs[valueInput] = values
		found = true
	})
	return found
}

// presentOf returns the value concat(gather(state), new) that input i of an attention node
// repeats or transposes, or nil.
func presentOf(n *graph.Node, i int) *graph.Value {
	if !pass.Is(n, op.ScaledDotProductAttention) || pass.Result(n) == nil || len(n.Parts) > 0 {
		return nil
	}
	v := n.Input(i)
	if from := pass.Producer(v); pass.Is(from, op.Transpose) {
		v = from.Inputs[0]
	}
	for range maxPattern {
		from := pass.Producer(v)
		switch {
		case pass.IsView(from), pass.Is(from, op.Expand):
			v = from.Input(0)
		case pass.Is(from, op.Mul) && pass.Is(pass.Producer(from.Inputs[1]), op.Expand): // a product with ones
			v = from.Inputs[0]
		case pass.Is(from, op.Concat) && len(v.Shape) == 4 && stateBehind(v) != nil:
			return v
		default:
			return nil
		}
	}
	return nil
}

// stateBehind returns the state of which v is the reordering by beam, or that with new tokens added. Else it is nil.
func stateBehind(v *graph.Value) *graph.Value {
	from := pass.Producer(v)
	if pass.Is(from, op.Concat) {
		from = pass.Producer(from.Inputs[0])
	}
	if pass.Is(from, op.Gather) && from.Inputs[0].Kind == graph.State {
		return from.Inputs[0]
	}
	return nil
}

// An Append is the extension of one variable of a KV cache by an attention node.
type Append struct {
	Assign       *graph.Node
	Past, Tokens dim.Expr // the length of the cache before and after
}

// Appends returns the assignments of state that a fused attention node makes by appending to it.
func Appends(n *graph.Node) []Append {
	if n.Type != cacheAttentionType {
		return nil
	}
	var all []Append
	for _, part := range n.Parts {
		if part.Op != op.Assign {
			continue
		}
		present := part.Inputs[0]
		past := present.Producer.Inputs[0]
		if axis, ok := axisOf(present.Producer, len(past.Shape), 0); ok && len(past.Shape) == len(present.Shape) {
			all = append(all, Append{Assign: part, Past: past.Shape[axis], Tokens: present.Shape[axis]})
		}
	}
	return all
}
