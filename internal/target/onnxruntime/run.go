package onnxruntime

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
)

// A runPlan is what one run asks of the allocator, in order.
type runPlan struct {
	requests []request
	events   []event
	graphs   []plannedGraph // the top graph, then the bodies
	inputs   dim.Expr       // bytes that the caller holds

	// A KV cache that grows is either passed on from run to run, or is one buffer that is allocated ahead.
	pasts    dim.Expr // bytes of the inputs
	presents []int    // the requests that become the next pasts
	cache    dim.Expr // bytes of the buffer

	followsPrepack bool // some kernel's scratch depends on whether its weights are packed

	// The sessions that tuning makes of one share its plan, and with it these.
	logs    memo[logKey, *history]
	settled memo[settledKey, *history]
	weights memo[weightsKey, weights]
}

// A request is a buffer, an output, or a kernel's scratch.
type request struct {
	size       dim.Expr
	start, end int // steps
	// graph is the one whose pattern may hold it, or else says why none does.
	graph int
}

// The requests that no pattern holds.
const (
	scratchRequest = -1
	outputRequest  = -2 // the caller frees it, after the run
	// A kernel may take scratch from the C library, past the arena.
	alignedRequest = -3
	vectorRequest  = -4 // which is not aligned, and so fits the hole that it left in the last run
)

// A plannedGraph has a memory pattern of its own.
type plannedGraph struct {
	buffers []int // the requests in its pattern
}

// An event is one call to the allocator, which a pattern may spare.
type event struct {
	step   int
	action action
	index  int // of a graph for the actions on blocks, and else of a request
}

// An action is a kind of event. They are in the order in which they happen at one step.
type action uint8

const (
	freeRequest action = iota // at the step after its last
	freeBlock
	allocateBlock
	allocateRequest
)

// planRun lists the requests of a run. It also gives the program its scratch, and notes what that leaves out.
func (s *session) planRun() *runPlan {
	p := s.program
	plan := &runPlan{requests: make([]request, 0, len(p.Regions))}
	graphAt := make([]int, len(p.Steps)+1)
	plan.addGraph(p.Graph, 0, len(p.Steps), graphAt)

	cached := map[*graph.Value]target.KVPair{} // by past and by present
	for _, pair := range p.KV {
		cached[pair.Past] = pair
		cached[pair.Present] = pair
	}
	for _, r := range p.Regions {
		first := r.Members[0].Value
		start := r.Start
		if pass.Is(first.Producer, graph.Loop) && first.Producer.Exit < r.End {
			start = first.Producer.Exit // a Loop makes its outputs after its last iteration
		}
		pair, isCache := cached[first]
		grows := isCache && pair.Axis >= 0
		switch {
		case grows && s.maxLength > 0:
			if first == pair.Present {
				length := dim.Max(first.Shape[pair.Axis], dim.Of(s.maxLength))
				plan.cache = plan.cache.Add(first.Type.Bytes(first.Shape.With(pair.Axis, length).Elements()))
			}
		case isCache && p.SharedKV: // the present is written into the caller's past
			if first == pair.Present {
				plan.inputs = plan.inputs.Add(r.Size)
			}
		case r.Kind == memplan.Input:
			plan.inputs = plan.inputs.Add(r.Size)
			if grows {
				plan.pasts = plan.pasts.Add(r.Size)
			}
		case r.Kind == memplan.Output:
			if grows {
				plan.presents = append(plan.presents, len(plan.requests))
			}
			plan.add(request{r.Size, start, r.End, outputRequest})
		case first.Kind == graph.Input: // a body's input is its owner's tensor
		default:
			plan.add(request{r.Size, start, r.End, graphAt[r.Start]})
		}
	}

	unknown := map[string]bool{}
	for n := range p.Graph.AllNodes() {
		buffers, known := scratchOf(n, s.options)
		if !known && !isClassical(n) {
			unknown[cmp.Or(n.Type, string(n.Op))] = true
		}
		plan.followsPrepack = plan.followsPrepack || n.Op == op.MSMatMulNBits
		source := scratchSource(n, s.options)
		total := dim.Zero
		for _, size := range buffers {
			plan.add(request{size, n.Entry, n.Exit + 1, source})
			total = total.Add(size)
		}
		if total != dim.Zero && total != p.Scratch {
			p.Scratch = dim.Max(p.Scratch, total)
		}
	}
	if len(unknown) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(unknown)), ", ")
		p.Notes = append(p.Notes, fmt.Sprintf("There is no model of the scratch of %s, so none is counted.", names))
	}

	slices.SortStableFunc(plan.events, func(a, b event) int {
		return cmp.Or(cmp.Compare(a.step, b.step), cmp.Compare(a.action, b.action))
	})
	return plan
}

// addGraph lists g and the bodies in it, and notes the innermost graph at each step.
func (plan *runPlan) addGraph(g *graph.Graph, start, end int, graphAt []int) {
	index := len(plan.graphs)
	plan.graphs = append(plan.graphs, plannedGraph{})
	plan.events = append(plan.events, event{start, allocateBlock, index}, event{max(end, start+1), freeBlock, index})
	for _, n := range g.Nodes {
		graphAt[n.Entry] = index
		for _, body := range n.Bodies {
			if len(body.Nodes) > 0 {
				plan.addGraph(&body.Graph, body.Nodes[0].Entry, body.Nodes[len(body.Nodes)-1].Exit+2, graphAt)
			}
		}
	}
}

func (plan *runPlan) add(r request) {
	index := len(plan.requests)
	plan.requests = append(plan.requests, r)
	plan.events = append(plan.events, event{r.start, allocateRequest, index})
	if r.graph != outputRequest {
		plan.events = append(plan.events, event{r.end, freeRequest, index})
	}
	if r.graph >= 0 {
		plan.graphs[r.graph].buffers = append(plan.graphs[r.graph].buffers, index)
	}
}

// A call is one to the allocator, by one caller.
type call struct {
	slot    int // that holds the memory
	size    int64
	written int64 // of the size
	frees   bool
	// copies is 0 unless it goes to the C library for the length of one node. It then takes so many times its size of the heap.
	copies int64
}

// alignedCopies is how many times its own size an aligned request takes of glibc's heap, when it is made and freed
// over and over. It is fitted to the scratch of MatMulNBits without prepacking, which took from 1 to 6.
const alignedCopies = 3

func heapCopies(source int) int64 {
	switch source {
	case alignedRequest:
		return alignedCopies
	case vectorRequest:
		return 1
	}
	return 0
}

// slots returns how many a run needs: one for each request, and then one for each graph's block.
func (plan *runPlan) slots() int { return len(plan.requests) + len(plan.graphs) }

// calls visits the calls of a run whose requests have these sizes, and that finds a pattern or nil.
// It leaves the outputs allocated.
func (plan *runPlan) calls(sizes []int64, cached *pattern) iter.Seq[call] {
	return func(yield func(call) bool) {
		for _, e := range plan.events {
			c := call{slot: e.index, frees: e.action == freeRequest || e.action == freeBlock}
			if e.action == allocateBlock || e.action == freeBlock {
				c.slot += len(plan.requests)
				c.size = cached.block(e.index)
				if !c.frees {
					c.written = plan.writtenOf(cached, e.index, sizes)
				}
			} else if graph := plan.requests[e.index].graph; graph < 0 || !cached.holds(e.index, sizes[e.index]) {
				c.size = sizes[e.index]
				c.written = c.size
				c.copies = heapCopies(graph)
			}
			if c.size > 0 && !yield(c) {
				return
			}
		}
	}
}
