package onnxruntime

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime/optimize"
	"github.com/memstat/memstat/memplan"
)

// aliasing are the operators whose output is the buffer of input 0, whoever else reads that.
var aliasing = []graph.Op{op.Flatten, op.Identity, op.Reshape, op.Squeeze, op.Unsqueeze}

// overwritable gives the input that a kernel may write its result over. Arithmetic never does.
var overwritable = map[graph.Op]int{
	op.Cast: 0, op.Celu: 0, op.Clip: 0, op.Elu: 0, op.HardSigmoid: 0, op.LeakyRelu: 0, op.LogSoftmax: 0, op.Relu: 0,
	op.ScatterElements: 0, op.Selu: 0, op.Shrink: 0, op.Sigmoid: 0, op.Softmax: 0, op.Softplus: 0, op.Softsign: 0,
	op.Tanh: 0, op.ThresholdedRelu: 0, op.Trilu: 0,
	op.NCHWcConv: optimize.SumInput,
}

// A bufferPlanner decides which tensors share a buffer, as allocation_planner.cc does. Each buffer is a region.
type bufferPlanner struct {
	*target.Builder
	optimizer *optimize.Optimizer
	reads     []int    // by value ID: by the nodes of its own graph, and once more if it is an output
	buffers   []buffer // by region

	weightViews []*graph.Value // which need no buffer
	overwriters []*graph.Node
}

// A buffer is what the planner knows of one region.
type buffer struct {
	frame   *frame
	key     string // by which it matches a tensor; that of the first one in it
	pending int    // reads still to come
	read    bool   // some node has read it
}

// A frame is one graph, whose buffers no other graph reuses.
type frame struct {
	pool    int
	outputs map[*graph.Value]bool
	free    map[string][]int // the regions that are free to reuse, by key; the last was freed last
}

// planBuffers gives p the steps and regions of the graph as it stands.
func planBuffers(p *target.Program, o *optimize.Optimizer) *bufferPlanner {
	b := &bufferPlanner{Builder: target.NewBuilder(p, o.NumValues), optimizer: o, reads: make([]int, o.NumValues)}
	b.plan(p.Graph, patternPool)
	return b
}

// markGraph writes into the graph what a dry run needs to know of the plan.
func (b *bufferPlanner) markGraph() {
	for _, v := range b.weightViews {
		v.Kind = graph.Constant
	}
	for _, n := range b.overwriters {
		if ops.Lookup(n.Op).Storage == ops.Fresh {
			pass.SetAttr(n, graph.AttrOverwrites, int64(overwritable[n.Op]))
		}
	}
}

func (b *bufferPlanner) plan(g *graph.Graph, pool int) {
	f := &frame{pool: pool, outputs: map[*graph.Value]bool{}, free: map[string][]int{}}
	firstRegion := len(b.Regions)
	b.countReads(g)
	for _, v := range g.Outputs {
		f.outputs[v] = true
	}
	for _, v := range g.Inputs {
		b.add(v, f, max(b.Now(), 0), memplan.Input)
	}

	for _, n := range g.Nodes {
		b.Enter(n)
		for v := range pass.Present(n.Outputs) {
			b.place(v, n, f)
		}
		for _, body := range n.Bodies {
			if !body.Skipped {
				b.plan(&body.Graph, subgraphPool)
				b.Step(n)
			}
		}
		b.Leave(n)
		for _, v := range n.Reads() {
			b.release(v, n, f, true)
		}
		for v := range pass.Present(n.Outputs) {
			b.release(v, n, f, false)
		}
	}

	// What is never read is never freed. A body's tensors last until the step at which its owner takes the results.
	last := b.Now()
	if pool == subgraphPool {
		last++
	}
	for i := firstRegion; i < len(b.Regions); i++ {
		if own := b.buffers[i]; own.frame == f && (!own.read || own.pending > 0) {
			b.Regions[i].Cover(max(last, 0))
		}
	}
}

