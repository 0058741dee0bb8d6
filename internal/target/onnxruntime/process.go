package onnxruntime

import (
	"context"
	"fmt"
	"maps"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

const (
	// settlingRuns is how many runs at one size settle the arena: the first records the pattern, the second takes
	// its block, and the third starts from what those left.
	settlingRuns = 3
	// maxReplayedCallers bounds the work of a replay. Each further caller adds what the replayed ones do on average.
	maxReplayedCallers = 16
	// maxKeptPatterns keeps a long replay linear. A size that comes back after these is recorded again.
	maxKeptPatterns = 256
	// maxRunBytes bounds what the callers of a run ask for together, so that the arena's doubling cannot overflow.
	maxRunBytes = 1 << 57
)

// A process is what a session remembers of the requests that it has served.
type process struct {
	allocator allocator
	// patterns are kept under the XOR of all the inputs' dimensions. Two inputs of one shape cancel,
	// so that a model with tokens and their mask may use its first pattern at every size.
	patterns   map[int64]*pattern
	peak       footprint // the allocator's, when it was highest
	bypassed   int64     // the heap that has served requests past the allocator
	mostHeaped int64     // the most of the heap that the runs have used
	mostLive   int64     // the most that was allocated at once
	inputs     int64     // the most that one caller has passed

	tablesRead, tablesAround int64 // the most of the external tables that a request has mapped: see tablePages
}

// A pattern is what the first run at some key recorded.
type pattern struct {
	blocks []int64 // by graph
	sizes  []int64 // by request; a buffer of another size is allocated separately, and its place is wasted
}

// resume returns a process that goes on from the one before, which may be nil, and leaves that as it is.
func (s *session) resume(before any) *process {
	if kept, ok := before.(*process); ok {
		next := *kept
		next.allocator = kept.allocator.clone()
		next.patterns = maps.Clone(kept.patterns)
		return &next
	}
	fresh := &process{allocator: newHeap(highestThreshold), patterns: map[int64]*pattern{}}
	if s.arena {
		fresh.allocator = newArena(highestThreshold)
	}
	return fresh
}

// serve replays runs at the sizes b, by several callers at once, until the memory has settled.
func (s *session) serve(ctx context.Context, p *process, b dim.Binding, callers int) error {
	sizes := make([]int64, len(s.run.requests))
	var total int64
	for i, r := range s.run.requests {
		sizes[i] = sat.RoundUp(b.Range(r.size).Hi, alignment)
		total = sat.Sum(total, sizes[i])
	}
	if total > maxRunBytes/int64(callers) {
		return fmt.Errorf("%w, or too near that for the arena to be followed", stats.ErrTooLarge)
	}
	p.inputs = max(p.inputs, b.Range(s.run.inputs).Hi)
	read, around := s.weights.tablePages(b)
	p.tablesRead = max(p.tablesRead, read)
	p.tablesAround = max(p.tablesAround, around)

	key := s.patternKey(b)
	cached := p.patterns[key]
	for range settlingRuns {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		s.replay(p, sizes, cached, callers)
		if cached == nil && s.pattern {
			var err error
			if cached, err = s.run.record(sizes); err != nil {
				return err
			}
		}
	}
	if len(p.patterns) < maxKeptPatterns {
		p.patterns[key] = cached
	}
	return nil
}

func (s *session) patternKey(b dim.Binding) (key int64) {
	for _, v := range s.program.Graph.Inputs {
		for _, size := range b.Sizes(v.Shape) {
			key ^= size
		}
	}
	return key
}

// record returns the pattern of a run whose requests have these sizes.
func (plan *runPlan) record(sizes []int64) (*pattern, error) {
	recorded := &pattern{sizes: sizes}
	for _, g := range plan.graphs {
		regions := make([]pack.Region, len(g.buffers))
		for i, index := range g.buffers {
			r := plan.requests[index]
			regions[i] = pack.Region{Start: r.start, End: r.end, Size: sizes[index]}
		}
		placed, err := memoryPattern(regions)
		if err != nil {
			return nil, err
		}
		recorded.blocks = append(recorded.blocks, placed.Size)
	}
	return recorded, nil
}

// holds reports whether a buffer has its place in the pattern, which may be nil.
func (p *pattern) holds(index int, size int64) bool {
	return p != nil && index < len(p.sizes) && p.sizes[index] == size
}

// block returns the size of a graph's block in the pattern, which may be nil.
func (p *pattern) block(graph int) int64 {
	if p == nil || graph >= len(p.blocks) {
		return 0
	}
	return p.blocks[graph]
}

// heapCopies is how many times its own size an aligned request takes of glibc's heap, when it is made and freed
// over and over. It is fitted to the scratch of MatMulNBits without prepacking, which took from 1 to 6.
const heapCopies = 3

// bypass notes that each caller takes so many bytes from the C library for the length of one node.
func (p *process) bypass(size, callers int64) {
	if size >= highestThreshold {
		p.notePeak(size * callers)
		return
	}
	p.bypassed = max(p.bypassed, size*callers*heapCopies)
	p.notePeak(0)
}

// notePeak keeps what is resident now, with some more bytes that are mapped for a moment, if it is the most so far.
func (p *process) notePeak(mapped int64) {
	now := p.allocator.footprint()
	now.mapped += mapped
	now.heaped += p.bypassed
	p.mostHeaped = max(p.mostHeaped, now.heaped)
	if now.total() > p.peak.total() {
		p.peak = now
	}
}

// replay makes one run's calls to the allocator. The callers go in step, which is when they need the most.
func (s *session) replay(p *process, sizes []int64, cached *pattern, callers int) {
	plan := s.run
	// Each request and each graph has a slot for every caller.
	slots := make([]span, (len(plan.requests)+len(plan.graphs))*callers)
	slotsOf := func(i int) []span { return slots[i*callers:][:callers] }
	var live int64
	allocate := func(held []span, size int64) {
		for i := 0; i < len(held) && size > 0; i++ {
			held[i] = p.allocator.allocate(size)
			live += held[i].size
		}
		p.mostLive = max(p.mostLive, live)
		p.notePeak(0)
	}
	free := func(held []span) {
		for i := range held {
			p.allocator.free(held[i])
			live -= held[i].size
			held[i] = span{}
		}
	}

	for _, e := range plan.events {
		switch e.action {
		case allocateBlock:
			allocate(slotsOf(len(plan.requests)+e.index), cached.block(e.index))
		case freeBlock:
			free(slotsOf(len(plan.requests) + e.index))
		case allocateRequest:
			size, graph := sizes[e.index], plan.requests[e.index].graph
			if graph == heapRequest {
				p.bypass(size, int64(callers))
			} else if graph < 0 || !cached.holds(e.index, size) {
				allocate(slotsOf(e.index), size)
			}
		case freeRequest:
			free(slotsOf(e.index))
		}
	}
	if a, ok := p.allocator.(*arena); ok && s.shrink {
		a.shrink()
	}
	free(slots) // only the outputs are left
}
