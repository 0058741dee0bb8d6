// Package dim computes with tensor dimensions that may be symbolic.
//
// Every expression has a value under the sizes its [Env] was made with, so any
// question about it has an answer. The Env remembers the answers it gave, and
// [Env.Bind] tells whether they still hold for other sizes. Simplification
// therefore only saves work; correctness never rests on it.
//
// A size that depends on data is an expression whose value is a [Range].
package dim

import (
	"cmp"
	"slices"
)

// Expr is an integer: a constant, or a multiple of a symbolic term. The zero Expr is 0.
// Expressions that are == are equal under all sizes; [Equal] compares values.
type Expr struct {
	n int64
	t *term
}

// Zero and One are the commonest constants.
var Zero, One = Of(0), Of(1)

// Of returns the constant n.
func Of(n int64) Expr { return Expr{n: max(n, -Inf)} }

// Const returns e's value if it is the same under all sizes.
func (e Expr) Const() (int64, bool) { return e.n, e.t == nil }

// Add returns e + f.
func (e Expr) Add(f Expr) Expr {
	switch {
	case e.t == f.t:
		return Expr{1, e.t}.Times(add(e.n, f.n))
	case e == Zero:
		return f
	case f == Zero:
		return e
	}
	addends := append(e.addends(), f.addends()...)
	slices.SortFunc(addends, byTerm)
	var merged []Expr
	for _, a := range addends {
		if last := len(merged) - 1; last >= 0 && merged[last].t == a.t {
			a, merged = merged[last].Add(a), merged[:last]
		}
		if a != Zero {
			merged = append(merged, a)
		}
	}
	switch len(merged) {
	case 0:
		return Zero
	case 1:
		return merged[0]
	}
	// Pulling out the common factor lets 4a+4b be divided by 4, or by a+b.
	var common int64
	for _, a := range merged {
		common = gcd(common, a.n)
	}
	for i := range merged {
		merged[i].n /= common
	}
	return envOf(e, f).intern(sum, merged...).Times(common)
}

// Sub returns e - f.
func (e Expr) Sub(f Expr) Expr { return e.Add(f.Times(-1)) }

// Plus returns e + n.
func (e Expr) Plus(n int64) Expr { return e.Add(Of(n)) }

// Times returns e * n.
func (e Expr) Times(n int64) Expr {
	if n == 0 {
		return Zero
	}
	return Expr{mul(e.n, n), e.t}
}

// Mul returns e * f.
func (e Expr) Mul(f Expr) Expr {
	switch {
	case f.t == nil:
		return e.Times(f.n)
	case e.t == nil:
		return f.Times(e.n)
	}
	return productOf(append(e.factors(), f.factors()...)).Times(mul(e.n, f.n))
}

// Div returns e / f, rounded down. The caller rules out a divisor of 0.
func (e Expr) Div(f Expr) Expr {
	if e == Zero || e.t == nil && f.t == nil {
		return Of(floorDiv(e.n, f.n))
	}
	above := e.factors()
	below := []Expr(nil)
	for _, factor := range f.factors() {
		if i := slices.Index(above, factor); i >= 0 {
			above = slices.Delete(above, i, i+1)
		} else {
			below = append(below, factor)
		}
	}
	common := gcd(e.n, f.n)
	e, f = productOf(above).Times(e.n/common), productOf(below).Times(f.n/common)
	switch {
	case f == One:
		return e
	case e.t == nil && f.t == nil:
		return e.Div(f)
	}
	return envOf(e, f).intern(quotient, e, f)
}

// RoundUp returns the least multiple of a positive unit that is at least e.
func (e Expr) RoundUp(unit int64) Expr { return e.CeilDiv(Of(unit)).Times(unit) }

// CeilDiv returns e / f for a positive f, rounded up.
func (e Expr) CeilDiv(f Expr) Expr {
	if q := e.Div(f); q.Mul(f) == e {
		return q
	}
	return e.Add(f).Plus(-1).Div(f)
}

// Map returns f(e), for a function that never decreases, such as scaling by a real number.
func (e Expr) Map(f func(int64) int64) Expr {
	if e.t == nil {
		return Of(f(e.n))
	}
	return e.t.env.add(&term{kind: mapped, args: []Expr{e}, f: f})
}

// Most returns the largest value that data can give e.
func (e Expr) Most() Expr {
	if e.Exact() {
		return e
	}
	return e.t.env.intern(upper, e)
}

// Min returns the smaller of e and f.
func Min(e, f Expr) Expr { return extreme(least, e, f) }

// Max returns the larger of e and f.
func Max(e, f Expr) Expr { return extreme(greatest, e, f) }

func extreme(k kind, e, f Expr) Expr {
	for range 2 {
		if f == Of(Inf) || e == Of(-Inf) || f.Sub(e).natural() {
			if k == least {
				return e
			}
			return f
		}
		e, f = f, e
	}
	return envOf(e, f).intern(k, e, f)
}

// Simpler returns the simpler of two expressions of equal value.
func Simpler(e, f Expr) Expr {
	if byTerm(f, e) < 0 {
		return f
	}
	return e
}

// natural reports whether e is known to be at least 0 under all sizes.
func (e Expr) natural() bool { return e.n >= 0 && (e.t == nil || e.t.natural) }

// maxWidth keeps a long chain of sums or products linear: wider terms stay whole.
const maxWidth = 16

func (e Expr) addends() []Expr {
	if e.t == nil || e.t.kind != sum || len(e.t.args) > maxWidth {
		return []Expr{e}
	}
	addends := slices.Clone(e.t.args)
	for i, a := range addends {
		addends[i] = a.Times(e.n)
	}
	return addends
}

// factors returns e's symbolic factors, without its coefficient.
func (e Expr) factors() []Expr {
	switch {
	case e.t == nil:
		return nil
	case e.t.kind == product && len(e.t.args) <= maxWidth:
		return slices.Clone(e.t.args)
	}
	return []Expr{{1, e.t}}
}

func productOf(factors []Expr) Expr {
	switch len(factors) {
	case 0:
		return One
	case 1:
		return factors[0]
	}
	slices.SortFunc(factors, byTerm)
	return factors[0].t.env.intern(product, factors...)
}

// byTerm orders constants first, then terms by age.
func byTerm(e, f Expr) int { return cmp.Compare(e.id(), f.id()) }

func (e Expr) id() int {
	if e.t == nil {
		return -1
	}
	return e.t.id
}

func envOf(e, f Expr) *Env { return cmp.Or(e.t, f.t).env }
