package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A call is one node with its inputs and the outputs that it should give.
type call struct {
	name     string
	node     *graph.Node
	in, want []graph.Tensor
}

// nodeCalls returns ONNX's cases of one node that have a kernel.
func nodeCalls(t testing.TB) (calls []call) {
	for _, tc := range onnxtest.NodeCases(t) {
		g := tc.Model.Graph
		// These cases align the corners of a length that is not rounded. onnxruntime rounds it, as the kernel does.
		unrounded := strings.Contains(tc.Name, "downsample_scales") && strings.HasSuffix(tc.Name, "align_corners")
		if len(g.Nodes) != 1 || Builtin[g.Nodes[0].Op] == nil || unrounded {
			continue
		}
		pick := func(values, of []*graph.Value, tensors []graph.Tensor) []graph.Tensor {
			picked := make([]graph.Tensor, len(values))
			for i, v := range values {
				if at := slices.Index(of, v); at >= 0 {
					picked[i] = tensors[at]
				}
			}
			return picked
		}
		n := g.Nodes[0]
		in := pick(n.Inputs, g.Inputs, tc.Inputs)
		want := pick(n.Outputs, g.Outputs, tc.Outputs)
		calls = append(calls, call{tc.Name, n, in, want})
	}
	return calls
}

// run calls a kernel on copies that lie skew bytes off their alignment, with rubbish in the
// outputs and the scratch space. Output 0 overwrites an input, unless that is graph.None.
func (k call) run(kernel ops.Kernel, skew, overwritten int) ([]graph.Tensor, error) {
	rubbish := func(n int) []byte { return bytes.Repeat([]byte{0xff}, n+16)[:n] }
	c := &ops.Context{Node: k.node, In: slices.Clone(k.in), Out: slices.Clone(k.want), Scratch: rubbish}
	for i, x := range k.in {
		c.In[i].Data = append(rubbish(skew), x.Data...)[skew:]
	}
	for i, x := range k.want {
		if x.Data != nil {
			c.Out[i].Data = rubbish(skew + len(x.Data))[skew:]
		}
	}
	if overwritten != graph.None {
		c.Out[0].Data = c.In[overwritten].Data
	}
	return c.Out, c.Do(kernel)
}

// check runs a call in every way that must give the same result.
func (k call) check(kernel ops.Kernel) error {
	overwritten := []int{graph.None}
	for i, x := range k.in {
		alike := slices.Equal(x.Shape, k.want[0].Shape) && x.Type.Bits() == k.want[0].Type.Bits()
		if alike && ops.Lookup(k.node.Op).Storage != ops.Fresh {
			overwritten = append(overwritten, i)
		}
	}
	for _, over := range overwritten {
		for skew := range 2 {
			got, err := k.run(kernel, skew, over)
			if err != nil {
				return err
			}
			for i, want := range k.want {
				if at := mismatch(got[i], want); at >= 0 {
					return fmt.Errorf("skew %d, input %d overwritten: output %d differs at %d", skew, over, i, at)
				}
			}
		}
	}
	return nil
}

func mismatch(got, want graph.Tensor) int {
	if bytes.Equal(got.Data, want.Data) {
		return -1
	} else if !want.Type.Numeric() {
		return 0
	}
	tolerance := map[graph.DType]float64{
		graph.Float32: 1e-3, graph.Float64: 1e-6, graph.Float16: 1e-2, graph.BFloat16: 2e-2,
	}[want.Type]
	for i := range want.Len() {
		a := got.Float(i)
		b := want.Float(i)
		same := a == b || math.IsNaN(a) && math.IsNaN(b)
		near := !math.IsInf(b, 0) && math.Abs(a-b) <= tolerance*(0.01+math.Abs(b))
		if !same && !near {
			return i
		}
	}
	return -1
}

