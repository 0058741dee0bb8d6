package tflite

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	lite "github.com/memstat/memstat/internal/graph/tflite"
)

// A machine runs a TFLite file as TFLite Micro does: each tensor lies at its planned offset in one arena, which
// starts full of rubbish. It shares nothing with the rewriter but the reader.
//
// Its arithmetic is whole numbers that wrap around, so that no wrong pixel is rounded away or saturates.
type machine struct {
	*testing.T
	model *graph.Model
	arena []byte
	apart map[string][]byte // the tensors that have no offset
}

// compute returns the outputs of a file, for inputs that depend only on their shapes.
func compute(t *testing.T, file []byte) [][]float64 {
	t.Helper()
	model, err := lite.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	m := &machine{T: t, model: model, apart: map[string][]byte{}}
	var top int64
	for _, v := range model.Graph.Values() {
		if offset, planned := model.Offsets[v.Key]; planned {
			top = max(top, offset+sizeOf(v))
		}
	}
	m.arena = rubbish(top)
	random := rand.New(rand.NewPCG(1, 2))
	for _, v := range model.Graph.Inputs {
		m.store(v, func([]int64) float64 { return float64(random.IntN(200) - 100) })
	}
	m.run(model.Graph)
	var outputs [][]float64
	for _, v := range model.Graph.Outputs {
		outputs = append(outputs, m.load(v).values)
	}
	return outputs
}

func rubbish(n int64) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(i*i/7 + 3)
	}
	return data
}

func sizeOf(v *graph.Value) int64 { return lite.Kept(v).Elements() * v.Type.Bits() / 8 }

func (m *machine) bytesOf(v *graph.Value) []byte {
	if v.Weight != nil {
		data, _ := v.Weight.Load()
		return data
	}
	if offset, planned := m.model.Offsets[v.Key]; planned {
		return m.arena[offset:][:sizeOf(v)]
	}
	if m.apart[v.Key] == nil {
		m.apart[v.Key] = rubbish(sizeOf(v))
	}
	return m.apart[v.Key]
}

// An array is a copy of a tensor's contents.
type array struct {
	shape  []int64
	values []float64
	zero   float64
}

// at returns an element. It broadcasts, and panics outside the array.
func (a array) at(index ...int64) float64 {
	var flat int64
	for axis, size := range a.shape {
		i := index[len(index)-len(a.shape)+axis]
		if i < 0 || i >= size {
			panic("an index is out of range")
		}
		flat = flat*size + i
	}
	return a.values[flat]
}

func (a array) broadcast(index []int64) float64 {
	index = slices.Clone(index[len(index)-len(a.shape):])
	for axis, size := range a.shape {
		index[axis] = min(index[axis], size-1)
	}
	return a.at(index...)
}

func (a array) holds(y, x int64) bool { return y >= 0 && y < a.shape[1] && x >= 0 && x < a.shape[2] }

var le = binary.LittleEndian

func (m *machine) load(v *graph.Value) array {
	data := m.bytesOf(v)
	a := array{shape: lite.Kept(v).Shape, zero: float64(v.ZeroPoint), values: make([]float64, lite.Kept(v).Elements())}
	for i := range a.values {
		switch v.Type {
		case graph.Float32:
			a.values[i] = float64(math.Float32frombits(le.Uint32(data[4*i:])))
		case graph.Int32:
			a.values[i] = float64(int32(le.Uint32(data[4*i:])))
		case graph.Int16:
			a.values[i] = float64(int16(le.Uint16(data[2*i:])))
		default:
			a.values[i] = float64(int8(data[i]))
		}
	}
	return a
}

func (m *machine) store(v *graph.Value, element func(index []int64) float64) {
	data, shape := m.bytesOf(v), lite.Kept(v).Shape
	index := make([]int64, len(shape))
	for i := range lite.Kept(v).Elements() {
		switch x := element(index); v.Type {
		case graph.Float32:
			le.PutUint32(data[4*i:], math.Float32bits(float32(x)))
		case graph.Int32:
			le.PutUint32(data[4*i:], uint32(int32(x)))
		case graph.Int16:
			le.PutUint16(data[2*i:], uint16(int16(x)))
		default:
			data[i] = byte(int8(x))
		}
		for axis := len(shape) - 1; axis >= 0; axis-- {
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			index[axis] = 0
		}
	}
}