// countReads counts the reads of the values that g defines. Its inputs are the caller's, so they are never free.
func (b *bufferPlanner) countReads(g *graph.Graph) {
	defined := func(v *graph.Value) bool { return b.RegionOf(v) == nil } // the outer graphs' are placed already
	for _, n := range g.Nodes {
		for _, v := range n.Reads() {
			if defined(v) {
				b.reads[v.ID]++
			}
		}
	}
	for _, v := range slices.Concat(g.Inputs, g.Outputs) {
		if defined(v) {
			b.reads[v.ID]++
		}
	}
}

// place finds a buffer for one output of n. The first rule that applies wins.
func (b *bufferPlanner) place(v *graph.Value, n *graph.Node, f *frame) {
	if v.Kind != graph.Activation && v.Kind != graph.State {
		return
	}
	b.reads[v.ID]++ // by its writer, so that it is not free until that has run
	if f.outputs[v] {
		b.add(v, f, n.Entry, memplan.Output)
		return
	}
	if in := n.Input(0); in != nil && v == n.Outputs[0] && pass.Is(n, aliasing...) {
		if region, ok := b.Index(in); ok {
			b.join(v, f, region, "a view of "+in.Name)
		} else {
			b.weightViews = append(b.weightViews, v)
		}
		return
	}
	key := b.optimizer.SizeKey(v)
	if at, ok := overwritable[n.Op]; ok && key != "" && v == n.Outputs[0] {
		in := n.Input(at)
		if region, ok := b.Index(in); ok && b.lastRead(region, f) && b.optimizer.SizeKey(in) == key {
			b.join(v, f, region, "overwrites "+in.Name)
			b.overwriters = append(b.overwriters, n)
			return
		}
	}
	hasReader := b.reads[v.ID] > 1
	if free := f.free[key]; len(free) > 0 && hasReader && len(v.Shape) > 0 {
		region := free[len(free)-1]
		f.free[key] = free[:len(free)-1]
		b.join(v, f, region, "reuses the buffer of "+b.Regions[region].Label())
		return
	}
	b.add(v, f, n.Entry, memplan.Variable)
	b.buffers[len(b.buffers)-1].key = key
}

// lastRead reports whether one read is all that is left of a buffer of f, through any tensor in it.
func (b *bufferPlanner) lastRead(region int, f *frame) bool {
	return b.buffers[region].frame == f && b.buffers[region].pending == 1
}

// add gives v a new buffer. The model's inputs and outputs are outside the pattern.
func (b *bufferPlanner) add(v *graph.Value, f *frame, step int, kind memplan.Kind) {
	region := target.RegionFor(v, step)
	region.Pool = f.pool
	if f.pool == patternPool && kind != memplan.Variable {
		region.Kind = kind
		region.Unmanaged = true
	}
	b.Add(region)
	b.buffers = append(b.buffers, buffer{frame: f, pending: b.reads[v.ID]})
}

// join puts v in a buffer that exists. It is then held, idle or not, until v's last reader has run.
func (b *bufferPlanner) join(v *graph.Value, f *frame, region int, why string) {
	b.Join(region, target.Member{Value: v, Why: why})
	b.Regions[region].Grow(v.Bytes()) // bounds on sizes that depend on data may differ
	if b.buffers[region].frame == f {
		b.buffers[region].pending += b.reads[v.ID]
	}
}

// release notes that n has read or written v, and frees v's buffer if nothing more will.
func (b *bufferPlanner) release(v *graph.Value, n *graph.Node, f *frame, read bool) {
	region, ok := b.Index(v)
	if !ok || b.buffers[region].frame != f { // in a body, the owner's read stands for those of outer buffers
		return
	}
	own := &b.buffers[region]
	b.Touch(v, n.Exit)
	own.read = own.read || read
	own.pending--
	if own.pending == 0 && own.key != "" {
		f.free[own.key] = append(f.free[own.key], region)
	}
}
