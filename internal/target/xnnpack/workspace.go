package xnnpack

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

const (
	alignment = 64 // of each offset and size in the workspace, on x86-64
	overread  = 32 // follows the last buffer, as kernels may read past the end of a tensor
)

// Pool is the workspace, for a program whose regions are a runtime's buffers.
var Pool = target.Pool{Record: "XNNPACKWorkspace", Align: alignment, Padding: overread, Pack: place}

// place is the library's planner: largest first, and then in the order given. The plan's size is what is asked of the heap.
func place(regions []pack.Region) (pack.Plan, error) {
	plan, err := target.BestFit(regions, alignment, func(a, b pack.Region) int { return cmp.Compare(b.Size, a.Size) })
	if plan.Size > 0 {
		plan.Size = sat.Sum(plan.Size, overread)
	}
	return plan, err
}

// Workspace returns what the workspace asks of the heap at the sizes b.
func (r *Runtime) Workspace(b dim.Binding) (int64, error) {
	regions := make([]pack.Region, len(r.Buffers))
	for i, buffer := range r.Buffers {
		size := sat.RoundUp(b.Range(buffer.Size).Hi, alignment)
		regions[i] = pack.Region{Start: buffer.Start, End: buffer.End, Size: size}
	}
	plan, err := place(regions)
	return plan.Size, err
}

// buffers returns the lifetimes of the tensors, and then of the operators' scratch space.
func (g *subgraph) buffers() []Buffer {
	var tensors, scratch []Buffer
	bufferOf := make(map[*Value]int, len(g.nodes))
	for i := range g.nodes {
		n := &g.nodes[i]
		if n.fused {
			continue
		}
		for _, v := range n.Inputs {
			if at, inside := bufferOf[v]; inside {
				tensors[at].End = i + 1
			}
		}
		for _, v := range n.Outputs {
			if v == nil || v.External {
				continue
			}
			at, shared := bufferOf[g.overwritten(n, v)]
			if !shared {
				at = len(tensors)
				tensors = append(tensors, Buffer{Start: i, End: i + 1, Size: v.bufferSize()})
			}
			tensors[at].Values = append(tensors[at].Values, v)
			bufferOf[v] = at
		}
		if size := n.scratch(); size != dim.Zero {
			scratch = append(scratch, Buffer{Start: i, End: i + 1, Size: size})
		}
	}
	return append(tensors, scratch...)
}

// elementwise lists the nodes whose result may overwrite an input.
var elementwise = []Kind{Unary, Binary, Clamp, Square, Convert, Copy, Reshape, Softmax}

// overwritten returns the input whose bytes a result takes, or nil. Each of the two must have just one reader.
func (g *subgraph) overwritten(n *node, result *Value) *Value {
	if !slices.Contains(elementwise, n.Kind) || !g.isPrivate(result) {
		return nil
	}
	for _, in := range n.Inputs {
		if g.isPrivate(in) && dim.Equal(in.bytes(), result.bytes()) {
			return in
		}
	}
	return nil
}

// bufferSize returns the size of a tensor with what is stored behind it.
func (v *Value) bufferSize() dim.Expr {
	if !v.Dynamic {
		return v.bytes()
	}
	// Products quantize for themselves, so this is for a convolution. Each image has a scale, a zero point and a sum.
	const spare = 15
	images := v.leading(3).Plus(spare)
	size := v.bytes().RoundUp(alignment)
	return size.Add(images.Times(2 * wordBytes).RoundUp(alignment)).Add(images.Times(wordBytes))
}

// scratch returns what an operator takes from the workspace while it runs.
func (n *node) scratch() (size dim.Expr) {
	x := n.data()
	if n.Kind == Reduce && x.Type != graph.Float32 { // it sums in 32 bits
		return n.result().Shape.Elements().Times(wordBytes).Plus(overread / 2)
	}
	if !n.weights().Static { // they are packed anew for each run
		size = n.packedSize()
	}
	if n.quantizes {
		// Each row has a scale and a zero point. If the weights fit in the processor's cache, it takes only a few rows at a time.
		row := x.axis(-1).RoundUp(dynamicDense.depth).Plus(2 * wordBytes)
		size = size.Add(x.leading(1).Mul(row))
	}
	return size
}
