package engine

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	x "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
)

// motifs are what the passes look for, and near misses. Each makes Y from A and B, all of shape
// [n,4,4,4], through values of its own that begin with a dot. Later motifs may read those that end with a bang.
var motifs = []string{
	"Relu A > Y", "Tanh A > Y", "Add A B > Y", "Add A B > Y", "Sub A B > Y", "Mul A half > Y", "Add bias A > Y", "Softmax A > Y",
	"Conv A w > Y", "Conv A w > .c!; Add .c! B > Y", "Conv A w > .c; Conv B w > .d; Add .c .d > .s!; Relu .s! > Y",
	"BatchNormalization A four four four four > Y", "MatMul A fc > Y", "MatMul A B > .p; Tanh .p > Y", "Transpose A > Y",
	"Identity A > Y", "Flatten A > .f; Relu .f > .r; Reshape .r shape > Y", "Shape B > .s; Reshape A .s > Y",
	"Stack A B > .s; Tanh .s > .t; Unstack .t > Y .rest!", "Channels A B > .s; Halves .s > .first! Y",
	"Stack A B > .s; Stack B A > .t; Stack .s .t > .u; Unstack .u > .v .w; Sub .v .w > .d; Unstack .d > .e! Y",
	"Sigmoid A > .s!; Mul A .s! > Y", "Erf A > .e; Add .e half > .f!; Mul A .f! > .g; Mul .g half > Y",
	"ReduceMean A last > .m; Sub A .m > .v!; Mul .v! .v! > .p; ReduceMean .p last > .q; Add .q half > .r; Sqrt .r > .s; Div .v! .s > .n!; Mul .n! four > Y",
	"Slice A zero two last > .l; Slice A two end last > .h; Neg .h > .n; Join .n .l > .r!; Mul A four > .a; Mul .r! four > .b; Add .a .b > Y",
	"Transpose A > .q!; Transpose B > .v; MatMul .q! B > .s; Add .s A > .m; Softmax .m > .p!; MatMul .p! .v > .o; Transpose .o > Y",
	"Tanh A > .q; MatMul .q B > .s; Softmax .s > .p; MatMul .p .q > Y",
	"Tanh A > .q; MatMul .q B > .s; Softmax .s > .p; MatMul .p B > Y",
	"QuantizeLinear A step point > .q; DequantizeLinear .q step point > Y",
	"QuantizeLinear A step point > .q; DequantizeLinear .q step point > .d!; DequantizeLinear w8 step > .w; Conv .d! .w > Y",
	"Trilu A > Y", "Shape B > .s; Expand bias .s > .e; Add A .e > Y",
	"Transpose A > .t!; Mul .t! half > Y", "Transpose A > .t!; Transpose .t! > Y", "MatMul A B > .p!; Mul .p! half > Y",
	"Slice A two end last > .h; Slice A zero two last > .l; Join .h .l > Y",
	"Conv A w four > .c; Relu .c > .r; Shape .r > .s; Slice .s zero one > .n; Stack .n rest > .t; Reshape B .t > Y",
	"Conv A w > .c; Reshape .c planes > .p; Tokens .p > .t; Reshape .t shape > Y",
	"ArgMax A > .i; Add .i two > .j; Float .j > .f; Add B .f > Y",
}

var spellings = map[string][]any{
	"Tokens":    {"Transpose", "perm", []int64{0, 2, 1}},
	"Transpose": {"Transpose", "perm", []int64{0, 2, 1, 3}}, "Float": {"Cast", "to", int(graph.Float32)},
	"Stack": {"Concat", "axis", 0}, "Channels": {"Concat", "axis", 1}, "Join": {"Concat", "axis", -1},
	"Unstack": {"Split", "axis", 0, "num_outputs", 2}, "Halves": {"Split", "axis", 1, "num_outputs", 2},
}

// A composer strings motifs together at random.
type composer struct {
	*rand.Rand
	bodies bool
	made   int
	text   []string
}

