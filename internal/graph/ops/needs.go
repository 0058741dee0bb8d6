package ops

import (
	"errors"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A graph can run piece by piece along an axis if each operator can make a range of that axis from a part of its inputs.
// For y = MatMul(a, b), with a of shape [batch, rows, depth] and b of [depth, columns]:
//
//	y[i:j]        needs a[i:j] and the whole of b
//	y[:, i:j]     needs a[:, i:j] and the whole of b
//	Softmax(y)    passes both axes on, and blocks the last: each of its results depends on all the columns
//
// Every rewrite of a file rests on these rules. They compare sizes as expressions, never by their present values.

// Access is how much of an input a range of the output needs.
type Access uint8

// The kinds of access.
const (
	// Whole is the same for every range. An absent input has it too.
	Whole Access = iota
	// Sliced is the same range of Axis. If that axis has another expression for its length
	// than the output's, it may prove to be 1 when the model runs, and then serves every range.
	Sliced
	// Windowed: output i reads the input from i×Stride - Before on, as a convolution does.
	Windowed
	// Spread: input i adds to the output from i×Stride - Before on, as in a transposed convolution or an enlargement.
	Spread
	// Sizes lists sizes of the output, and must be restated for the range.
	Sizes
)

// A Need is what a range of one axis of a node's outputs needs of one input.
type Need struct {
	Access Access
	Axis   int    // of the input, unless it is Whole or Sizes
	Window Window // if it is Windowed or Spread
}

var (
	errNoNeeds = errors.New("there is no rule for running it in pieces")
	errMixes   = errors.New("its results along that axis depend on each other, or on their place")
)

// Needs returns what a range of an axis of n's first output needs of each input. Any other output is cut along
// the axis of the same number. An error says why the node blocks, as it does wherever there is no rule.
// The node is one that inference saw. Needs may add to the Env.
func (in *Inferred) Needs(n *graph.Node, axis int) ([]Need, error) {
	rule := needRules[n.Op]
	if rule == nil && rules[n.Op].Storage == MayOverwrite {
		rule = elementwiseNeeds
	}
	unseen := func(v *graph.Value) bool { return v != nil && v.ID >= len(in.facts) }
	if rule == nil || n.Output(0) == nil || slices.ContainsFunc(slices.Concat(n.Inputs, n.Outputs), unseen) {
		return nil, errNoNeeds
	}
	if in.Opaque(n) || axis < 0 || axis >= len(n.Outputs[0].Shape) {
		return nil, errNoNeeds
	}
	q := &query{Context: &Context{Node: n, inf: in.inference}, axis: axis, out: n.Outputs[0].Shape}
	q.needs = make([]Need, len(n.Inputs))
	if err := q.Do(func(*Context) { rule(q) }); err != nil {
		return nil, err
	}
	for _, v := range n.Outputs {
		if v != nil && (axis >= len(v.Shape) || v.Shape[axis] != q.out[axis]) {
			return nil, errMixes
		}
	}
	return q.needs, nil
}

// query asks a rule about one axis of a node's output. An input is Whole unless the rule says otherwise.
type query struct {
	*Context
	axis  int
	out   dim.Shape
	needs []Need
}

// only blocks unless ok.
func (q *query) only(ok bool) {
	if !ok {
		panic(failure{errMixes})
	}
}

// fromEnd returns how many axes follow the one that is asked about.
func (q *query) fromEnd() int { return len(q.out) - 1 - q.axis }

// slice cuts an axis of input i, which may be absent.
func (q *query) slice(i, axis int) {
	if q.Has(i) {
		q.only(axis >= 0 && axis < len(q.Shape(i)))
		q.needs[i] = Need{Access: Sliced, Axis: axis}
	}
}

// align cuts the inputs that broadcast to the output, on the axis that lies as far from the end.
// One that lacks the axis, or has it once for all, stays whole.
func (q *query) align(inputs ...int) {
	for _, i := range inputs {
		if !q.Has(i) {
			continue
		}
		s := q.Shape(i)
		if at := len(s) - 1 - q.fromEnd(); at >= 0 && s[at] != dim.One {
			q.slice(i, at)
		}
	}
}

// restate marks input i as a list of the output's sizes. A list in an attribute cannot be restated.
func (q *query) restate(i int) {
	q.only(q.Has(i))
	q.needs[i].Access = Sizes
}

// single reports whether input i is absent, or has one element.
func (q *query) single(i int) bool { return !q.Has(i) || q.Shape(i).Elements() == dim.One }

// oneOutput reports whether the node gives nothing but its first output.
func (q *query) oneOutput() bool {
	return !slices.ContainsFunc(q.Node.Outputs[1:], func(v *graph.Value) bool { return v != nil })
}

// Locate follows an axis through a change of shape. The axis has so many positions before it, counted as the product
// of the earlier sizes. It lies within the returned axis of s, whose size is outer × length × some inner factor.
//
// The batch of [batch, 12, rows] has 1 before it, and lies in axis 0 of [batch×12, rows] with an outer factor of 1.
func Locate(s dim.Shape, before, length dim.Expr) (axis int, outer dim.Expr, ok bool) {
	divides := func(part, whole dim.Expr) bool { return part != dim.Zero && whole.Div(part).Mul(part) == whole }
	earlier := dim.One
	for axis, size := range s {
		if !divides(earlier, before) {
			break
		}
		if outer = before.Div(earlier); divides(outer.Mul(length), size) {
			return axis, outer, true
		}
		earlier = earlier.Mul(size)
	}
	return 0, dim.Zero, false
}
