package dim

import (
	"encoding/binary"
	"slices"
)

type kind uint8

const (
	symbol kind = iota
	between
	sum
	product
	quotient
	least
	greatest
	mapped
	upper
	stretched
	swept
	totalled
)

type term struct {
	env     *Env
	id      int // arguments have lower IDs
	kind    kind
	natural bool
	name    string
	args    []Expr
	f       func(int64) int64
	path    []*term // from a counter to args[0]; see Expr.Over
	limit   *Expr   // an upper bound beyond what the arguments give; see Shape.Holding
}

// Env holds the symbols of one compilation, their sizes, and the answers given about them.
// Once no more expressions are built or compared, goroutines may share it.
type Env struct {
	terms   []*term
	byKey   map[string]*term
	own     Binding
	answers map[question]bool
}

// NewEnv returns an Env with no symbols.
func NewEnv() *Env {
	return &Env{byKey: map[string]*term{}, answers: map[question]bool{}}
}

// Symbol returns the named dimension, giving it a size if it is new.
func (env *Env) Symbol(name string, size int64) Expr {
	key := string(rune(symbol)) + name
	if env.byKey[key] == nil {
		env.byKey[key] = env.add(&term{kind: symbol, name: name}).t
		env.own[len(env.own)-1] = Range{size, size}
	}
	return Expr{1, env.byKey[key]}
}

// Between returns a new size that depends on data, and is at least lo and at most hi.
func (env *Env) Between(lo, hi Expr) Expr {
	if lo == hi {
		return lo
	}
	return env.add(&term{kind: between, args: []Expr{lo, hi}})
}

// Derived returns n as an expression that is not constant. It is for a result
// worked out from the values of symbols, which [Expr.Int] has therefore fixed.
func (env *Env) Derived(n int64) Expr { return env.intern(between, Of(n), Of(n)) }

func (env *Env) intern(k kind, args ...Expr) Expr {
	key := appendKey(make([]byte, 0, 64), k, args)
	t := env.byKey[string(key)]
	if t == nil {
		t = env.add(&term{kind: k, args: slices.Clone(args)}).t
		env.byKey[string(key)] = t
	}
	return Expr{1, t}
}

func appendKey(key []byte, k kind, args []Expr) []byte {
	key = append(key, byte(k))
	for _, a := range args {
		key = binary.AppendVarint(key, a.n)
		key = binary.AppendVarint(key, int64(a.id()))
	}
	return key
}

func (env *Env) add(t *term) Expr {
	t.env = env
	t.id = len(env.terms)
	switch t.kind {
	case between, swept, totalled:
		t.natural = t.args[0].natural()
	case greatest:
		t.natural = slices.ContainsFunc(t.args, Expr.natural)
	case mapped:
	default:
		t.natural = !slices.ContainsFunc(t.args, func(a Expr) bool { return !a.natural() })
	}
	env.terms = append(env.terms, t)
	env.own = append(env.own, env.own.eval(t))
	return Expr{1, t}
}

// Binding gives every expression of an Env its value under one set of sizes.
type Binding []Range

// Binding returns the values under the sizes that the symbols were made with.
func (env *Env) Binding() Binding { return env.own }

// Bind returns the values under other sizes; a symbol that is not named keeps its own.
// It reports false, beside those values, if an answer that the Env gave would now be different.
func (env *Env) Bind(sizes map[string]int64) (Binding, bool) {
	b := slices.Clone(env.own)
	for i, t := range env.terms {
		if t.kind != symbol {
			b[i] = b.eval(t)
		} else if size, ok := sizes[t.name]; ok {
			b[i] = Range{size, size}
		}
	}
	for q, answer := range env.answers {
		if q.test.holds(b.Range(q.e)) != answer {
			return b, false
		}
	}
	return b, true
}

// Range returns the value of e.
func (b Binding) Range(e Expr) Range {
	if e.t == nil {
		return Range{e.n, e.n}
	}
	return corners(b[e.t.id], Range{e.n, e.n}, mul)
}

// Sizes returns the largest value of each dimension of s.
func (b Binding) Sizes(s Shape) []int64 {
	sizes := make([]int64, len(s))
	for i, e := range s {
		sizes[i] = b.Range(e).Hi
	}
	return sizes
}

// Elements returns the most elements that a tensor of shape s has. That can be
// less than the product of its Sizes. Unlike [Shape.Elements], it adds nothing to the Env.
func (b Binding) Elements(s Shape) int64 {
	most := int64(1)
	for _, e := range s {
		most = mul(most, b.Range(e).Hi)
	}
	if b.Exact(s) {
		return most
	}
	coefficient := int64(1)
	var factors []Expr
	for _, e := range s {
		coefficient = mul(coefficient, e.n)
		factors = append(factors, e.factors()...)
	}
	slices.SortFunc(factors, byTerm)
	if t := factors[0].t.env.byKey[string(appendKey(nil, product, factors))]; t != nil && t.id < len(b) {
		return min(most, b.Range(Expr{coefficient, t}).Hi)
	}
	return most
}

// Exact reports whether each dimension of s has one value, whatever the data.
func (b Binding) Exact(s Shape) bool {
	return !slices.ContainsFunc(s, func(e Expr) bool { return !b.Range(e).Exact() })
}

var combine = [...]func(a, b Range) Range{
	between:  func(a, b Range) Range { return Range{min(a.Lo, b.Hi), b.Hi} },
	sum:      func(a, b Range) Range { return Range{add(a.Lo, b.Lo), add(a.Hi, b.Hi)} },
	product:  func(a, b Range) Range { return corners(a, b, mul) },
	quotient: divideRanges,
	least:    func(a, b Range) Range { return Range{min(a.Lo, b.Lo), min(a.Hi, b.Hi)} },
	greatest: func(a, b Range) Range { return Range{max(a.Lo, b.Lo), max(a.Hi, b.Hi)} },

	stretched: func(a, b Range) Range { return Range{min(a.Lo, b.Lo), max(a.Hi, b.Hi)} },
}

func (b Binding) eval(t *term) Range {
	if t.kind == symbol {
		return Range{}
	}
	if t.kind == swept || t.kind == totalled {
		return b.sweep(t)
	}
	r := b.Range(t.args[0])
	if t.kind == mapped {
		return Range{t.f(r.Lo), t.f(r.Hi)}
	}
	if t.kind == upper {
		return Range{r.Hi, r.Hi}
	}
	for _, a := range t.args[1:] {
		r = combine[t.kind](r, b.Range(a))
	}
	if t.limit != nil {
		r = combine[least](r, b.Range(*t.limit))
	}
	return r
}
