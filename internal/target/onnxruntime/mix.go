package onnxruntime

import (
	"context"
	"math/bits"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
)

// This file bounds what the runs hold under any mix and order of sizes, from a replay of the largest alone.
//
// An arena gives nothing back, and its regions double. Say that the largest request has a block of 70 MiB. Alone, its
// first run touches 60 MiB of small regions, and its second 70 MiB of a new one of 128: 130 in all. But a request of
// 30 MiB and one of 60 that come first fill regions of 32 and 64, and a second of 64 if an output finds no room beside
// the block. The largest then needs its new region all the same. So a mix adds a share of that region's size, and of
// what a run has live.

// A share is bytes of an arena, as percentages of two figures of the largest request.
type share struct {
	region int64 // of the region that its largest allocation needs
	live   int64 // of the most that its runs have live
}

// A bound is the most that an arena holds for the first caller, and for each further one.
//
// These are no proof. With the limit's margin, they cover the worst orders and interleavings that a search of the
// arena found, for 19 models at 94 sizes and 1 to 8 callers. TestBoundsCoverASearch repeats a small one.
type bound struct{ first, further share }

var (
	withPattern    = bound{share{region: 125, live: 100}, share{region: 50, live: 125}}
	withoutPattern = bound{share{region: 50, live: 175}, share{region: 100, live: 100}}
)

const (
	// collisionPercent is how much of its buffers a run adds if it has the key of another size. It then takes that
	// size's block, and allocates them all beside it.
	collisionPercent = 60
	// outOfStepPercent is how much of its live bytes each caller adds at one size, by allocating while the others
	// are at other nodes. regrownPercent is the same for an arena that each size grows afresh, in regions of its own.
	outOfStepPercent = 75
	regrownPercent   = 25
	// loggedPercent is how much of its replay a log is allowed. One request that is placed in another way moves many.
	loggedPercent = 105
	// carriedPercent is how much of an arena a KV cache that is passed on takes, beside that of the run itself.
	// Its tensors grow by a token each time, so they seldom fit the chunks that the last ones left.
	carriedPercent = 225
	// brokenHeapPercent is how much of its live requests a heap has been seen to take under varied sizes.
	// It goes on growing, so this is no bound.
	brokenHeapPercent = 400
)

// mostHeld returns the most that the runs keep resident, if no request is larger than d.
// They vary in size or else, with several callers, only in their timing.
func (v *service) mostHeld(ctx context.Context, d demand) (int64, error) {
	alone, err := v.settledAlone(ctx, d)
	if err != nil {
		return 0, err
	}
	settled := v.ofAllCallers(alone.peak.total())
	recorded := alone.patterns[d.key]
	firstLive, _ := v.run.measure(d.sizes, nil)
	addLive := func(percent int64) int64 {
		return sat.Sum(settled, sat.Percent(sat.Mul(firstLive, v.callers), percent))
	}

	var most int64
	switch {
	case !v.arena && v.mapFrom == firstThreshold:
		most = settled // each block is resident only while it is live
	case !v.varies:
		return addLive(outOfStepPercent), nil
	case !v.arena:
		most = addLive(brokenHeapPercent)
	case v.shrink && v.mapFrom == firstThreshold && v.callers == 1:
		most = addLive(regrownPercent)
	default:
		most = v.mostInArena(d.sizes, recorded, settled)
	}

	// A conversation keeps one run's presents through the next. The largest request's pasts count as its inputs.
	var carried int64
	for _, i := range v.run.presents {
		carried = sat.Sum(carried, d.sizes[i])
	}
	if v.mapFrom == highestThreshold || v.arena {
		carried = sat.Percent(carried, carriedPercent)
	}
	if v.varies {
		most = sat.Sum(most, sat.Mul(max(carried-d.pasts, 0), v.callers))
	}
	return most, nil
}

// mostInArena applies a bound to a request of these sizes, with its pattern or nil, which comes to settled by itself.
func (v *service) mostInArena(sizes []int64, recorded *pattern, settled int64) int64 {
	firstLive, _ := v.run.measure(sizes, nil)
	laterLive, largest := v.run.measure(sizes, recorded)
	live := max(firstLive, laterLive)
	region := powerOfTwo(max(largest, firstRegionBytes))
	bytes := func(s share) int64 { return sat.Sum(sat.Percent(region, s.region), sat.Percent(live, s.live)) }

	b := withoutPattern
	if v.pattern {
		b = withPattern
	}
	most := sat.Sum(bytes(b.first), sat.Mul(bytes(b.further), v.callers-1))
	if v.pattern && v.keys.collide {
		beside := max(recorded.largestBlock()+firstLive-live, 0)
		most = sat.Sum(most, sat.Percent(beside, collisionPercent))
	}
	if v.callers == 1 {
		// The regions that are too small for the largest allocation come to less than twice the one that holds it.
		most = min(most, sat.Sum(settled, region, region))
	}
	return max(most, settled)
}

