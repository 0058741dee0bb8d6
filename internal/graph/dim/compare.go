package dim

type question struct {
	e    Expr
	test test
}

type test uint8

const (
	isNegative test = iota
	isZero
	mayBeZero
	isExact
	isBounded
)

func (t test) holds(r Range) bool {
	return [...]bool{
		isNegative: r.Hi < 0,
		isZero:     r == Range{},
		mayBeZero:  r.Lo <= 0 && r.Hi >= 0,
		isBounded:  r.Hi < Inf,
		isExact:    r.Exact(),
	}[t]
}

// ask answers a question about e's present value, and remembers that it did.
func ask(e Expr, t test) bool {
	answer := t.holds(e.Peek())
	if e.t != nil {
		e.t.env.answers[question{e, t}] = answer
	}
	return answer
}

// Peek returns e's present value. Unlike the comparisons it is not remembered,
// so it is for messages and must not decide anything.
func (e Expr) Peek() Range {
	if e.t == nil {
		return Range{e.n, e.n}
	}
	return e.t.env.own.Range(e)
}

// Less reports whether e < f, whatever the data.
func Less(e, f Expr) bool { return e != f && ask(e.Sub(f), isNegative) }

// Equal reports whether e = f, whatever the data.
func Equal(e, f Expr) bool { return e == f || ask(e.Sub(f), isZero) }

// MayEqual reports whether e = f for some data.
func MayEqual(e, f Expr) bool { return e == f || ask(e.Sub(f), mayBeZero) }

// Exact reports whether e has one value, whatever the data.
func (e Expr) Exact() bool { return ask(e, isExact) }

// Bounded reports whether e has an upper bound that fits in 64 bits.
func (e Expr) Bounded() bool { return ask(e, isBounded) }

// Int returns e's value, unless it depends on data. What is built on the result
// holds only for sizes that give the same value, so prefer to compute with e itself.
func (e Expr) Int() (int64, bool) {
	n := e.Peek().Hi
	return n, e.t == nil || e.Exact() && Equal(e, Of(n))
}