func (m *machine) run(g *graph.Graph) {
	for _, node := range g.Nodes {
		n := lite.View(node)
		if n.Is(lite.While) {
			m.runWhile(n)
			continue
		}
		in := make([]array, len(n.Inputs))
		for i, v := range n.Inputs {
			if v != nil {
				in[i] = m.load(v)
			}
		}
		if n.Is(lite.SplitV) {
			rest := in[0].values
			for _, v := range n.Outputs {
				m.store(v, func(i []int64) float64 { return rest[i[0]] })
				rest = rest[v.Declared[0].Size:]
			}
			continue
		}
		m.store(n.Outputs[0], m.kernel(n, in))
	}
}

func (m *machine) runWhile(n lite.Node) {
	hand := func(to, from []*graph.Value) {
		for i := range to {
			if copy(m.bytesOf(to[i]), m.bytesOf(from[i])) != int(max(sizeOf(to[i]), sizeOf(from[i]))) {
				m.Fatalf("carried value %d changes its size", i)
			}
		}
	}
	condition, body := &n.Bodies[0].Graph, &n.Bodies[1].Graph
	hand(n.Outputs, n.Inputs)
	for {
		hand(condition.Inputs, n.Outputs)
		if m.run(condition); m.load(condition.Outputs[0]).values[0] == 0 {
			return
		}
		hand(body.Inputs, n.Outputs)
		m.run(body)
		hand(n.Outputs, body.Outputs)
	}
}

func wrap(x float64) float64 { return float64(int64(x) % 127) }

// moved returns an index that is shifted by some of a list's elements.
func moved(index []int64, by []float64, every int, sign int64) []int64 {
	index = slices.Clone(index)
	for axis := range index {
		index[axis] += sign * int64(by[every*axis])
	}
	return index
}

func (a array) contains(index []int64) bool {
	for axis, i := range index {
		if i < 0 || i >= a.shape[axis] {
			return false
		}
	}
	return true
}

// kernel returns the function that gives each element of a node's output.
func (m *machine) kernel(n lite.Node, in []array) func(index []int64) float64 {
	x := in[0]
	switch n.Operator() {
	case lite.Conv2D, lite.DepthwiseConv2D, lite.MaxPool2D, lite.AveragePool2D:
		return m.sliding(n, in)
	case lite.TransposeConv:
		return spreading(n, in)
	case lite.ResizeNearestNeighbor, lite.ResizeBilinear:
		return resizing(n, x)
	case lite.Add:
		from := lite.View(n.In(0).Producer)
		if n.Out(0).Type == graph.Int32 || from.Is(lite.Gather) && from.Int("axis") == 3 { // the rewriter's own sums
			return func(i []int64) float64 { return x.broadcast(i) + in[1].broadcast(i) }
		}
		return func(i []int64) float64 { return wrap(x.broadcast(i) + 2*in[1].broadcast(i)) }
	case lite.Relu:
		return func(i []int64) float64 { return max(x.at(i...), x.zero) }
	case lite.Less:
		return func(i []int64) float64 { return min(max(in[1].at(i...)-x.at(i...), 0), 1) }
	case lite.Mean, lite.Sum, lite.ReduceMax:
		return reducing(n, x)
	case lite.Div:
		return func(i []int64) float64 { return x.at(i...) / in[1].values[0] }
	case lite.FloorDiv:
		return func(i []int64) float64 { return math.Floor(x.at(i...) / in[1].values[0]) }
	case lite.Cast, lite.Reshape:
		return func(i []int64) float64 { return array{shape: n.Out(0).Sizes(), values: x.values}.at(i...) }
	case lite.Slice:
		return func(i []int64) float64 { return x.at(moved(i, in[1].values, 1, 1)...) }
	case lite.Pad:
		return func(i []int64) float64 {
			if from := moved(i, in[1].values, 2, -1); x.contains(from) {
				return x.at(from...)
			}
			return x.zero
		}
	case lite.Gather:
		return func(i []int64) float64 {
			axis, i := n.Int("axis"), slices.Clone(i)
			i[axis] = int64(in[1].values[i[axis]])
			return x.at(i...)
		}
	case lite.DynamicUpdateSlice:
		return func(i []int64) float64 {
			if from := moved(i, in[2].values, 1, -1); in[1].contains(from) {
				return in[1].at(from...)
			}
			return x.at(i...)
		}
	case lite.Concatenation:
		return func(i []int64) float64 {
			axis, part, i := n.Int("axis"), 0, slices.Clone(i)
			for ; i[axis] >= in[part].shape[axis]; part++ {
				i[axis] -= in[part].shape[axis]
			}
			return in[part].at(i...)
		}
	}
	m.Fatalf("there is no kernel for %v", n.Node)
	return nil
}

