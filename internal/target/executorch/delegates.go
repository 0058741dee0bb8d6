package executorch

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target/xnnpack"
)

// Loading a method makes each of its delegates in turn. XNNPACK loads all the weights of one, packs most of them, and
// then frees those. So two delegates of 10 and 4 MB end with 14, but pass through 20 (10 + 10) and 18 (10 + 4 + 4).
// All delegates in a process share one workspace, which grows to the largest when they first run.

// delegates is what XNNPACK holds for one instance of each chosen method.
type delegates struct {
	count, nodes int64

	packed  int64 // its copies of the weights
	kept    int64 // the weights that it uses as they were loaded
	loading int64 // the most that those two and the weights being packed come to
	tables  int64 // of pointers to pixels

	// glibc maps a block by itself if it is larger than any such that was freed before. The rest
	// come from the heap, where the packed weights above them keep their pages from being returned.
	threshold int64
	holes     int64 // the most that one delegate frees into the heap

	workspace int64
	outgrown  int64 // the workspace before that one, which is freed only once the new one has been cleared
	// varying is the largest workspace of a delegate with dynamic shapes, and so the most that one may outgrow.
	varying int64
	// halved is the largest workspace with 16-bit floats, which XNNPACK widens for the kernels that a processor lacks.
	halved int64

	notCounted []string
	// cached holds the filters and biases that have been packed, if the weights cache is on.
	cached map[[2]string]bool
}

// add counts the delegates of a method. Sizes are numbers, so any binding will do.
func (d *delegates) add(m *pte.Method, b dim.Binding) error {
	workspaces := map[*pte.Delegate]int64{}
	for i := range m.Delegates {
		delegate := &m.Delegates[i]
		switch g := delegate.XNNPACK; {
		case g == nil:
			d.notCounted = append(d.notCounted, "the "+delegate.Backend+" delegate")
		case g.Unknown != "":
			d.notCounted = append(d.notCounted,
				fmt.Sprintf("the %s delegate, which has %s (upgrade memstat)", delegate.Backend, g.Unknown))
		default:
			runtime := xnnpack.Create(translate(g))
			workspace, err := runtime.Workspace(b)
			if err != nil {
				return fmt.Errorf("method %q, delegate %d: %w", m.Name, i, err)
			}
			workspaces[delegate] = workspace
			d.load(delegate, runtime, b)
		}
	}
	for _, in := range m.Instructions {
		if workspace, ok := workspaces[in.Delegate]; ok {
			d.run(m, &in, workspace)
			delete(workspaces, in.Delegate)
		}
	}
	return nil
}

func (d *delegates) load(delegate *pte.Delegate, runtime *xnnpack.Runtime, b dim.Binding) {
	g := delegate.XNNPACK
	d.count++
	d.nodes += int64(len(g.Nodes))
	d.tables = sat.Sum(d.tables, b.Range(runtime.Indirection()).Hi)

	// Each node packs its filter and bias, unless the cache has them from an earlier one.
	freed := map[*pte.XNNValue]bool{}
	for i, n := range g.Nodes {
		var key [2]string
		if slices.Contains(packing, kindOf(&n)) {
			for j, v := range n.Inputs[1:] {
				if v != nil {
					freed[v] = true
					key[j] = v.Data.Key
				}
			}
		}
		if d.cached != nil && key[0] != "" {
			if d.cached[key] {
				continue
			}
			d.cached[key] = true
		}
		d.packed = sat.Sum(d.packed, b.Range(runtime.Operators[i].Packed).Hi)
	}

	// Those are then freed, with the graph. Any other weight is used where it was loaded.
	blocks := []int64{delegate.SegmentBytes}
	for _, v := range g.Values {
		if freed[v] {
			blocks = append(blocks, v.Data.Bytes, v.Scales.Bytes)
		} else {
			d.kept = sat.Sum(d.kept, v.Data.Bytes, v.Scales.Bytes)
		}
	}
	d.loading = max(d.loading, sat.Sum(d.packed, d.kept, sat.Sum(blocks...)))
	d.free(blocks)
}

// The range of glibc's threshold.
const leastThreshold, mostThreshold = 128 << 10, 32 << 20