// compose returns nodes that read from pool, and the pool with their results added.
func (c *composer) compose(pool []string, length int) ([]x.Part, []string) {
	var nodes []x.Part
	pick := func() string { return pool[len(pool)-1-c.IntN(1+c.IntN(len(pool)))] }
	for range length {
		c.made++
		y := fmt.Sprint("v", c.made)
		if c.bodies && length > 2 && c.IntN(4) == 0 {
			nodes, pool = append(nodes, c.control(pool, pick(), y)), append(pool, y)
			continue
		}
		names := strings.NewReplacer("A", pick(), "B", pick(), "Y", y, ".", y+".")
		for line := range strings.SplitSeq(motifs[c.IntN(len(motifs))], "; ") {
			op, rest, _ := strings.Cut(line, " ")
			inputs, outputs, _ := strings.Cut(names.Replace(rest), ">")
			spelt := append(spellings[op], op)
			nodes = append(nodes, x.Node(spelt[0].(string), inputs, outputs, spelt[1:max(len(spelt)-1, 1)]...))
			c.text = append(c.text, op+" "+inputs+">"+outputs)
			for _, name := range strings.Fields(outputs) {
				if strings.HasSuffix(name, "!") && c.IntN(4) == 0 {
					pool = append(pool, name)
				}
			}
		}
		pool = append(pool, y)
	}
	return nodes, pool
}

func (c *composer) control(pool []string, first, y string) x.Part {
	body := func(outputs string, pool []string, inputs ...x.Part) x.Subgraph {
		nodes, pool := c.compose(pool, 2)
		return x.Graph(append(append(inputs, nodes...), x.Output(outputs+pool[len(pool)-1]))...)
	}
	if pool = pool[:len(pool):len(pool)]; c.IntN(2) == 0 {
		return x.Node("If", "flag", y, "then_branch", body("", pool), "else_branch", body("", pool))
	}
	return x.Node("Loop", "two _ "+first, y, "body",
		body(y+"go ", append(pool, y+"h"), x.Input(y+"i", graph.Int64), x.Input(y+"go", graph.Bool), x.Input(y+"h", graph.Float32)))
}

func (c *composer) model() []byte {
	weight := func(name string, t graph.DType, scale float64, shape ...int64) x.Part {
		w := graph.NewTensor(t, shape...)
		for i := range w.Len() {
			w.SetFloat(i, scale*c.Float64())
		}
		return x.Weight(name, w)
	}
	const f32 = graph.Float32
	nodes, pool := c.compose([]string{"a", "b"}, 1+c.IntN(10))
	outputs := pool[len(pool)-1]
	if len(pool) > 3 {
		outputs += " " + pool[2+c.IntN(len(pool)-3)]
	}
	return x.Model(18, append(nodes, x.Output(outputs),
		x.Input("a", f32, "n", 4, 4, 4), x.Input("b", f32, "n", 4, 4, 4), x.Input("flag", graph.Bool),
		weight("w", f32, 0.5, 4, 4, 1, 1), weight("w8", graph.Int8, 9, 4, 4, 1, 1), weight("bias", f32, 1, 4, 1, 1), weight("four", f32, 1, 4),
		weight("fc", f32, 0.5, 4, 4), weight("point", graph.Uint8, 200), x.Float("half", 0.5), x.Float("step", 0.05),
		x.Ints("one", 1), x.Ints("rest", 4, 4, 4), x.Ints("planes", -1, 4, 16),
		x.Ints("shape", -1, 4, 4, 4), x.Ints("last", -1), x.Ints("zero", 0), x.Ints("two", 2), x.Ints("end", math.MaxInt64))...)
}

// quantizer is the built-in backend with stand-ins for quantizing, which need only lose what 8 bits lose.
type quantizer struct{}

func (quantizer) Kernel(n *graph.Node) ops.Kernel {
	if n.Op != "QuantizeLinear" && n.Op != "DequantizeLinear" {
		return builtin{}.Kernel(n)
	}
	return func(c *ops.Context) {
		for i := range c.Out[0].Len() {
			c.Out[0].SetFloat(i, c.In[0].Float(i)*map[graph.Op]float64{"QuantizeLinear": 20, "DequantizeLinear": 0.05}[n.Op])
		}
	}
}

