package tflite

import (
	"cmp"
	"context"
	"slices"
)

// The search is for a path through the layers. Each edge is a layer as it is, or a stage. A path's head is the largest
// of its edges', while its tail and its extra work add up:
//
//	         stage 0-3: head 20, tail 2, work 3
//	   ┌────────────────────────────────────────┐
//	   0 ── 36 ── 1 ── 55 ── 2 ── 48 ── 3 ── 45 ── 4 ── 18 ── 5       layers alone: head 55
//	                                                                  with the stage: head 20, tail 2, work 3
//
// No one number orders paths before the end, so each position keeps all that no other beats in every way.

// Limits on the length of a stage. A longer one than mostLayers takes too many passes to fill its histories.
// In a deep network the limit falls, down to leastLayers, to keep the stages to about mostStages.
const (
	leastLayers, mostLayers = 6, 40
	mostStages              = 10_000
)

func (n *network) longestStage() int {
	return min(max(mostStages/max(len(n.layers), 1), leastLayers), mostLayers)
}

// stages returns those that add at most so much work, by their first layer.
func (n *network) stages(ctx context.Context, longest int, mostWork int64, isWorthIt func(start, end int) bool) []*stage {
	var all []*stage
	for start := 0; start < len(n.layers) && ctx.Err() == nil; start++ {
		for end := start + 1; end <= min(start+longest, len(n.layers)) && n.layers[end-1].rows != nil; end++ {
			if end > start+1 && n.layers[end-2].rows.pool != nil { // nothing can follow a global pool
				break
			}
			if !isWorthIt(start, end) {
				continue
			}
			found := n.stagesOver(start, end)
			// A further layer seldom lowers the extra work, and never by half.
			if len(found) > 0 && !slices.ContainsFunc(found, func(s *stage) bool { return s.extraWork/2 <= mostWork }) {
				break
			}
			all = append(all, slices.DeleteFunc(found, func(s *stage) bool { return s.extraWork > mostWork })...)
		}
	}
	return all
}

// A cost is that of an edge or a path.
type cost struct {
	head
	tail, work int64
}

// then returns the cost of c followed by another.
func (c cost) then(next cost) cost {
	return cost{c.atLeast(next.head), c.tail + next.tail, c.work + next.work}
}

// arena weighs the expected library and the worst alike. By the worst alone, a floor that only
// one library has would end the search for them all.
func (c cost) arena() int64 { return (c.expected+c.worst)/2 + c.tail }

// An edge leads to the position before some layer.
type edge struct {
	cost
	end   int
	stage *stage // nil for a layer as it is
}

// edges returns those that leave each position. A stage that lowers no head has none.
func (e *estimator) edges(ctx context.Context, stages []*stage, estimate func(*stage) (peak head, tail int64)) [][]edge {
	edges := make([][]edge, len(e.layers))
	for i, h := range e.plain {
		edges[i] = []edge{{cost: cost{head: h}, end: i + 1}}
	}
	for _, s := range stages {
		before := e.peak(s.start, s.end)
		if ctx.Err() != nil || before.within(e.floor.atLeast(head{}.plus(e.held(s)))) {
			continue
		}
		peak, tail := estimate(s)
		if last := s.layers[s.end-1]; last.rows.pool != nil {
			bytes, more := finishing(last)
			peak, tail = peak.atLeast(head{}.plus(e.entering[s.end]+bytes)), tail+more
		}
		if !before.within(peak) {
			edges[s.start] = append(edges[s.start], edge{cost{peak, tail, s.extraWork}, s.end, s})
		}
	}
	return edges
}

// A path is a way through the layers before some position.
type path struct {
	cost
	last  *stage // nil if it has none
	prior *path  // the path before that stage
}

// stages returns those of a path, in order.
func (p *path) stages() []*stage {
	if p.last == nil {
		return nil
	}
	return append(p.prior.stages(), p.last)
}

// search returns the paths through all the layers that add at most so much work and that no other beats,
// the smallest arena first.
func search(edges [][]edge, mostWork int64) []*path {
	// No path has a lower head than the best for each library alone. To count a lower one as that loses nothing,
	// and leaves far fewer paths that differ.
	least := make([]head, len(edges)+1) // from each position to the end
	for at, leaving := range slices.Backward(edges) {
		least[at] = leaving[0].atLeast(least[at+1])
		for _, e := range leaving {
			h := e.atLeast(least[e.end])
			least[at] = head{min(least[at].expected, h.expected), min(least[at].worst, h.worst)}
		}
	}

	arriving := make([][]path, len(edges)+1)
	arriving[0] = []path{{cost: cost{head: least[0]}}}
	for at, leaving := range edges {
		for _, p := range unbeaten(arriving[at]) {
			for _, e := range leaving {
				next := path{p.then(e.cost), p.last, p.prior}
				next.head = next.atLeast(least[e.end])
				if e.stage != nil {
					next.last, next.prior = e.stage, p
				}
				if next.work <= mostWork {
					arriving[e.end] = append(arriving[e.end], next)
				}
			}
		}
		arriving[at] = nil
	}
	return unbeaten(arriving[len(edges)])
}

// mostPaths limits those that a position keeps, beyond the cheapest for each size of arena.
const mostPaths = 48

// unbeaten returns the paths that no other equals or beats in every way, the smallest arena first.
func unbeaten(paths []path) []*path {
	slices.SortStableFunc(paths, func(a, b path) int {
		return cmp.Or(cmp.Compare(a.arena(), b.arena()), cmp.Compare(a.work, b.work))
	})
	var kept []*path
	var leastWork int64
	for _, p := range paths {
		beats := func(k *path) bool { return k.within(p.head) && k.tail <= p.tail && k.work <= p.work }
		isCheapest := kept == nil || p.work < leastWork
		if isCheapest {
			leastWork = p.work
		}
		if isCheapest || len(kept) < mostPaths && !slices.ContainsFunc(kept, beats) {
			kept = append(kept, &p)
		}
	}
	return kept
}

// varied puts the best path for each head before all that only repeat a head. If a plan
// misses the estimate, it does so for all the paths that share the stage at fault.
func varied(paths []*path) []*path {
	var firsts, repeats []*path
	for _, p := range paths {
		isRepeat := slices.ContainsFunc(firsts, func(first *path) bool { return first.head == p.head })
		if isRepeat {
			repeats = append(repeats, p)
		} else {
			firsts = append(firsts, p)
		}
	}
	// The runner-up comes early all the same, as it often differs from the best only in how well it packs.
	if len(repeats) > 0 {
		firsts = slices.Insert(firsts, 1, repeats[0])
		repeats = repeats[1:]
	}
	return append(firsts, repeats...)
}

// cheapening returns the paths that add less work than all with a lower limit, the lowest limit first.
func cheapening(paths []*path) []*path {
	byLimit := func(a, b *path) int { return cmp.Compare(a.worst+a.tail, b.worst+b.tail) }
	var cheaper []*path
	for _, p := range slices.SortedStableFunc(slices.Values(paths), byLimit) {
		if cheaper == nil || p.work < cheaper[len(cheaper)-1].work {
			cheaper = append(cheaper, p)
		}
	}
	return cheaper
}