// keepsRegions reports whether what one run touched is still there for the next.
func (o options) keepsRegions() bool { return o.arena && !o.shrink }

// powerOfTwo returns the least that is at least n, which must be positive.
func powerOfTwo(n int64) int64 { return 1 << min(bits.Len64(uint64(n-1)), 62) }

// measure returns the most that a run has live, given its pattern or nil, and its largest allocation.
func (plan *runPlan) measure(sizes []int64, cached *pattern) (mostLive, largest int64) {
	var live int64
	for c := range plan.calls(sizes, cached) {
		switch {
		case c.copies > 0:
		case c.frees:
			live -= c.size
		default:
			live += c.size
			mostLive = max(mostLive, live)
			largest = max(largest, c.size)
		}
	}
	return mostLive, largest
}

// mostHeldOfAny returns the most that the runs keep resident, if no request is larger than all of these.
func (v *service) mostHeldOfAny(ctx context.Context, requests [][]int64) (int64, error) {
	var most int64
	for _, values := range requests {
		d, err := v.demandOf(v.Traffic.Bind(values), v.callers)
		if err != nil {
			return 0, err
		}
		held, err := v.mostHeld(ctx, d)
		if err != nil {
			return 0, err
		}
		most = max(most, held)
	}
	return most, nil
}

// runnersUp returns the largest requests but one: each has one dimension at its second largest size.
// It returns nil unless all of those are at most half the largest, since only then do they tell anything.
func runnersUp(dims []target.Varying) (requests [][]int64) {
	for i, d := range dims {
		if d.Count() < 2 {
			continue
		}
		values := largest(dims)
		values[i]--
		if d.Values != nil {
			values[i] = d.Values[len(d.Values)-2]
		}
		if values[i] > d.Largest/2 {
			return nil
		}
		requests = append(requests, values)
	}
	return requests
}

// keys describes those under which a session keeps its patterns, none of which it ever drops.
type keys struct {
	top, body int64 // the most that the top graph can have, and that a body can
	collide   bool  // two sizes may have one
}

func (s *session) keysOf(t target.Traffic) keys {
	varying := 0
	combinations := int64(1)
	least := make([]int64, len(t.Dims))
	for i, d := range t.Dims {
		combinations = sat.Mul(combinations, d.Count())
		if d.Count() > 1 {
			varying++
		}
		least[i] = min(d.Largest, 1)
		if len(d.Values) > 0 {
			least[i] = d.Values[0]
		}
	}
	if t.Log != nil {
		combinations = min(combinations, int64(len(t.Log)))
	}
	if combinations <= 1 {
		return keys{top: 1, body: 1}
	}

	// An axis changes the key only if it varies, and the inputs have it an odd number of times.
	low, high := t.Bind(least), t.Bind(largest(t.Dims))
	var longest, longestOdd int64
	var odd []dim.Expr
	for _, v := range s.program.Graph.Inputs {
		for _, size := range v.Shape {
			if low.Range(size) == high.Range(size) {
				continue
			}
			longest = max(longest, high.Range(size).Hi)
			if at := slices.Index(odd, size); at >= 0 {
				odd = slices.Delete(odd, at, at+1)
			} else {
				odd = append(odd, size)
			}
		}
	}
	var second int64
	for _, size := range odd {
		second = max(second, min(longestOdd, high.Range(size).Hi))
		longestOdd = max(longestOdd, high.Range(size).Hi)
	}
	// An XOR has no more bits than the longest of its terms, and the others change only as many bits as they have.
	return keys{
		top:     min(combinations, sat.RoundUp(longestOdd+1, powerOfTwo(second+1))),
		body:    min(combinations, powerOfTwo(longest+1)),
		collide: varying > 1 || len(odd) != 1,
	}
}

// dataDecides reports whether a good part of the top graph's bytes have sizes that depend on the data.
// They then vary, whatever the sizes of the inputs.
func (plan *runPlan) dataDecides(b dim.Binding) bool {
	const goodPartPercent = 10
	var all, open int64
	for _, r := range plan.requests {
		if r.graph == 0 || r.graph == outputRequest {
			size := b.Range(r.size)
			all = sat.Sum(all, size.Hi)
			open = sat.Sum(open, size.Hi-max(size.Lo, 0))
		}
	}
	return open > sat.Percent(all, goodPartPercent)
}
