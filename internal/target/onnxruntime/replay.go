package onnxruntime

import (
	"context"
	"fmt"
	"hash/maphash"
	"maps"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

const (
	// settlingRuns is how many runs at one size settle the arena: the first records the pattern, the second takes
	// its block, and the third starts from what those left.
	settlingRuns = 3
	// maxReplayedCallers bounds the work of a replay. Each further caller adds what the replayed ones do on average.
	maxReplayedCallers = 16
	// maxKeptPatterns keeps a long sweep linear. A size that comes back after these is recorded again.
	maxKeptPatterns = 256
	// maxRunBytes bounds what the callers of a run ask for together, so that the arena's doubling cannot overflow.
	maxRunBytes = 1 << 55
)

// A demand is what one inference asks for, in bytes.
type demand struct {
	sizes []int64 // by request of the run's plan
	// key is the XOR of all the inputs' dimensions, under which the session keeps the run's pattern. Two inputs of
	// one shape cancel, so that a model with tokens and their mask may use its first pattern at every size.
	key    int64
	inputs int64 // that the caller holds
	pasts  int64 // of those, the ones that an earlier run may have given as its presents
	cache  int64 // a KV cache that is allocated ahead
}

var demandSeed = maphash.MakeSeed()

// hash tells one demand from another.
func (d demand) hash() uint64 {
	var h maphash.Hash
	h.SetSeed(demandSeed)
	for _, size := range d.sizes {
		maphash.WriteComparable(&h, size)
	}
	maphash.WriteComparable(&h, [...]int64{d.key, d.inputs, d.pasts, d.cache})
	return h.Sum64()
}

// demandOf returns what an inference of the sizes b asks for, if so many callers can make it at once.
func (s *session) demandOf(b dim.Binding, callers int64) (demand, error) {
	plan := s.run
	d := demand{sizes: make([]int64, len(plan.requests))}
	var total int64
	for i, r := range plan.requests {
		d.sizes[i] = sat.RoundUp(b.Range(r.size).Hi, alignment)
		total = sat.Sum(total, d.sizes[i])
	}
	if total > maxRunBytes/callers {
		return d, fmt.Errorf("%w, or too near that for the arena to be followed", stats.ErrTooLarge)
	}
	for _, v := range s.program.Graph.Inputs {
		for _, size := range v.Shape {
			d.key ^= b.Range(size).Hi
		}
	}
	d.inputs = b.Range(plan.inputs).Hi
	d.pasts = b.Range(plan.pasts).Hi
	d.cache = b.Range(plan.cache).Hi
	return d, nil
}

// A history is what a session remembers of the requests that it has served, and the most that they took.
type history struct {
	allocator allocator
	patterns  map[int64]*pattern // by key
	presents  []span             // the last run's, if the caller keeps them for the next

	peak       footprint // the allocator's, when it was highest
	bypassed   int64     // the heap that has served requests past the allocator
	mostHeaped int64     // the most of the heap that the runs have used
	mostLive   int64     // the most that was allocated at once

	inputs, cache int64 // the most of any demand
}

// resume returns a history that goes on from the one before, which may be nil, and leaves that as it is.
func (s *session) resume(before any) *history {
	if kept, ok := before.(*history); ok {
		next := *kept
		next.allocator = kept.allocator.clone()
		next.patterns = map[int64]*pattern{}
		if len(kept.patterns) <= maxKeptPatterns {
			maps.Copy(next.patterns, kept.patterns)
		}
		return &next
	}
	fresh := &history{allocator: newHeap(s.mapFrom), patterns: map[int64]*pattern{}}
	if s.arena {
		fresh.allocator = newArena(s.mapFrom)
	}
	return fresh
}

// settle replays runs of one demand, by several callers at once, until the memory has settled.
func (s *session) settle(ctx context.Context, h *history, d demand, callers int) error {
	for range settlingRuns {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if _, wouldRepeat := s.replayOnce(h, d, callers, false); wouldRepeat {
			break
		}
	}
	return nil
}

// replayOnce is replay that also tells whether the arena grew, and whether the same run again would change nothing.
// Between runs an arena is empty, so a run goes the same way whenever it finds the same regions and the same pattern.
func (s *session) replayOnce(h *history, d demand, callers int, feedsBack bool) (grew, wouldRepeat bool) {
	if !s.keepsRegions() {
		s.replay(h, d, callers, feedsBack)
		return false, false
	}
	a := h.allocator.(*arena)
	regions := len(a.regions)
	alone := h.presents == nil && !feedsBack
	recorded := h.patterns[d.key] != nil || !s.pattern
	s.replay(h, d, callers, feedsBack)
	grew = len(a.regions) != regions
	return grew, !grew && recorded && alone
}

// replay makes one run's calls to the allocator. The callers go in step. If feedsBack is set, they keep the
// presents until the end of the next run, which takes them as its pasts.
func (s *session) replay(h *history, d demand, callers int, feedsBack bool) {
	plan, cached := s.run, h.patterns[d.key]
	// Each request and each graph has a slot for every caller.
	slots := make([]span, plan.slots()*callers)
	slotsOf := func(i int) []span { return slots[i*callers:][:callers] }
	var live int64
	free := func(held []span) {
		for i := range held {
			h.allocator.free(held[i])
			live -= held[i].size
			held[i] = span{}
		}
	}

	for c := range plan.calls(d.sizes, cached) {
		switch held := slotsOf(c.slot); {
		case c.frees:
			free(held)
		case c.copies > 0:
			s.bypass(h, c, int64(callers))
		default:
			for i := range held {
				held[i] = h.allocator.allocate(c.size, c.written)
				live += held[i].size
			}
			h.mostLive = max(h.mostLive, live)
			h.notePeak(0)
		}
	}
	if a, ok := h.allocator.(*arena); ok && s.shrink {
		a.shrink()
	}

	// The caller lets go of the run's inputs, and of the outputs that it will not need.
	inputs := d.inputs
	if h.presents != nil {
		inputs -= d.pasts // they lay in the allocator
		free(h.presents)
		h.presents = nil
	}
	for i := 0; feedsBack && i < len(plan.presents); i++ {
		held := slotsOf(plan.presents[i])
		h.presents = append(h.presents, held...)
		clear(held)
	}
	free(slots)

	h.inputs = max(h.inputs, inputs)
	h.cache = max(h.cache, d.cache)
	if cached == nil && s.pattern {
		h.patterns[d.key] = plan.record(d.sizes)
	}
}

// bypass notes that each caller makes a call to the C library.
func (s *session) bypass(h *history, c call, callers int64) {
	if c.size >= s.mapFrom {
		h.notePeak(c.size * callers)
		return
	}
	h.bypassed = max(h.bypassed, c.size*callers*c.copies)
	h.notePeak(0)
}

// resident returns what the runs keep resident now.
func (h *history) resident() footprint {
	now := h.allocator.footprint()
	now.heaped += h.bypassed
	return now
}

// notePeak keeps what is resident now, with some more bytes that are mapped for a moment, if it is the most so far.
func (h *history) notePeak(mapped int64) {
	now := h.resident()
	now.mapped += mapped
	h.mostHeaped = max(h.mostHeaped, now.heaped)
	if now.total() > h.peak.total() {
		h.peak = now
	}
}