func (d *delegates) free(blocks []int64) {
	threshold := max(d.threshold, leastThreshold)
	var holes int64
	for _, size := range blocks {
		if size <= threshold {
			holes += size
		} else if size <= mostThreshold {
			d.threshold = max(d.threshold, size)
		}
	}
	d.holes = max(d.holes, holes)
}

// run counts the first call of a delegate.
func (d *delegates) run(m *pte.Method, call *pte.Instruction, workspace int64) {
	if workspace > d.workspace {
		d.outgrown = d.workspace
		d.workspace = workspace
	}
	for _, v := range call.Delegate.XNNPACK.Values {
		if v.Type == graph.Float16 || v.Type == graph.BFloat16 {
			d.halved = max(d.halved, workspace)
		}
		if v.Argument < 0 {
			continue
		}
		t := m.Values[call.Args[v.Argument]].Tensor
		if t == nil || !t.Dynamic {
			continue
		}
		d.varying = max(d.varying, workspace)
		// The exporter stores a graph's sizes at their upper bounds, unless some axis has none.
		if elements, _ := dim.ShapeOf(v.Sizes...).Elements().Const(); elements < t.Bytes/(t.Type.Bits()/8) {
			d.notCounted = append(d.notCounted, "a delegate's tensors whose shapes have no bound")
		}
	}
}

// packing lists the nodes whose filter and bias the backend frees once they are packed.
var packing = []xnnpack.Kind{xnnpack.FullyConnected, xnnpack.Convolution, xnnpack.Depthwise, xnnpack.Deconvolution}

// kinds holds the operators that do more than map each element of one or two inputs.
var kinds = map[string]xnnpack.Kind{
	"ArgMaxPooling2d":        xnnpack.MaxPool,
	"AvgPooling2d":           xnnpack.AveragePool,
	"BatchMatrixMultiply":    xnnpack.BatchMatMul,
	"Clamp":                  xnnpack.Clamp,
	"Concatenate":            xnnpack.Other,
	"Conv2d":                 xnnpack.Convolution,
	"ConvTranspose2d":        xnnpack.Deconvolution,
	"Convert":                xnnpack.Convert,
	"Copy":                   xnnpack.Copy,
	"DepthwiseConv2d":        xnnpack.Depthwise,
	"FullyConnected":         xnnpack.FullyConnected,
	"GlobalAvgPooling2d":     xnnpack.Reduce,
	"MaxPooling2d":           xnnpack.MaxPool,
	"Softmax":                xnnpack.Softmax,
	"Square":                 xnnpack.Square,
	"StaticConstantPad":      xnnpack.Pad,
	"StaticReshape":          xnnpack.Reshape,
	"StaticResizeBilinear2D": xnnpack.Resize,
	"StaticSlice":            xnnpack.Other,
	"StaticTranspose":        xnnpack.Other,
}

func kindOf(n *pte.XNNNode) xnnpack.Kind {
	kind, listed := kinds[n.Op]
	switch {
	case n.SwapsLastAxes:
		return xnnpack.SwapAxes
	case listed:
		return kind
	case len(n.Inputs) == 1:
		return xnnpack.Unary
	}
	return xnnpack.Binary
}

// translate returns a delegate's graph as the library is given it.
func translate(g *pte.XNNGraph) []xnnpack.Node {
	values := make(map[*pte.XNNValue]*xnnpack.Value, len(g.Values))
	for _, v := range g.Values {
		values[v] = &xnnpack.Value{
			Shape:    dim.ShapeOf(v.Sizes...),
			Type:     v.Type,
			Static:   v.Static,
			External: v.Argument >= 0,
			Dynamic:  v.PerToken,
			Block:    v.Block,
		}
	}
	operands := func(stored []*pte.XNNValue) []*xnnpack.Value {
		list := make([]*xnnpack.Value, len(stored))
		for i, v := range stored {
			list[i] = values[v]
		}
		return list
	}
	nodes := make([]xnnpack.Node, len(g.Nodes))
	for i, n := range g.Nodes {
		nodes[i] = xnnpack.Node{
			Kind:       kindOf(&n),
			Inputs:     operands(n.Inputs),
			Outputs:    operands(n.Outputs),
			Window:     n.Window,
			Stride:     n.Stride,
			Dilation:   n.Dilation,
			Groups:     n.Groups,
			Transposed: n.Transposed,
			Foldable:   n.PadsImage,
		}
	}
	return nodes
}