// FuzzPassesKeepResults compiles a random model for the openvino target. Its plan must be
// sound and, unless it has bodies, which the engine does not run, it must give what the model as written gives.
func FuzzPassesKeepResults(f *testing.F) {
	for seed := range uint64(150) {
		f.Add(seed)
	}
	f.Add(uint64(418))  // two transpositions that cancel make an output
	f.Add(uint64(1912)) // sorting a body changes the order of its owner's reads
	f.Fuzz(func(t *testing.T, seed uint64) {
		c := &composer{Rand: rand.New(rand.NewPCG(seed, 0)), bodies: seed%4 == 0}
		m, sizes := x.Read(t, c.model()), ops.Options{Dims: map[string]int64{"n": 1 + c.Int64N(2)}, Static: c.IntN(4) > 0}
		t.Log(strings.Join(c.text, "\n"))
		run := func(name string, dry bool) (results []string) {
			how, _ := all.Lookup(name)
			p, err := target.Compile(t.Context(), m, target.Options{Runtime: how, Sizes: sizes, Debug: &debugcaps.Config{}})
			must(t, err)
			must(t, graph.Check(p.Graph))
			must(t, newEngine(t, Options{Backends: []Backend{quantizer{}}}).Run(context.Background(), repeated(Request{Program: p, Binding: p.Env.Binding(), Dry: dry}, 1), func(r Response) error {
				for _, out := range r.Outputs {
					results = append(results, fmt.Sprint(out))
				}
				return nil
			}))
			return results
		}
		if run("openvino", true); !c.bodies && fmt.Sprint(run("openvino", false)) != fmt.Sprint(run("plain", false)) {
			t.Error("the passes changed the result")
		}
	})
}

// Each operator must survive the passes, both with variable inputs and folded.
func TestPassesKeepEachOperator(t *testing.T) {
	for _, c := range x.NodeCases(t) {
		run := func(name string, r Request) (outputs []graph.Tensor, compiled bool, err error) {
			how, _ := all.Lookup(name)
			if r.Program, err = target.Compile(t.Context(), c.Model, target.Options{Runtime: how, Debug: &debugcaps.Config{}}); err != nil {
				return nil, false, err
			}
			r.Binding = r.Program.Env.Binding()
			err = newEngine(t, Options{}).Run(context.Background(), repeated(r, 1), func(r Response) error {
				for _, out := range r.Outputs {
					outputs = append(outputs, graph.Tensor{Type: out.Type, Shape: out.Shape, Data: bytes.Clone(out.Data)})
				}
				return nil
			})
			return outputs, true, err
		}
		for g := c.Model.Graph; len(g.Inputs) <= len(c.Inputs); g.Inputs = g.Inputs[:len(g.Inputs)-1] {
			given := Request{Inputs: map[string]graph.Tensor{}}
			for i, v := range g.Inputs {
				given.Inputs[v.Name] = c.Inputs[i]
			}
			if want, compiled, plainErr := run("plain", given); compiled {
				got, compiled, err := run("openvino", given)
				if !compiled || err != nil && plainErr == nil {
					t.Errorf("%s with %d inputs: %v", c.Name, len(g.Inputs), err)
				} else if plainErr == nil && !slices.EqualFunc(got, want, near) {
					t.Errorf("%s with %d inputs: the passes changed the result", c.Name, len(g.Inputs))
				}
			}
			if len(g.Inputs) == 0 {
				break
			}
			last := g.Inputs[len(g.Inputs)-1]
			stored := graph.Stored(last.Name, c.Inputs[len(g.Inputs)-1])
			last.Weight, last.Declared = stored.Weight, stored.Declared
		}
	}
}

// near allows for the narrower types that the openvino target computes in.
func near(a, b graph.Tensor) bool {
	if a.Type != b.Type || !slices.Equal(a.Shape, b.Shape) || !a.Type.Numeric() || bytes.Equal(a.Data, b.Data) {
		return a.Type == b.Type && bytes.Equal(a.Data, b.Data)
	}
	for i := range a.Len() {
		if math.Abs(a.Float(i)-b.Float(i)) > 0.01*max(math.Abs(b.Float(i)), 0.1) {
			return false
		}
	}
	return true
}
