package pass

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// A Match follows a pattern from its last node towards its input, and collects the nodes on the way.
// After a step fails, the later ones return nil, so a pattern reads like its formula and is checked once, at the end.
// This finds x · sigmoid(x), given the product and its operands:
//
//	m := &Match{Nodes: []*graph.Node{product}}
//	m.Require(m.Unary(gate, op.Sigmoid) == x)
//	if !m.Failed {
//		u.Fuse(as, u.InOrder(m.Nodes)...)
//	}
type Match struct {
	Nodes  []*graph.Node // the last comes first
	Failed bool
}

// Require fails the match unless ok.
func (m *Match) Require(ok bool) { m.Failed = m.Failed || !ok }

// Through returns the producer of v, which must apply one of the operators. If not, it returns an empty node.
func (m *Match) Through(v *graph.Value, operators ...graph.Op) *graph.Node {
	n := Producer(v)
	m.Require(Is(n, operators...))
	if m.Failed {
		return &graph.Node{}
	}
	m.Nodes = append(m.Nodes, n)
	return n
}

// Unary returns x, where v is operator(x).
func (m *Match) Unary(v *graph.Value, operator graph.Op) *graph.Value {
	return m.Through(v, operator).Input(0)
}

// WithConstant returns x, where v is an operator's result on x and on an initializer.
func (m *Match) WithConstant(v *graph.Value, operator graph.Op) *graph.Value {
	n := m.Through(v, operator)
	x := Operand(n)
	m.Require(x != nil && IsInitializer(Other(n, x)))
	return x
}

// OptionalCast returns what v is a Cast of, or else v.
func (m *Match) OptionalCast(v *graph.Value) *graph.Value {
	if Is(Producer(v), op.Cast) {
		return m.Unary(v, op.Cast)
	}
	return v
}

// Upstream follows v back through at most so many nodes that accept allows, that feed nothing else and that have
// one variable input. It returns them, the last first, and the value at which it stopped.
func (u *Unit) Upstream(v *graph.Value, most int, accept func(*graph.Node) bool) ([]*graph.Node, *graph.Value) {
	var nodes []*graph.Node
	for len(nodes) < most {
		n := u.Feeder(v)
		if n == nil || !accept(n) || Operand(n) == nil {
			break
		}
		nodes = append(nodes, n)
		v = Operand(n)
	}
	return nodes, v
}

// Operands returns both orders of a binary node's inputs, for patterns in which either may come first.
func Operands(n *graph.Node) [2][2]*graph.Value {
	return [2][2]*graph.Value{{n.Input(0), n.Input(1)}, {n.Input(1), n.Input(0)}}
}

// IsInitializer reports whether v is a constant that a rewrite may rely on: one that no caller can replace.
func IsInitializer(v *graph.Value) bool {
	return IsConstant(v) && (v.Weight == nil || !v.Weight.Overridable)
}

// Contents returns the elements of a stored numeric constant, if it has at most so many and they are at hand.
func Contents(v *graph.Value, most int64) (graph.Tensor, bool) {
	if !IsConstant(v) || v.Weight == nil || !v.Type.Numeric() {
		return graph.Tensor{}, false
	}
	if count, fixed := v.Shape.Elements().Const(); !fixed || count > most {
		return graph.Tensor{}, false
	}
	x, err := v.Load()
	return x, err == nil // analysis works without the weights file
}

// Compose returns the permutation of axes that does the work of one and then another, of the same length.
func Compose(first, then []int64) []int64 {
	both := make([]int64, len(then))
	for i, axis := range then {
		both[i] = first[axis]
	}
	return both
}