func TestNodeCases(t *testing.T) {
	calls := nodeCalls(t)
	for backend, kernels := range map[string]ops.Kernels{"built-in": Builtin, "library": Library} {
		passed := map[graph.Op]int{}
		declined := 0
		for _, k := range calls {
			if kernels[k.node.Op] == nil {
				continue
			}
			if err := k.check(kernels[k.node.Op]); err == nil {
				passed[k.node.Op]++
			} else if declined++; !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%s, %s: %v", k.name, backend, err)
			}
		}
		total := 0
		for _, k := range calls {
			if kernels[k.node.Op] != nil {
				total++
				if passed[k.node.Op] == 0 {
					t.Errorf("%s: the %s kernel passes no case", k.name, backend)
				}
			}
		}
		t.Logf("%s: %d of %d kernels have cases", backend, len(passed), len(kernels))
		t.Logf("%s: %d cases pass and %d are declined", backend, total-declined, declined)
	}
}

// TestDamagedCalls changes types, shapes, contents and attributes at random. A panic fails it.
func TestDamagedCalls(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	refused := 0
	for _, k := range nodeCalls(t) {
		unsuited := func(x graph.Tensor) bool { return len(x.Data) > 1024 || x.Type.Bits() < 0 && x.Type != 0 }
		if slices.ContainsFunc(slices.Concat(k.in, k.want), unsuited) {
			continue
		}
		for range 30 {
			damaged := k.damaged(r)
			for _, kernels := range []ops.Kernels{Builtin, Library} {
				if kernel := kernels[k.node.Op]; kernel != nil {
					if _, err := damaged.run(kernel, 0, graph.None); err != nil {
						refused++
					}
				}
			}
		}
	}
	if refused < 1000 {
		t.Errorf("only %d calls were refused", refused)
	}
}

func (k call) damaged(r *rand.Rand) call {
	small := func() int64 { return r.Int64N(9) - 3 }
	node := *k.node
	node.Attrs = maps.Clone(node.Attrs)
	all := slices.Concat(k.in, k.want)
	k.node, k.in, k.want = &node, all[:len(k.in)], all[len(k.in):]
	for range 1 + r.IntN(2) {
		x := &all[r.IntN(len(all))]
		if x.Type == graph.Undefined {
			continue
		}
		switch shape, names := slices.Clone(x.Shape), slices.Sorted(maps.Keys(node.Attrs)); r.IntN(5) {
		case 0:
			*x = graph.NewTensor([]graph.DType{graph.Bool, graph.Int64, graph.Float32, graph.Int4}[r.IntN(4)], shape...)
		case 1:
			at := r.IntN(len(shape) + 1)
			*x = graph.NewTensor(x.Type, slices.Replace(shape, at, min(at+r.IntN(2), len(shape)), r.Int64N(4))...)
		case 2:
			*x = graph.NewTensor(x.Type, shape[:r.IntN(len(shape)+1)]...)
		case 3:
			x.Data = bytes.Clone(x.Data)
			if x.Type.Numeric() && x.Len() > 0 {
				x.SetInt(r.IntN(x.Len()), []int64{small(), math.MaxInt64, math.MinInt64}[r.IntN(3)])
			}
		case 4:
			if len(names) > 0 {
				values := []any{small(), []int64{small(), small()}, []int64{small(), small(), small(), small()}, "x"}
				node.Attrs[names[r.IntN(len(names))]] = values[r.IntN(len(values))]
			}
		}
	}
	return k
}

func tensor(t graph.DType, shape []int64, values ...float64) graph.Tensor {
	x := graph.NewTensor(t, shape...)
	for i, v := range values {
		x.SetFloat(i, v)
	}
	return x
}

func ints(values ...float64) graph.Tensor {
	return tensor(graph.Int64, []int64{int64(len(values))}, values...)
}

func newCall(op graph.Op, attrs graph.Attrs, want graph.Tensor, in ...graph.Tensor) call {
	n := &graph.Node{Op: op, Attrs: attrs, Outputs: []*graph.Value{{}}}
	n.Inputs = slices.Repeat([]*graph.Value{{}}, len(in))
	return call{string(op), n, in, []graph.Tensor{want}}
}

