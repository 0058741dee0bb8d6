package xnnpack

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func tensor(t graph.DType, shape ...int64) *Value {
	return &Value{Type: t, Shape: dim.ShapeOf(shape...)}
}

func floats(shape ...int64) *Value { return tensor(graph.Float32, shape...) }

func static(v *Value) *Value {
	v.Static = true
	return v
}

func external(v *Value) *Value {
	v.External = true
	return v
}

func dynamic(shape ...int64) *Value {
	v := tensor(graph.Int8, shape...)
	v.Dynamic = true
	return v
}

// op returns a node with one result, which is given last.
func op(kind Kind, values ...*Value) Node {
	last := len(values) - 1
	return Node{Kind: kind, Inputs: values[:last], Outputs: values[last:]}
}

func TestOperators(t *testing.T) {
	image := func(t graph.DType, channels int64) *Value { return external(tensor(t, 1, 10, 10, channels)) }
	vector := func(t graph.DType, size int64) *Value { return external(tensor(t, 1, size)) }
	const f32, f16, i8 = graph.Float32, graph.Float16, graph.Int8
	grouped := op(Convolution, image(f32, 8), static(floats(8, 3, 3, 4)), image(f32, 8))
	grouped.Groups = 2
	strided := op(Deconvolution, image(f32, 8), static(floats(8, 2, 2, 8)), external(floats(1, 20, 20, 8)))
	strided.Stride = [2]int64{2, 2}
	blocks := static(tensor(graph.Int4, 16, 64))
	blocks.Block = 32
	average := func(side int64) Node {
		n := op(AveragePool, image(f32, 1), external(floats(1, side, side, 1)))
		n.Window = [2]int64{3, 3}
		return n
	}

	for name, c := range map[string]struct {
		node                Node
		packed, indirection int64
	}{
		"convolution":        {op(Convolution, image(f32, 3), static(floats(10, 3, 3, 3)), image(f32, 10)), 32 * 28 * 4, 105 * 9 * 8},
		"grouped":            {grouped, 2 * 32 * 37 * 4, 105 * 9 * 8},
		"strided":            {strided, 32 * (32 + 4) * 4, 406 * 8},
		"pointwise":          {op(Convolution, image(f32, 5), static(floats(10, 1, 1, 5)), image(f32, 10)), 16 * 7 * 4, 0},
		"depthwise":          {op(Depthwise, image(f32, 20), static(floats(1, 3, 3, 20)), image(f32, 20)), 32 * 10 * 4, 10 * 12 * 3 * 8},
		"depthwise, too big": {op(Depthwise, image(f32, 2), static(floats(1, 7, 7, 2)), image(f32, 2)), 2 * 32 * 50 * 4, 105 * 49 * 8},
		"average":            {average(8), 0, 3 * 10 * 3 * 8},
		"average, padded":    {average(10), 0, 3*12*3*8 + 100*4},
		"widened":            {op(FullyConnected, vector(f32, 100), static(tensor(f16, 64, 100)), vector(f32, 64)), 64 * 101 * 4, 0},
		"float16":            {op(FullyConnected, vector(f16, 100), static(tensor(f16, 64, 100)), vector(f16, 64)), 64 * 101 * 2, 0},
		"int8":               {op(FullyConnected, vector(i8, 100), static(tensor(i8, 20, 100)), vector(i8, 20)), 32 * (104 + 8), 0},
		"dynamic":            {op(FullyConnected, dynamic(1, 100), static(tensor(i8, 20, 100)), vector(f32, 20)), 64 * (100 + 12), 0},
		"blockwise":          {op(FullyConnected, dynamic(1, 64), blocks, vector(f32, 16)), 16 * (32 + 8 + 2*2), 0},
		"batched":            {op(BatchMatMul, floats(3, 5, 10), static(floats(3, 10, 40)), external(floats(3, 5, 40))), 3 * 64 * 11 * 4, 0},
		"no operands":        {op(Convolution, external(floats(1))), 0, 0},
	} {
		r := Create([]Node{c.node})
		if packed, table := r.Packed().Peek().Hi, r.Indirection().Peek().Hi; packed != c.packed || table != c.indirection {
			t.Errorf("%s: %d bytes of weights and %d of pointers, want %d and %d", name, packed, table, c.packed, c.indirection)
		}
	}
}

func TestWorkspace(t *testing.T) {
	type buffer struct {
		Start, End, Values int
		Size               int64
	}
	x, y := external(floats(1, 8, 8, 4)), external(floats(1, 8, 8, 4))
	a, b, c := floats(1, 8, 8, 4), floats(1, 8, 8, 4), floats(1, 8, 8, 4)
	padded, quantized := floats(1, 10, 10, 4), dynamic(1, 8, 8, 4)
	pad := op(Pad, x, padded)
	pad.Foldable = true
	filter, weights := static(floats(4, 3, 3, 4)), static(tensor(graph.Int8, 4, 4))

	for name, tt := range map[string]struct {
		nodes []Node
		want  []buffer
		size  int64
	}{
		"a convolution pads and clamps": {
			[]Node{pad, op(Convolution, padded, filter, a), op(Clamp, a, b), op(Unary, b, c), op(Other, c, y)},
			[]buffer{{1, 5, 2, 1024}}, 1056,
		},
		"what is read twice is not overwritten": {
			[]Node{op(Unary, x, a), op(Unary, a, b), op(Binary, a, b, c), op(Other, c, y)},
			[]buffer{{0, 3, 1, 1024}, {1, 4, 2, 1024}}, 2080,
		},
		"a product quantizes for itself": {
			[]Node{op(Convert, x, quantized), op(FullyConnected, quantized, weights, y)},
			[]buffer{{1, 2, 0, 64 * 12}}, 800,
		},
		"a right operand is packed, either way round": {
			[]Node{op(SwapAxes, x, floats(1, 8, 4, 8)), op(SwapAxes, x, a), op(BatchMatMul, x, a, y)},
			[]buffer{{2, 3, 0, 8 * 32 * 5 * 4}}, 5152,
		},
		"a sum squares for itself": {[]Node{op(Square, x, a), op(Reduce, a, y)}, nil, 0},
		"what nothing reads goes":  {[]Node{op(Unary, x, a), op(Other, a, b), op(Unary, x, y)}, nil, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := Create(tt.nodes)
			var got []buffer
			for _, b := range r.Buffers {
				got = append(got, buffer{b.Start, b.End, len(b.Values), b.Size.Peek().Hi})
			}
			if diff := cmp.Diff(tt.want, got); diff != "" {
				t.Errorf("buffers (-want +got):\n%s", diff)
			}
			if size, err := r.Workspace(dim.NewEnv().Binding()); size != tt.size || err != nil {
				t.Errorf("the workspace is %d, with the error %v; want %d", size, err, tt.size)
			}
		})
	}
}
