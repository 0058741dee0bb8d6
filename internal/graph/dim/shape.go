package dim

import (
	"slices"
	"strconv"
	"strings"
)

// Shape is a tensor's dimensions. A scalar has none.
type Shape []Expr

// ShapeOf returns a constant shape.
func ShapeOf(sizes ...int64) Shape {
	s := make(Shape, len(sizes))
	for i, n := range sizes {
		s[i] = Of(n)
	}
	return s
}

// Elements returns the product of the dimensions.
func (s Shape) Elements() Expr {
	n := One
	for _, e := range s {
		n = n.Mul(e)
	}
	return n
}

// Holding returns s for a tensor that is known to have so many elements. If several of its sizes
// depend on data, they cannot all be at their largest at once, and Elements of the result knows that.
func (s Shape) Holding(elements Expr) Shape {
	all := s.Elements()
	if all == elements || all.Exact() || !Less(elements.Most(), all.Most()) {
		return s
	}
	inexact := func(e Expr) bool { return !e.Exact() }
	unbounded := func(e Expr) bool { return !e.Bounded() }
	if slices.ContainsFunc(s, unbounded) {
		return s
	}
	// The limit belongs to the product of all the factors. One new factor makes that product this tensor's own.
	env := all.t.env
	at := slices.IndexFunc(s, inexact)
	limit := elements.Most().Div(Of(s.With(at, One).Elements().n))
	s = s.With(at, env.add(&term{kind: between, args: []Expr{s[at], s[at]}}))
	if own := s.Elements().t; own != nil {
		own.limit = &limit
		env.own[own.id] = env.own.eval(own)
	}
	return s
}

// Static reports whether every dimension is a constant.
func (s Shape) Static() bool {
	return !slices.ContainsFunc(s, func(e Expr) bool { return e.t != nil })
}

// Along returns one dimension, or 1 if there is no such axis. A negative axis counts from the end.
func (s Shape) Along(axis int) Expr {
	if axis < 0 {
		axis += len(s)
	}
	if axis < 0 || axis >= len(s) {
		return One
	}
	return s[axis]
}

// With returns a copy of s with one dimension replaced.
func (s Shape) With(axis int, e Expr) Shape {
	s = slices.Clone(s)
	s[axis] = e
	return s
}

// Ints returns every dimension's value, as [Expr.Int] does.
func (s Shape) Ints() ([]int64, bool) {
	sizes := make([]int64, len(s))
	for i, e := range s {
		var ok bool
		if sizes[i], ok = e.Int(); !ok {
			return nil, false
		}
	}
	return sizes, true
}

// String prints the present values, as in [1,≤300,4].
func (s Shape) String() string {
	parts := make([]string, len(s))
	for i, e := range s {
		parts[i] = e.String()
	}
	return "[" + strings.Join(parts, ",") + "]"
}

// String prints the present value, its bound, or ? if it has none.
func (e Expr) String() string {
	switch r := e.Peek(); {
	case r.Exact():
		return strconv.FormatInt(r.Hi, 10)
	case r.Hi < Inf:
		return "≤" + strconv.FormatInt(r.Hi, 10)
	}
	return "?"
}
