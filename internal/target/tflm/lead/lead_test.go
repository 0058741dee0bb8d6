package lead_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target/tflm/lead"
	"github.com/memstat/memstat/internal/target/tflm/walk"
)

func tensor(t graph.DType, shape ...int64) *graph.Value {
	return &graph.Value{Type: t, Declared: graph.Fixed(shape...)}
}

func ints(values ...int64) *graph.Value {
	var data []byte
	for _, v := range values {
		data = binary.LittleEndian.AppendUint32(data, uint32(v))
	}
	list := tensor(graph.Int32, int64(len(values)))
	list.Weight = &graph.Weight{Bytes: int64(len(data)), Load: func() ([]byte, error) { return data, nil }}
	return list
}

func node(name string, attrs graph.Attrs, output *graph.Value, inputs ...*graph.Value) *graph.Node {
	return &graph.Node{Type: name, Attrs: attrs, Inputs: inputs, Outputs: []*graph.Value{output}}
}

func describe(n *graph.Node) string {
	text := fmt.Sprint(n.Type, " ", n.Attrs)
	for _, v := range slices.Concat(n.Inputs, n.Outputs) {
		if v != nil {
			text += fmt.Sprint(" ", v.Type, v.Declared)
		}
	}
	return text
}

// A maker draws random nodes.
type maker struct {
	*rand.Rand
	dtype graph.DType
}

func (m maker) upTo(most int64) int64 { return 1 + m.Int64N(most) }

func (m maker) shape() []int64 { return []int64{m.upTo(3), m.upTo(14), m.upTo(14), m.upTo(6)} }

func (m maker) tensor(shape ...int64) *graph.Value { return tensor(m.dtype, shape...) }

func (m maker) window() *graph.Node {
	in := m.shape()
	out := []int64{in[0], 0, 0, m.upTo(12)}
	var taps, strides, dilations [2]int64
	padding := []string{"SAME_UPPER", "VALID"}[m.IntN(2)]
	for i := range 2 {
		taps[i], strides[i], dilations[i] = m.upTo(5), m.upTo(3), m.upTo(3)
		out[1+i] = (in[1+i] + strides[i] - 1) / strides[i]
		if padding == "VALID" {
			in[1+i] += (taps[i] - 1) * dilations[i]
		}
	}
	attrs := graph.Attrs{"auto_pad": padding, "strides": strides[:], "dilations": dilations[:]}
	return node("CONV_2D", attrs, m.tensor(out...), m.tensor(in...), m.tensor(out[3], taps[0], taps[1], in[3]))
}

func (m maker) gather() *graph.Node {
	in, axis := m.shape(), m.IntN(4)
	indices := make([]int64, m.upTo(in[axis]+2))
	for i := range indices {
		indices[i] = m.Int64N(in[axis])
	}
	out := slices.Clone(in)
	out[axis] = int64(len(indices))
	return node("GATHER", graph.Attrs{"axis": int64(axis)}, m.tensor(out...), m.tensor(in...), ints(indices...))
}

func (m maker) resize() *graph.Node {
	in := m.shape()
	height, width := m.upTo(40), m.upTo(40)
	name := []string{"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"}[m.IntN(2)]
	attrs := graph.Attrs{"align_corners": m.Int64N(2), "half_pixel_centers": m.Int64N(2)}
	return node(name, attrs, m.tensor(in[0], height, width, in[3]), m.tensor(in...), nil, nil, ints(height, width))
}

func (m maker) pad() *graph.Node {
	in := m.shape()
	var out, paddings []int64
	for _, size := range in {
		before, after := m.Int64N(3), m.Int64N(3)
		paddings = append(paddings, before, after)
		out = append(out, before+size+after)
	}
	return node("PAD", nil, m.tensor(out...), m.tensor(in...), ints(paddings...))
}