func (m *machine) sliding(n lite.Node, in []array) func([]int64) float64 {
	x, w, op := in[0], n.Windows(), n.Operator()
	top, _ := w[0].Padding(x.shape[1])
	left, _ := w[1].Padding(x.shape[2])
	if out := n.Out(0); w[0].Outputs(x.shape[1]) != out.Size(1) || w[1].Outputs(x.shape[2]) != out.Size(2) {
		m.Fatalf("%v does not make %v of %v", n.Node, out.Sizes(), x.shape)
	}
	return func(i []int64) float64 {
		sum, count, most := 0.0, 0.0, math.Inf(-1)
		for ky := range w[0].Taps {
			for kx := range w[1].Taps {
				y, col := i[1]*w[0].Stride-top+ky*w[0].Dilation, i[2]*w[1].Stride-left+kx*w[1].Dilation
				switch {
				case !x.holds(y, col):
				case op == lite.Conv2D:
					for c := range x.shape[3] {
						sum += (x.at(0, y, col, c) - x.zero) * in[1].at(i[3], ky, kx, c)
					}
				case op == lite.DepthwiseConv2D:
					sum += (x.at(0, y, col, i[3]) - x.zero) * in[1].at(0, ky, kx, i[3])
				default:
					value := x.at(0, y, col, i[3])
					sum, count, most = sum+value, count+1, max(most, value)
				}
			}
		}
		switch op {
		case lite.MaxPool2D:
			return most
		case lite.AveragePool2D:
			return sum / count
		}
		return wrap(sum + 17) // the bias, which makes a row outside the image differ from padding
	}
}

// reducing takes all the pixels of each channel. A mean of integers shows every unit of their sum.
func reducing(n lite.Node, x array) func([]int64) float64 {
	return func(i []int64) float64 {
		sum, count, most := 0.0, 0.0, math.Inf(-1)
		for at := i[len(i)-1]; at < int64(len(x.values)); at += x.shape[3] {
			sum, count, most = sum+x.values[at], count+1, max(most, x.values[at])
		}
		switch {
		case n.Is(lite.Sum):
			return sum
		case n.Is(lite.ReduceMax):
			return most
		case n.In(0).Type != graph.Float32:
			return wrap(sum + count)
		}
		return sum / count
	}
}

func spreading(n lite.Node, in []array) func([]int64) float64 {
	x, w := in[0], n.Windows()
	top, _ := w[0].Padding(n.Out(0).Size(1))
	left, _ := w[1].Padding(n.Out(0).Size(2))
	return func(i []int64) (sum float64) {
		for ky := range w[0].Taps {
			for kx := range w[1].Taps {
				y, col := i[1]+top-ky, i[2]+left-kx
				if y%w[0].Stride != 0 || col%w[1].Stride != 0 || !x.holds(y/w[0].Stride, col/w[1].Stride) {
					continue
				}
				for c := range x.shape[3] {
					sum += (x.at(0, y/w[0].Stride, col/w[1].Stride, c) - x.zero) * in[1].at(i[3], ky, kx, c)
				}
			}
		}
		return wrap(sum + 17)
	}
}

// resizing blends only along the height.
func resizing(n lite.Node, x array) func([]int64) float64 {
	out := n.Out(0).Sizes()
	return func(i []int64) float64 {
		col := i[2] * x.shape[2] / out[2]
		if n.Is(lite.ResizeNearestNeighbor) {
			return x.at(0, i[1]*x.shape[1]/out[1], col, i[3])
		}
		half := float64(n.Int("half_pixel_centers")) / 2
		y := (float64(i[1])+half)*float64(x.shape[1])/float64(out[1]) - half
		row := func(y float64) float64 { return x.at(0, min(max(int64(y), 0), x.shape[1]-1), col, i[3]) }
		return math.Floor(row(math.Floor(y)) + (y-math.Floor(y))*(row(math.Ceil(y))-row(math.Floor(y))))
	}
}
