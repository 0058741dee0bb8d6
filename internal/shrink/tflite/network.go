package tflite

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	lite "github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/sat"
)

// The axes of an image.
const (
	batchAxis = iota
	rowAxis
	columnAxis
	channelAxis
	imageRank
)

// A network is the first subgraph of a file, in the order in which it runs.
type network struct {
	layers          []*layer
	tensors         []*tensor
	inputs, outputs []*lite.Operand
}

// A tensor is one of the network's, with its lifetime.
type tensor struct {
	*lite.Operand
	bytes   int64 // in the arena; 0 for a constant
	made    int   // the layer that writes it, or -1
	last    int   // the last layer that needs it; past the end for an output
	readers []int // the layers that read it, each once
}

// A layer is one operator.
type layer struct {
	*lite.Operator
	node    lite.Node
	inputs  []*tensor // as the operator's; nil for an absent one
	outputs []*tensor
	work    int64 // in multiply-accumulates
	rows    *rule // nil if it cannot run on a few rows at a time
}

// height returns the rows through which a loop takes a layer: those that it makes, or those that a global pool reads.
func (l *layer) height() int64 {
	if l.rows.pool != nil {
		return height(l.Inputs[0])
	}
	return height(l.Outputs[0])
}

func newNetwork(in *ops.Inferred) *network {
	g := in.Graph
	n := &network{}
	known := map[*graph.Value]*tensor{}
	tensorOf := func(v *graph.Value) *tensor {
		if v != nil && known[v] == nil {
			t := &tensor{Operand: lite.Kept(v), made: -1, last: -1}
			if v.Kind != graph.State { // that lies in the tail
				t.bytes = arenaBytes(t.Operand)
			}
			known[v] = t
			n.tensors = append(n.tensors, t)
		}
		return known[v]
	}
	for _, v := range g.Inputs {
		n.inputs = append(n.inputs, tensorOf(v).Operand)
	}
	for i, node := range g.Nodes {
		l := &layer{Operator: lite.KeptOperator(node), node: lite.View(node)}
		for k, v := range node.Inputs {
			t := tensorOf(v)
			l.inputs = append(l.inputs, t)
			if t == nil {
				continue
			}
			l.Inputs[k] = t.Operand
			if t.last != i {
				t.last, t.readers = i, append(t.readers, i)
			}
		}
		for k, v := range node.Outputs {
			if t := tensorOf(v); t != nil {
				t.made, t.last = i, i
				l.Outputs[k] = t.Operand
				l.outputs = append(l.outputs, t)
			}
		}
		l.work, l.rows = ops.MultiplyAdds(node).Peek().Hi, ruleOf(in, l)
		n.layers = append(n.layers, l)
	}
	for _, v := range g.Outputs {
		t := tensorOf(v)
		t.last = len(n.layers)
		n.outputs = append(n.outputs, t.Operand)
	}
	return n
}

// patch returns the network with each of the loops, which are in order, in the place of its layers.
func (n *network) patch(loops []*loop) *lite.Subgraph {
	s := &lite.Subgraph{Inputs: n.inputs, Outputs: n.outputs}
	for i := 0; i < len(n.layers); {
		if len(loops) > 0 && loops[0].start == i {
			s.Operators = append(s.Operators, loops[0].operators()...)
			i, loops = loops[0].end, loops[1:]
		} else {
			s.Operators = append(s.Operators, n.layers[i].Operator)
			i++
		}
	}
	return s
}

// work returns the multiply-accumulates of all the layers.
func (n *network) work() (total int64) {
	for _, l := range n.layers {
		total = sat.Sum(total, l.work)
	}
	return total
}

// arenaAlign is the alignment of every tensor in TFLite Micro's arena.
const arenaAlign = 16

// arenaBytes returns the room that an operand takes in the arena.
func arenaBytes(o *lite.Operand) int64 {
	if o == nil || o.Stored() {
		return 0
	}
	return sat.RoundUp(sat.Mul(o.Elements(), elementBytes(o)), arenaAlign)
}

func elementBytes(o *lite.Operand) int64 { return max(o.Type.Bits()/8, 1) }

func height(o *lite.Operand) int64 { return o.Shape[rowAxis] }

func rowBytes(o *lite.Operand) int64 {
	return o.Shape[columnAxis] * o.Shape[channelAxis] * elementBytes(o)
}

// resized returns a new tensor like o, with another size along one axis.
func resized(o *lite.Operand, axis int, size int64) *lite.Operand {
	shape := slices.Clone(o.Shape)
	shape[axis] = size
	return o.Like(shape...)
}