func (m maker) concatenation() *graph.Node {
	shape, axis := m.shape(), m.Int64N(4)
	var inputs []*graph.Value
	var total int64
	for range m.upTo(4) {
		shape[axis] = m.upTo(5)
		v := m.tensor(shape...)
		if len(inputs) > 0 && m.IntN(4) == 0 {
			v = inputs[0]
		}
		inputs = append(inputs, v)
		total += v.Declared[axis].Size
	}
	shape[axis] = total
	return node("CONCATENATION", graph.Attrs{"axis": axis - 4*m.Int64N(2)}, m.tensor(shape...), inputs...)
}

func (m maker) slice() *graph.Node {
	in := m.shape()
	var begin, end, steps, sizes, stepped []int64
	for _, size := range in {
		first, step := m.Int64N(size), m.upTo(2)
		count := m.upTo(size - first)
		begin, end, steps = append(begin, first), append(end, first+count), append(steps, step)
		sizes, stepped = append(sizes, count), append(stepped, (count+step-1)/step)
	}
	if m.IntN(2) == 0 {
		return node("SLICE", nil, m.tensor(sizes...), m.tensor(in...), ints(begin...), ints(sizes...))
	}
	return node("STRIDED_SLICE", nil, m.tensor(stepped...), m.tensor(in...), ints(begin...), ints(end...), ints(steps...))
}

func (m maker) rows() *graph.Node {
	rows, in, out := m.upTo(9), m.upTo(20), m.upTo(20)
	if m.IntN(2) == 0 {
		return node("SOFTMAX", nil, m.tensor(rows, in), m.tensor(rows, in))
	}
	return node("FULLY_CONNECTED", nil, m.tensor(rows, out), m.tensor(rows, in), m.tensor(out, in))
}

func (m maker) quantize() *graph.Node {
	shape := m.shape()
	if m.IntN(2) == 0 {
		return node("QUANTIZE", nil, tensor(graph.Int8, shape...), m.tensor(shape...))
	}
	return node("DEQUANTIZE", nil, m.tensor(shape...), tensor(graph.Int8, shape...))
}

// readsEverywhere reports whether every window of a convolution has a tap inside the image.
// The formula is the least lead only then.
func readsEverywhere(n *graph.Node) bool {
	dilations := graph.Attr(n, "dilations", []int64{1, 1})
	return n.Inputs[0].Declared[1].Size >= dilations[0] && n.Inputs[0].Declared[2].Size >= dilations[1]
}

func TestWalkPassesEachLeadAndCatchesAShorterOne(t *testing.T) {
	always := func(*graph.Node) bool { return true }
	never := func(*graph.Node) bool { return false }
	for name, tt := range map[string]struct {
		make  func(maker) *graph.Node
		least func(*graph.Node) bool
	}{
		"window":        {maker.window, readsEverywhere},
		"pad":           {maker.pad, always},
		"concatenation": {maker.concatenation, always},
		"rows":          {maker.rows, always},
		"quantize":      {maker.quantize, always},
		"gather":        {maker.gather, always},
		"resize":        {maker.resize, never},
		"slice":         {maker.slice, never},
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(7, 8))
			permits, caught := 0, 0
			for i := range 1500 {
				n := tt.make(maker{random, []graph.DType{graph.Int8, graph.Float32}[i%2]})
				x := n.Inputs[0]
				permit, ok := lead.Of(n, x, nil)
				if !ok {
					continue
				}
				permits++
				var w walk.Walker
				for _, extra := range []int64{0, 1, random.Int64N(200)} {
					if err := w.Check(n, x, permit.Lead+extra, "reference"); err != nil {
						t.Fatalf("%s at a lead of %d+%d: %v", describe(n), permit.Lead, extra, err)
					}
				}
				if permit.Lead > 0 && tt.least(n) && w.Check(n, x, permit.Lead-1, "reference") == nil {
					t.Fatalf("%s: the walk passes a lead one byte short of %d", describe(n), permit.Lead)
				}
				if w.Check(n, x, permit.Lead/4, "reference") != nil {
					caught++
				}
			}
			if permits < 300 || caught == 0 {
				t.Errorf("%d nodes had a permit, and a quarter of the lead was caught in %d", permits, caught)
			}
		})
	}
}

