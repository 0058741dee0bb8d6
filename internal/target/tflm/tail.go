package tflm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// The sizes of TFLite Micro's structures on a 64-bit host. None is larger on a 32-bit board.
const (
	allocatorBytes    = 232 // the two allocators, the planner, and the allocator of options
	subgraphBytes     = 16
	evalTensorBytes   = 24
	nodeBytes         = 64
	tensorBytes       = 64 // a whole TfLiteTensor, which inputs and outputs have for ever, and others while a kernel prepares
	quantisationBytes = 32 // with the length of its zero points
	resourceBytes     = 40
	scratchListBytes  = 16 // for each request, and 12 to spare
	planningBytes     = 32 // for each tensor and scratch buffer, while the arena is planned
	plannerBytes      = 40 // for each that is in the arena, likewise
)

// The margin in the arena to declare. It covers an unaligned array, the recording allocator, and structures that grow between releases.
const marginBytes, marginPerNode = 512, 48

// A tail adds up what TFLite Micro keeps at the end of its arena.
type tail struct {
	bytes    dim.Expr
	tensors  int64
	prepare  dim.Expr        // the most that one kernel borrows from the head while it prepares
	seen     map[[2]int]bool // operators, by position
	assigned map[string]bool // resource variables
	state    dim.Expr
	unknown  map[string]bool // types of operator
}

func aligned(size dim.Expr) dim.Expr { return size.CeilDiv(dim.Of(microAlign)).Times(microAlign) }

func (t *tail) keep(all ...dim.Expr) {
	for _, size := range all {
		t.bytes = t.bytes.Add(aligned(size))
	}
}

// estimateTail finds the state, and adds the persistent tail and the arena to declare.
func (p *interpreter) estimateTail() {
	t := &tail{seen: map[[2]int]bool{}, assigned: map[string]bool{}, unknown: map[string]bool{}}
	subgraphs, nodes, options := int64(0), int64(0), int64(0)
	for _, g := range append([]*graph.Graph{p.Graph}, p.Model.Uncalled...) {
		subgraphs++
		for n := range g.AllNodes() {
			if kernel, first := t.kernel(n); first {
				subgraphs, nodes, options = subgraphs+int64(len(n.Bodies)), nodes+1, options+(kernel.options+3)&^3
			}
		}
	}
	t.values(p)
	scratch := int64(0)
	for _, r := range p.requests {
		if r.Members == nil {
			scratch++
		}
	}
	t.keep(dim.Of(allocatorBytes+subgraphs*subgraphBytes+t.tensors*evalTensorBytes+nodes*nodeBytes+options), dim.Of(scratch*pointerBytes))
	if n := int64(len(t.assigned)); n > 0 {
		t.keep(dim.Of(microAlign), dim.Of(n*resourceBytes))
	}
	t.ends(p.Graph.Inputs)
	t.ends(p.Graph.Outputs)

	// A small model needs more of the head to start than to run.
	planning := dim.Of(subgraphs*pointerBytes + (t.tensors+scratch)*planningBytes + int64(len(p.requests))*plannerBytes + microAlign)
	starting := dim.Max(planning, t.prepare).Plus((scratch + 12) * scratchListBytes)
	margin := marginBytes + nodes*marginPerNode
	p.State = t.state
	p.tail, p.starting, p.margin = t.bytes, starting, margin
	p.Notes = append(p.Notes, fmt.Sprintf("The arena to declare holds the activations, the persistent tail of a 64-bit build with reference kernels, and a margin of %d bytes.", margin))
	if names := slices.Sorted(maps.Keys(t.unknown)); len(names) > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("TFLite Micro has no reference kernel for %s; any scratch or state that they need is left out.", strings.Join(names[:min(len(names), 8)], ", ")))
	}
}

// kernel adds what a node's kernel keeps, unless the node is a second copy of an operator.
func (t *tail) kernel(n *graph.Node) (k microKernel, first bool) {
	subgraph, index, native := n.Position()
	if native && t.seen[[2]int{subgraph, index}] {
		return k, false
	}
	t.seen[[2]int{subgraph, index}] = true
	k, known := microKernels[n.Type]
	if !known || !native {
		if k = unknownKernel; native {
			t.unknown[n.Type] = true
		}
	}
	if t.keep(dim.Of(k.data)); k.keeps != nil {
		t.keep(k.keeps(operands{n})...)
	}
	if name := tflite.Variable(n); n.Type == "ASSIGN_VARIABLE" && name != "" && !t.assigned[name] {
		t.assigned[name] = true
		t.keepState(operands{n}.in(1))
	}
	var borrowed int64
	for _, v := range slices.Concat(n.Inputs, n.Outputs) {
		if v != nil {
			borrowed += 2 * describedBytes(v) // some kernels ask twice
		}
	}
	t.prepare = dim.Max(t.prepare, dim.Of(borrowed))
	return k, true
}

func (t *tail) keepState(v *graph.Value) {
	t.keep(microBytes(v))
	t.state = t.state.Add(microBytes(v))
}

// values counts the tensors, and keeps the variables that no offline plan puts in the head.
func (t *tail) values(p *interpreter) {
	for _, v := range p.Values {
		if p.Model.Format == graph.TFLite && graph.Original(v.Key) != v.Key {
			continue
		}
		t.tensors++
		if _, planned := p.Model.Offsets[v.Key]; v.Kind == graph.State && !planned {
			t.keepState(v)
		}
	}
}

// ends keeps the list of the model's inputs or outputs.
func (t *tail) ends(values []*graph.Value) {
	var described int64
	for _, v := range values {
		described += describedBytes(v)
	}
	t.keep(dim.Of(pointerBytes*int64(len(values))), dim.Of(described))
}

// describedBytes returns the size of a whole TfLiteTensor.
func describedBytes(v *graph.Value) int64 {
	if v.Scales == 0 {
		return tensorBytes
	}
	return tensorBytes + quantisationBytes + int64(v.Scales)/2*8
}
