package dim

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// operations pair each symbolic operation with its meaning.
var operations = []struct {
	symbolic func(a, b Expr) Expr
	concrete func(a, b int64) int64
}{
	{Expr.Add, func(a, b int64) int64 { return a + b }},
	{Expr.Sub, func(a, b int64) int64 { return a - b }},
	{Expr.Mul, func(a, b int64) int64 { return a * b }},
	{Min, func(a, b int64) int64 { return min(a, b) }},
	{Max, func(a, b int64) int64 { return max(a, b) }},
	{
		func(a, b Expr) Expr { return a.Div(Max(b, One)) },
		func(a, b int64) int64 { b = max(b, 1); return (a - (a%b+b)%b) / b },
	},
	{
		func(a, b Expr) Expr { return a.CeilDiv(Max(b, One)) },
		func(a, b int64) int64 { b = max(b, 1); return (a + (-a%b+b)%b) / b },
	},
}

// Random formulas over two symbols and a size that depends on data are built at one
// set of sizes, and must hold the true value at another.
func TestSimplificationKeepsValues(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for trial := range 5000 {
		env := NewEnv()
		x, y := env.Symbol("x", rng.Int64N(9)), env.Symbol("y", rng.Int64N(9))
		sizes := map[string]int64{"x": rng.Int64N(9), "y": rng.Int64N(9)}
		k := rng.Int64N(13) - 6
		withData := trial%2 == 0
		exprs := []Expr{x, y, Of(k), Of(4)}
		values := []int64{sizes["x"], sizes["y"], k, 4}
		if withData {
			exprs = append(exprs, env.Between(Zero, x))
			values = append(values, rng.Int64N(sizes["x"]+1))
		}
		for range 7 {
			op := operations[rng.IntN(len(operations))]
			i := rng.IntN(len(exprs))
			j := rng.IntN(len(exprs))
			if v := op.concrete(values[i], values[j]); v > -1e6 && v < 1e6 {
				exprs = append(exprs, op.symbolic(exprs[i], exprs[j]))
				values = append(values, v)
			}
		}
		b, ok := env.Bind(sizes)
		if !ok {
			t.Fatal("Bind refused, though nothing was compared")
		}
		for i, e := range exprs {
			if r := b.Range(e); values[i] < r.Lo || values[i] > r.Hi || !withData && !r.Exact() {
				t.Fatalf("trial %d: expression %d is %v, want %d", trial, i, r, values[i])
			}
		}
	}
}

func TestReshapeArithmeticCancels(t *testing.T) {
	env := NewEnv()
	batch := env.Symbol("batch", 2)
	seq := env.Symbol("seq", 3)
	past := env.Symbol("past", 5)
	total := seq.Add(past)
	for name, pair := range map[string][2]Expr{
		"a free size":   {Shape{batch, total, Of(768)}.Elements().Div(Shape{total, batch, Of(12)}.Elements()), Of(64)},
		"a difference":  {total.Sub(past), seq},
		"a common part": {seq.Times(4).Add(past.Times(4)).Div(Of(4)), total},
		"a clamp":       {Min(Max(seq, Zero), Of(Inf)), seq},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s was not simplified", name)
		}
	}
}

func TestBindKeepsAnswers(t *testing.T) {
	env := NewEnv()
	seq, total := env.Symbol("seq", 128), env.Symbol("total", 128)
	if !Equal(seq, total) || !Less(seq, Of(513)) {
		t.Fatal("wrong answers at the first sizes")
	}
	for _, tt := range []struct {
		seq, total int64
		want       bool
	}{{1, 1, true}, {512, 512, true}, {513, 513, false}, {64, 65, false}} {
		if _, ok := env.Bind(map[string]int64{"seq": tt.seq, "total": tt.total}); ok != tt.want {
			t.Errorf("Bind(%d, %d) = %v, want %v", tt.seq, tt.total, ok, tt.want)
		}
	}
}

func TestArithmeticNeverWraps(t *testing.T) {
	huge := Of(1 << 32).Mul(Of(1 << 32))
	beyond := []Expr{huge, huge.Plus(-1), huge.Div(Of(1 << 40)), Of(Inf - 1).Plus(2)}
	for i, e := range append(beyond, NewEnv().Symbol("n", 1<<62).Times(4)) {
		if e.Bounded() {
			t.Errorf("expression %d is %v, want an overflow", i, e)
		}
	}
}

func lookup(name string) (Expr, error) {
	if size, ok := map[string]int64{"seq": 7, "past.len": 10, "range": 3}[name]; ok {
		return Of(size), nil
	}
	return Zero, fmt.Errorf("no %s", name)
}

func TestParse(t *testing.T) {
	for formula, want := range map[string]string{
		"010":                "10",
		" past.len + seq*2 ": "24",
		"(seq+1)//2":         "4",
		"seq/2":              "3",
		"ceiling(seq/2)":     "4",
		"floor(seq/2)+range": "6",
		"Max(1, seq-9)":      "1",
		"seq%4":              "3",
		"-seq":               "-7",

		"":      "not a whole number",
		"1.5":   "not a whole number",
		"1,000": "not a whole number",
		"1e3":   "not a whole number",
		"seq/0": "not a whole number", "seq**2": "not a whole number", "9223372036854775808": "not a whole number",
		"other+1": "no other", strings.Repeat("(", 2000): "1000 characters",
	} {
		e, err := Parse(formula, lookup)
		if err == nil && e.String() != want || err != nil && (len(want) < 3 || !strings.Contains(err.Error(), want)) {
			t.Errorf("Parse(%.20q) = %v, %v; want %s", formula, e, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("max(seq, ceiling((past.len+1)//2)) % 3")
	f.Fuzz(func(t *testing.T, formula string) {
		e, _ := Parse(formula, lookup)
		if _, ok := e.Const(); !ok {
			t.Errorf("%q of constants is not a constant", formula)
		}
	})
}