func TestKnownLeads(t *testing.T) {
	image := func(channels int64) *graph.Value { return tensor(graph.Int8, 1, 48, 48, channels) }
	same := graph.Attrs{"auto_pad": "SAME_UPPER", "strides": []int64{1, 1}, "kernel_shape": []int64{3, 3}}
	for name, tt := range map[string]struct {
		node *graph.Node
		want lead.Permit
	}{
		"a pointwise convolution gains 8 bytes a pixel": {
			node("CONV_2D", same, image(16), image(8), tensor(graph.Int8, 16, 1, 1, 8)), lead.Permit{Lead: 48*48*8 + 8}},
		"a 3x3 pool looks back a row and a pixel": {
			node("MAX_POOL_2D", same, image(8), image(8)), lead.Permit{Lead: (48 + 2) * 8}},
		"a sum":  {node("ADD", nil, image(8), image(8), tensor(graph.Int8, 8)), lead.Permit{InPlace: true}},
		"a view": {node("RESHAPE", nil, tensor(graph.Int8, 48, 48), image(1)), lead.Permit{InPlace: true}},
	} {
		got, ok := lead.Of(tt.node, tt.node.Inputs[0], nil)
		if diff := cmp.Diff(tt.want, got); diff != "" || !ok {
			t.Errorf("%s: allowed is %v (-want +got):\n%s", name, ok, diff)
		}
		var w walk.Walker
		if err := w.Check(tt.node, tt.node.Inputs[0], got.Lead, "reference"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if w.Check(tt.node, tt.node.Inputs[0], got.Lead-1, "reference") == nil {
			t.Errorf("%s: the walk passes an output one byte higher", name)
		}
	}
}

func TestBothRefuse(t *testing.T) {
	x := tensor(graph.Float32, 1, 4, 4, 1)
	floats := func(shape ...int64) *graph.Value { return tensor(graph.Float32, shape...) }
	same := graph.Attrs{"auto_pad": "SAME_UPPER", "strides": []int64{1, 1}}
	backwards := []*graph.Value{x, ints(0, 3, 0, 0), ints(1, -5, 4, 1), ints(1, -1, 1, 1)}
	for name, n := range map[string]*graph.Node{
		"a kernel with no known order": node("TRANSPOSE", nil, floats(1, 4, 4, 1), x, ints(0, 2, 1, 3)),
		"a broadcast input":            node("ADD", nil, floats(1, 4, 4, 3), x, floats(3)),
		"an input that is the filter":  node("CONV_2D", same, floats(1, 4, 4, 1), x, x),
		"a wrong stored shape":         node("CONV_2D", same, floats(1, 3, 4, 1), x, floats(1, 1, 1, 1)),
		"two wide types":               node("QUANTIZE", nil, tensor(graph.Int16, 1, 4, 4, 1), x),
		"paddings that are computed":   node("PAD", nil, floats(1, 6, 6, 1), x, tensor(graph.Int32, 4, 2)),
		"a slice that goes backwards":  node("STRIDED_SLICE", nil, floats(1, 4, 4, 1), backwards...),
	} {
		if permit, ok := lead.Of(n, x, nil); ok {
			t.Errorf("%s: got the permit %+v", name, permit)
		}
		if new(walk.Walker).Check(n, x, 16, "reference") == nil {
			t.Errorf("%s: the walk passes", name)
		}
	}
}

func TestWalkRefusesAHugeKernelAtOnce(t *testing.T) {
	x := tensor(graph.Int8, 1, 30000, 30000, 1)
	attrs := graph.Attrs{"auto_pad": "SAME_UPPER", "strides": []int64{1, 1}, "kernel_shape": []int64{99, 99}}
	n := node("MAX_POOL_2D", attrs, tensor(graph.Int8, 1, 30000, 30000, 1), x)
	if err := new(walk.Walker).Check(n, x, 1<<24, "reference"); !errors.Is(err, walk.ErrTooLong) {
		t.Errorf("got %v, want ErrTooLong", err)
	}
}
