package executorch_test

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
)

const (
	relu, add, conv = "aten::relu", "aten::add", "aten::convolution"
	copyInto        = "aten::copy_"
	view            = "executorch_prim::et_view"
	cellBytes       = 16
)

// A machine runs a method as the runtime does, on cells of 16 bytes that each hold a hash of how they came about.
// It knows nothing of lifetimes, so it shows whether a new plan computes the same.
type machine struct {
	*pte.Method
	tensors [][]uint64 // by value; a slice of the one memory
}

func hash(parts ...any) uint64 {
	h := fnv.New64a()
	fmt.Fprint(h, parts...)
	return h.Sum64() >> 8
}

// simulate returns the outputs of four calls of a file's first method.
func simulate(data []byte) (outputs [][]uint64) {
	m := machine{Method: must(pte.Parse(data)).Methods[0]}
	memory := make([]uint64, m.Memories[0].Size/cellBytes)
	for _, v := range m.Values {
		first := v.Tensor.Offset / cellBytes
		m.tensors = append(m.tensors, memory[first:][:v.Tensor.Bytes/cellBytes])
	}
	for call := range 4 {
		for i := range m.tensors[0] {
			m.tensors[0][i] = hash(call, i)
		}
		m.run()
		for _, i := range m.Outputs {
			outputs = append(outputs, slices.Clone(m.tensors[i]))
		}
	}
	return outputs
}

func (m *machine) run() {
	rounds := map[int]int{}
	for step := 0; step < len(m.Instructions); {
		in := m.Instructions[step]
		last := len(in.Args) - 1
		step++
		switch {
		case in.Kind == pte.JumpFalseCall && in.Destination < step: // three rounds
			rounds[step]++
			if rounds[step]%3 != 0 {
				step = in.Destination
			}
		case in.Kind == pte.JumpFalseCall:
			endsBranch := step > 1 && m.Instructions[step-2].Kind == pte.MoveCall && in.Args[0] == 0
			if endsBranch || m.tensors[in.Args[0]][0]%2 == 0 {
				step = in.Destination
			}
		case in.Kind == pte.MoveCall || in.Name == view:
			m.tensors[in.Args[last]] = m.tensors[in.Args[0]]
		case in.Name == copyInto:
			copy(m.tensors[in.Args[0]], m.tensors[in.Args[1]])
		default:
			// A kernel writes its result cell by cell. All but the element-wise ones read everything for each.
			result := m.tensors[in.Args[last]]
			for i := range result {
				parts := []any{in.Name, i}
				for _, arg := range in.Args[:last-1] {
					if cells := m.tensors[arg]; in.Name == conv {
						parts = append(parts, cells)
					} else {
						parts = append(parts, cells[i%len(cells)])
					}
				}
				result[i] = hash(parts...)
			}
		}
	}
}

// A generator makes a random method in which every tensor has bytes of its own, but for the views.
type generator struct {
	*rand.Rand
	b.Method
	offsets []int64
	sizes   []int32
	states  []int32
}

func (g *generator) tensorAt(offset int64, size int32) int32 {
	g.Values = append(g.Values, b.At(offset, size))
	g.offsets = append(g.offsets, offset)
	g.sizes = append(g.sizes, size)
	return int32(len(g.Values) - 1)
}

func (g *generator) tensor(size int32) int32 {
	g.Memories[0] += int64(size)
	return g.tensorAt(g.Memories[0]-int64(size), size)
}

func (g *generator) anySize() int32 { return cellBytes << g.IntN(3) }

func (g *generator) emit(in b.Instruction) int32 {
	g.Instructions = append(g.Instructions, in)
	return int32(len(g.Instructions) - 1)
}

func (g *generator) compute(operator string, size int32, inputs ...int32) int32 {
	result := g.tensor(size)
	g.emit(b.Op(operator, append(inputs, result)...))
	return result
}

