package dim

import (
	"math"
	"slices"
)

// What follows serves inference for all sizes at once. Each dimension is then an unknown, like a size that
// depends on data, so an answer that the Env gives holds whatever the sizes.

// Broadcast returns the size that a and b broadcast to. It holds in any run in which they do.
func Broadcast(a, b Expr) Expr {
	var all []Expr
	for _, e := range []Expr{a, b} {
		if e.n == 1 && e.t != nil && e.t.kind == stretched && len(e.t.args) <= maxWidth {
			all = append(all, e.t.args...)
		} else {
			all = append(all, e)
		}
	}
	slices.SortFunc(all, byTerm)
	all = slices.Compact(all)

	// A table of k rows that is cut to e broadcasts with e only where the result is e.
	cutToAnother := func(e Expr) bool {
		if e.n != 1 || e.t == nil || e.t.kind != least {
			return false
		}
		k, other := e.t.args[0], e.t.args[1]
		if k.t != nil {
			k, other = other, k
		}
		return k.t == nil && k.n >= 1 && slices.Contains(all, other)
	}
	kept := slices.DeleteFunc(slices.Clone(all), cutToAnother)
	if len(kept) == 1 {
		return kept[0]
	}
	return envOf(a, b).intern(stretched, kept...)
}

// AssumeNatural records that e is not negative, as is true of a tensor's size in any run that succeeds.
func (e Expr) AssumeNatural() {
	if e.t != nil && e.n > 0 {
		e.t.narrow(Range{0, Inf})
	}
}

func (t *term) narrow(to Range) {
	r := &t.env.own[t.id]
	if narrowed := (Range{max(r.Lo, to.Lo), min(r.Hi, to.Hi)}); narrowed.Lo <= narrowed.Hi {
		*r = narrowed
		t.natural = t.natural || r.Lo >= 0
	}
}

// Narrowed returns e's range once unknowns that cancel are left out, and remembers it.
// Ranges alone cannot tell that h - 2×⌊h/2⌋ is 0 or 1, since they forget that both h are the same.
func (e Expr) Narrowed() Range {
	if e.Peek().Exact() {
		return e.Peek()
	}
	l := line{slopes: map[*term]float64{}, budget: maxLineTerms}
	l.add(Expr{1, e.t}, 1)
	for _, t := range l.order {
		r := t.env.own[t.id]
		if l.slopes[t] != 0 && max(magnitude(r.Lo), magnitude(r.Hi)) > maxLineRange {
			return e.Peek()
		}
		l.shift(l.slopes[t], float64(r.Lo), float64(r.Hi))
	}
	const rounding = 1e-3 // far above the error of the sums, and far below 1
	if max(-l.lo, l.hi) <= maxLineRange {
		e.t.narrow(Range{int64(math.Ceil(l.lo - rounding)), int64(math.Floor(l.hi + rounding))})
	}
	return e.Peek()
}

// Limits that keep a line quick to find, and exact in floating point.
const (
	maxLineTerms = 256
	maxLineRange = 1 << 30
)

// line is a sum of multiples of terms, and of something from lo to hi.
type line struct {
	slopes map[*term]float64
	order  []*term
	lo, hi float64
	budget int
}

// shift adds a multiple of something from lo to hi.
func (l *line) shift(factor, lo, hi float64) {
	l.lo += min(factor*lo, factor*hi)
	l.hi += max(factor*lo, factor*hi)
}

// add adds a multiple of e.
func (l *line) add(e Expr, factor float64) {
	factor *= float64(e.n)
	l.budget--
	switch t := e.t; {
	case t == nil:
		l.shift(factor, 1, 1)
	case l.budget > 0 && t.kind == sum:
		for _, a := range t.args {
			l.add(a, factor)
		}
	case l.budget > 0 && t.kind == quotient && t.args[1].t == nil && t.args[1].n > 0:
		// Rounding down takes off less than 1.
		divisor := float64(t.args[1].n)
		l.add(t.args[0], factor/divisor)
		l.shift(factor, -(divisor-1)/divisor, 0)
	default:
		if _, seen := l.slopes[t]; !seen {
			l.order = append(l.order, t)
		}
		l.slopes[t] += factor
	}
}

// Operation says how an expression is made of others.
type Operation uint8

// The operations. Quotient rounds down, and Stretched is the result of [Broadcast].
const (
	Opaque Operation = iota // a symbol, or a size that no formula gives
	Sum
	Product
	Quotient
	Least
	Greatest
	Stretched
)

var operationOf = map[kind]Operation{
	sum: Sum, product: Product, quotient: Quotient, least: Least, greatest: Greatest, stretched: Stretched,
}

// Factor returns e as a multiple of a term, which is One if e is constant.
func (e Expr) Factor() (coefficient int64, term Expr) { return e.n, Expr{1, e.t} }

// Operands takes apart the term that [Expr.Factor] returns. The operands must not be changed.
func (e Expr) Operands() (Operation, []Expr) {
	if e.t == nil || operationOf[e.t.kind] == Opaque {
		return Opaque, nil
	}
	return operationOf[e.t.kind], e.t.args
}
