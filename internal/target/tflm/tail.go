package tflm

import (
	"iter"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
)

// The interpreter's own structures, in a build with TF_LITE_STATIC_MEMORY, as its makefile sets.
var (
	allocators     = structure{232, 124} // the two allocators, the planner, and the allocator of options
	subgraphRecord = structure{16, 8}    // SubgraphAllocations
	evalTensor     = structure{24, 12}   // TfLiteEvalTensor, which every tensor has
	nodeRecord     = structure{64, 32}   // NodeAndRegistration
	fullTensor     = structure{64, 40}   // TfLiteTensor, which inputs and outputs keep, and kernels borrow
	quantization   = structure{24, 12}   // TfLiteAffineQuantization
	resourceList   = structure{16, 12}   // MicroResourceVariables
	resourceRecord = structure{40, 20}   // MicroResourceVariable

	// These lie in the head, and only until the arena is planned.
	scratchRecord  = structure{16, 12} // ScratchBufferRequest
	allocationInfo = structure{32, 24} // AllocationInfo, for each tensor and scratch buffer
	plannerRecord  = always(40)        // for each of them that is in the arena
)

// spareScratchRecords is the room that the interpreter keeps for the requests of the next operator.
const spareScratchRecords = 12

// The margin in the arena to declare. It covers an unaligned array, the recording
// allocator, which takes up to 288 bytes, and structures that grow between releases.
const (
	marginBytes   = 512
	marginPerNode = 48
)

// operators yields each of the file's operators once, although a subgraph is read once for each of its callers.
func operators(m *graph.Model, entry *graph.Graph) iter.Seq[*graph.Node] {
	return func(yield func(*graph.Node) bool) {
		seen := map[[2]int]bool{}
		isFirstCopy := func(n *graph.Node) bool {
			subgraph, index, native := n.Position()
			position := [2]int{subgraph, index}
			isFirst := !native || !seen[position]
			seen[position] = true
			return isFirst
		}
		hasBodies := func(n *graph.Node) bool { return len(n.Bodies) > 0 }
		hasCopies := len(m.Uncalled) > 0 || slices.ContainsFunc(entry.Nodes, hasBodies)
		for _, g := range append([]*graph.Graph{entry}, m.Uncalled...) {
			for n := range g.AllNodes() {
				if (!hasCopies || isFirstCopy(n)) && !yield(n) {
					return
				}
			}
		}
	}
}

// A tail adds up what TFLite Micro keeps at the end of its arena.
type tail struct {
	build
	bytes dim.Expr
	state dim.Expr // the part of bytes that is variables

	subgraphs, tensors, nodes int64
	optionBytes               int64
	scratchBuffers            int64
	borrowed                  int64           // the most that one kernel takes from the head while it prepares
	resources                 map[string]bool // the resource variables, by name
}

// estimateTail finds the tail, the state in it, and what else the arena to declare has to hold.
func (p *interpreter) estimateTail() {
	t := &tail{build: p.build, resources: map[string]bool{}, subgraphs: int64(1 + len(p.Model.Uncalled))}
	for n := range operators(p.Model, p.Graph) {
		t.addOperator(n)
	}
	t.addTensors(p.Program)
	for _, r := range p.requests {
		if r.Members == nil {
			t.scratchBuffers++
		}
	}
	t.addTables()
	t.addList(p.Graph.Inputs)
	t.addList(p.Graph.Outputs)

	p.State = t.state
	p.tail = t.bytes
	p.starting = dim.Of(t.startingBytes(int64(len(p.requests))))
	p.margin = marginBytes + t.nodes*marginPerNode
}

// keep adds buffers, each of which is aligned.
func (t *tail) keep(buffers ...dim.Expr) {
	for _, size := range buffers {
		t.bytes = t.bytes.Add(aligned(size))
	}
}

func (t *tail) keepState(v *graph.Value) {
	t.keep(microBytes(v))
	t.state = t.state.Add(microBytes(v))
}

// array returns the size of n structures.
func (t *tail) array(n int64, s structure) int64 { return n * t.pointer.sizeOf(s) }

func (t *tail) addOperator(n *graph.Node) {
	k, known := t.kernel(tflite.Op(n.Type))
	if _, _, native := n.Position(); !known || !native {
		k = unknownKernel
	}
	t.nodes++
	t.subgraphs += int64(len(n.Bodies))
	t.optionBytes += sat.RoundUp(k.options, wordBytes)

	o := t.operands(n)
	t.keep(dim.Of(t.pointer.sizeOf(k.data)))
	if k.keeps != nil {
		t.keep(k.keeps(o)...)
	}
	// A resource variable takes its size from the first value that is assigned to it.
	if name := tflite.Variable(n); o.Is(tflite.AssignVariable) && name != "" && !t.resources[name] {
		t.resources[name] = true
		t.keepState(o.In(1).Value)
	}
	// Some kernels ask for each of their tensors twice.
	t.borrowed = max(t.borrowed, 2*(t.fullTensors(n.Inputs)+t.fullTensors(n.Outputs)))
}

// addTensors counts the tensors, and keeps the variables that no offline plan puts in the head.
func (t *tail) addTensors(p *target.Program) {
	for _, v := range p.Values {
		isCopy := p.Model.Format == graph.TFLite && graph.Original(v.Key) != v.Key
		if isCopy {
			continue
		}
		t.tensors++
		if _, planned := p.Model.Offsets[v.Key]; v.Kind == graph.State && !planned {
			t.keepState(v)
		}
	}
}

// addTables keeps the interpreter's own arrays, once all that they list has been counted.
func (t *tail) addTables() {
	packed := t.pointer.sizeOf(allocators) + t.optionBytes
	packed += t.array(t.subgraphs, subgraphRecord)
	packed += t.array(t.tensors, evalTensor)
	packed += t.array(t.nodes, nodeRecord)
	t.keep(dim.Of(packed))
	t.keep(dim.Of(t.scratchBuffers * t.pointer.bytes()))
	if n := int64(len(t.resources)); n > 0 {
		t.keep(dim.Of(t.pointer.sizeOf(resourceList)), dim.Of(t.array(n, resourceRecord)))
	}
}

// addList keeps the list of the model's inputs, or that of its outputs.
func (t *tail) addList(values []*graph.Value) {
	t.keep(dim.Of(int64(len(values)) * t.pointer.bytes()))
	t.keep(dim.Of(t.fullTensors(values)))
}

// fullTensors returns the size of a TfLiteTensor for each value, with its quantization and its list of zero points.
func (t *tail) fullTensors(values []*graph.Value) (bytes int64) {
	for _, v := range values {
		if v == nil {
			continue
		}
		bytes += t.pointer.sizeOf(fullTensor)
		if v.Scales > 0 {
			zeroPoints := wordBytes * int64(1+v.Scales)
			bytes += t.pointer.sizeOf(quantization) + sat.RoundUp(zeroPoints, t.pointer.bytes())
		}
	}
	return bytes
}

// startingBytes returns the most of the head that the interpreter borrows while it starts,
// given the number of buffers to plan. A small model needs more for that than to run.
func (t *tail) startingBytes(buffers int64) int64 {
	planning := t.subgraphs*t.pointer.bytes() + microAlign
	planning += t.array(t.tensors+t.scratchBuffers, allocationInfo)
	planning += t.array(buffers, plannerRecord)
	return max(planning, t.borrowed) + t.array(t.scratchBuffers+spareScratchRecords, scratchRecord)
}