// TestBeyondONNX covers what the other formats add to the vocabulary, and what ONNX's cases leave out.
func TestBeyondONNX(t *testing.T) {
	square := func(values ...float64) graph.Tensor { return tensor(graph.Int64, []int64{2, 2}, values...) }
	reals := func(list ...float64) graph.Tensor { return tensor(graph.Float32, []int64{int64(len(list))}, list...) }
	batched := graph.Attrs{"axis": int64(1), "batch_dims": int64(1)}
	corners := graph.Attrs{"mode": "linear", "coordinate_transformation_mode": "align_corners", "scales": 1.5}
	for _, k := range []call{
		newCall("FloorDiv", nil, ints(-4, 3), ints(-7, 7), ints(2)),
		newCall("NotEqual", nil, tensor(graph.Bool, []int64{2}, 0, 1), ints(1, 2), ints(1)),
		newCall("SquaredDifference", nil, ints(4, 1), ints(1, 2), ints(3)),
		newCall("Gather", batched, ints(2, 3), square(1, 2, 3, 4), ints(1, 0)),
		newCall("Range", nil, ints(2, 3), ints(2), ints(4)),
		// onnxruntime aligns the corners of the rounded length, which is 7 and not 7.5.
		newCall("Resize", corners, reals(0, 4./6, 8./6, 2, 16./6, 20./6, 4), reals(0, 1, 2, 3, 4)),
		newCall("Pad", graph.Attrs{"mode": "symmetric"}, ints(2, 1, 1, 2, 2), ints(1, 2), ints(2, 1)),
		newCall("Pad", nil, ints(2, 0), ints(1, 2), ints(-1, 1)),
		newCall("MatMul", graph.Attrs{"transA": int64(1)}, ints(1, 2), square(1, 2, 3, 4), ints(1, 0)),
		newCall("Sum", nil, ints(9, 12), ints(1, 2), ints(3, 4), ints(5, 6)),
	} {
		if err := k.check(Builtin[k.node.Op]); err != nil {
			t.Errorf("%s: %v", k.name, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	image := graph.NewTensor(graph.Float32, 1, 1, 1, 1)
	for want, k := range map[string]call{
		"divided by zero":         newCall("Div", nil, ints(0), ints(1), ints(0)),
		"index 2 is out of range": newCall("Gather", nil, ints(0), ints(1, 2), ints(2)),
		"cannot broadcast":        newCall("Add", nil, ints(0, 0), ints(1, 2), ints(1, 2, 3)),
		`layout="NHWC" is not`:    newCall("Conv", graph.Attrs{"layout": "NHWC"}, image, image, image),
	} {
		if err := k.check(Builtin[k.node.Op]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", k.name, err, want)
		}
	}
}

// TestConvInBands is large enough for several bands, and has groups, which ONNX's cases lack.
func TestConvInBands(t *testing.T) {
	const side, channels = 130, 4
	x := graph.NewTensor(graph.Float32, 1, channels, side, side)
	w := graph.NewTensor(graph.Float32, 2, 2, 3, 3)
	want := graph.NewTensor(graph.Float32, 1, 2, side, side)
	for _, operand := range []graph.Tensor{x, w} {
		for i := range operand.Len() {
			operand.SetInt(i, int64(i*i%11))
		}
	}
	for i := range want.Len() {
		filter := i / side / side
		row := i / side % side
		column := i % side
		for tap := range 18 {
			if r, c := row+tap/3%3-1, column+tap%3-1; min(r, c) >= 0 && max(r, c) < side {
				want.SetFloat(i, want.Float(i)+w.Float(filter*18+tap)*x.Float(((filter*2+tap/9)*side+r)*side+c))
			}
		}
	}
	k := newCall("Conv", graph.Attrs{"group": int64(2), "pads": []int64{1, 1, 1, 1}}, want, x, w)
	for _, kernels := range []ops.Kernels{Builtin, Library} {
		if err := k.check(kernels["Conv"]); err != nil {
			t.Error(err)
		}
	}
}