// block adds steps that may use the given tensors, and returns those and the new ones.
func (g *generator) block(ready []int32, steps, depth int) []int32 {
	ready = slices.Clone(ready)
	pick := func() int32 { return ready[max(len(ready)-1-g.IntN(4), 0)] }
	for range steps {
		x, y := pick(), ready[g.IntN(len(ready))]
		var result int32
		switch kind := g.IntN(12); {
		case kind < 2:
			result = g.compute(relu, g.sizes[x], x)
		case kind < 4:
			result = g.compute(add, g.sizes[x], x, y)
		case kind == 4:
			result = g.tensorAt(g.offsets[x], g.sizes[x])
		case kind == 5:
			result = g.tensorAt(g.offsets[x], g.sizes[x])
			g.emit(b.Call(view+".default", x, result))
		case kind == 6:
			state := g.states[g.IntN(len(g.states))]
			result = g.compute(conv, g.sizes[state], x, state)
			g.emit(b.Call(copyInto, state, result, state))
		case kind == 7 && depth > 0:
			result = g.branch(ready, x, depth-1)
		case kind == 8 && depth > 0:
			result = g.loop(ready, x, depth-1)
		default:
			result = g.compute(conv, g.anySize(), x, y)
		}
		ready = append(ready, result)
	}
	return ready
}

// result adds a block that ends in a new tensor of the given size.
func (g *generator) result(ready []int32, size int32, depth int) int32 {
	inner := g.block(ready, 1+g.IntN(3), depth)
	return g.compute(conv, size, inner[len(inner)-1])
}

func (g *generator) branch(ready []int32, condition int32, depth int) int32 {
	target := g.tensor(g.anySize())
	first := g.emit(b.Instruction{})
	g.emit(b.Move(g.result(ready, g.sizes[target], depth), target))
	second := g.emit(b.Instruction{})
	end := g.emit(b.Move(g.result(ready, g.sizes[target], depth), target)) + 1
	g.Instructions[first] = b.JumpUnless(condition, second+1)
	g.Instructions[second] = b.JumpUnless(0, end)
	return g.compute(relu, g.sizes[target], target)
}

func (g *generator) loop(ready []int32, initial int32, depth int) int32 {
	carry := g.tensor(g.sizes[initial])
	start := g.emit(b.Call(copyInto, carry, initial, carry)) + 1
	next := g.result(append(slices.Clone(ready), carry), g.sizes[carry], depth)
	g.emit(b.Call(copyInto, carry, next, carry))
	g.emit(b.JumpUnless(next, start))
	return carry
}

// randomFile returns a program with state and views, and for odd seeds with branches and loops.
func randomFile(seed uint64) []byte {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), Method: b.Method{Inputs: []int32{0}, Memories: []int64{0}}}
	input := g.tensor(g.anySize())
	g.states = []int32{g.tensor(g.anySize()), g.tensor(g.anySize())}
	ready := g.block([]int32{g.states[0], input}, 4+g.IntN(16), 2*int(seed%2))
	g.Outputs = []int32{ready[len(ready)-1], ready[g.IntN(len(ready))]}
	return b.File(g.Method)
}

// Each plan is planned again, as its dense offsets are what makes views and state hard to tell.
func TestNewPlansComputeTheSame(t *testing.T) {
	shrunk := 0
	const seeds = 120
	for seed := range uint64(seeds) {
		data := randomFile(seed)
		want := simulate(data)
		before := len(data)
		size := must(pte.Parse(data)).Methods[0].Memories[0].Size
		var history []string
		for round := range 4 {
			way := ways[(int(seed/2)+round*int(1+seed/8))%len(ways)]
			history = append(history, way.name)
			data = replanned(t, data, way)
			m := must(pte.Parse(data)).Methods[0]
			if fault := m.Outside + m.Collision; fault != "" || m.Memories[0].Size > size {
				t.Fatalf("seed %d, %q: %d bytes after %d, with the fault %q", seed, history, m.Memories[0].Size, size, fault)
			}
			if !slices.EqualFunc(simulate(data), want, slices.Equal) {
				t.Fatalf("seed %d: the outputs differ after planning %s", seed, strings.Join(history, ", then "))
			}
			size = m.Memories[0].Size
		}
		if len(data) > before {
			shrunk++
		}
	}
	if shrunk < seeds*3/4 {
		t.Errorf("only %d of %d files got a new plan", shrunk, seeds)
	}
}
