package tflm

import (
	"context"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/memplan/pack"
)

// runtimePlan returns where TFLite Micro puts each of the requests. A report's managers run the same rule on them.
func (p *interpreter) runtimePlan() (pack.Plan, error) {
	return pack.TFLiteMicro(p.Packable(p.requests, p.Env.Binding()))
}

// pinned returns the requests as the runtime's planner gets them from a file with this offline plan.
func (p *interpreter) pinned(offsets map[string]int64) []pack.Region {
	requests := p.Packable(p.requests, p.Env.Binding())
	for i, r := range p.requests {
		if r.Members != nil {
			requests[i].Offset, requests[i].Fixed = offsets[graph.Original(p.tensorOf(i).Key)]
		}
	}
	return requests
}

// tensorOffsets returns the offline plan, by tensor key, that stands for offsets of the requests.
func (p *interpreter) tensorOffsets(offsets []int64) map[string]int64 {
	byKey := map[string]int64{}
	left := p.leftToRuntime()
	for i, r := range p.requests {
		if r.Members == nil {
			continue
		}
		if key := graph.Original(p.tensorOf(i).Key); !left[key] {
			byKey[key] = offsets[i]
		}
	}
	return byKey
}

// leftToRuntime returns the keys of the tensors that a new offline plan must not place.
func (p *interpreter) leftToRuntime() map[string]bool {
	left := map[string]bool{}
	var keys []string
	var variables []int
	for _, v := range p.Values {
		if graph.Original(v.Key) != v.Key {
			continue
		}
		keys = append(keys, v.Key)
		if isDecoded(v) { // it may not be in the arena at all
			left[v.Key] = true
		}
		if v.Kind == graph.State {
			variables = append(variables, tflite.Index(v.Key))
		}
	}
	// To decide on a variable of any subgraph, the runtime looks its index up at the start of the plan, where
	// subgraph 0 is. If it finds an offset, the variable gets no memory at all.
	if variables != nil {
		slices.SortFunc(keys, tflite.CompareKeys)
	}
	for _, index := range variables {
		left[keys[index]] = true
	}
	return left
}

// A candidate is one order of the operators, as a packing problem.
type candidate struct {
	*interpreter
	free  []pack.Region // the requests, none of them fixed
	pairs pack.Overlaps
	bound int64 // the peak
	least int64 // no plan is smaller: the bound, or more once a search has proved it
}

func (p *interpreter) candidate(s sharing) *candidate {
	c := &candidate{interpreter: p, free: p.pinned(nil), pairs: p.permittedPairs(s)}
	if p.keepPlan {
		c.pairs = p.Overlaps
	}
	c.bound = c.pairs.LowerBound(c.free).Bytes
	c.least = c.bound
	return c
}

// A planSearch looks for the offline plan with the smallest head. Such a plan can place only tensors, and
// the runtime puts the rest greedily in the gaps, so each one is judged by running the runtime's planner.
type planSearch struct {
	pack.Options
	stored *candidate // the model as it is, which no plan may be worse than

	best    *candidate
	offsets map[string]int64 // the offline plan
	plan    pack.Plan        // what the runtime makes of it
	changed bool             // it is not the file's own

	headBefore int64
	// decompression holds sizes of the memory for decoded tensors, at each of which the head must not grow either.
	decompression []int64
}

// newPlanSearch starts from the plan that the file has, if any.
func newPlanSearch(stored *candidate, o pack.Options) (*planSearch, error) {
	own, err := stored.runtimePlan()
	s := &planSearch{Options: o, stored: stored, best: stored, offsets: stored.Model.Offsets, plan: own}
	s.headBefore = own.Size
	if stored.UnsafePlan {
		s.plan.Size = math.MaxInt64
	} else {
		s.decompression = stored.decompressionSizes()
	}
	return s, err
}

// run tries each order quickly, and then searches those that could still win, the most promising first.
func (s *planSearch) run(ctx context.Context, orders []*candidate) error {
	if err := s.tryQuickly(orders); err != nil || s.stored.keepPlan {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(orders), func(c *candidate) bool { return c == s.best })
	for _, c := range slices.Insert(others, 0, s.best) {
		if s.settled(c) {
			continue
		}
		pooled := c.poolScratch()
		found, err := c.pairs.Solve(ctx, pooled, s.Options)
		if err != nil {
			return err
		}
		s.offer(c, found.Offsets)
		// Pooled scratch and a wider alignment each make the problem harder than the runtime's.
		if len(pooled) == len(c.free) && s.Align <= microAlign {
			c.learn(found, s.Capacity)
		}
	}
	return nil
}

// tryQuickly offers, for each order, the plans that take a fixed amount of work.
func (s *planSearch) tryQuickly(orders []*candidate) error {
	if s.stored.keepPlan {
		return nil
	}
	for _, c := range orders {
		if s.decompression != nil { // this plan is the best if the decoded tensors leave the arena, and they go on top
			compact, err := c.pairs.Best(c.withDecompression(c.free, ampleDecompression))
			if err != nil {
				return err
			}
			s.offer(c, compact.Offsets)
		}
		if own, err := c.runtimePlan(); err == nil && !c.UnsafePlan {
			s.offer(c, own.Offsets)
		}
		if s.plan.Size <= c.least || s.Align > microAlign {
			continue
		}
		quick, err := c.pairs.Best(c.free)
		if err != nil {
			return err
		}
		s.offer(c, quick.Offsets)
		c.learn(quick, nil)
	}
	return nil
}

// settled reports whether a search in this order is needless or hopeless.
func (s *planSearch) settled(c *candidate) bool {
	if s.Capacity != nil && (s.plan.Size <= *s.Capacity || c.least > *s.Capacity) {
		return true
	}
	return s.plan.Size <= c.least
}

// learn keeps what a search with this capacity has proved.
func (c *candidate) learn(found pack.Plan, capacity *int64) {
	switch found.Status {
	case pack.Optimal:
		c.least = max(c.least, found.Size)
	case pack.Infeasible:
		c.least = max(c.least, *capacity+1)
	}
}

// offer takes offsets for the tensors of c if they make the head smaller. The first that match the
// file's own plan are taken too, so that the copy does not depend on the runtime's planner.
func (s *planSearch) offer(c *candidate, offsets []int64) {
	byKey := c.tensorOffsets(offsets)
	requests := c.pinned(byKey)
	plan, err := pack.TFLiteMicro(requests)
	if err != nil || plan.Size > s.plan.Size || plan.Size == s.plan.Size && s.changed {
		return
	}
	if !s.growsWithDecompression(c, requests) {
		s.best, s.offsets, s.plan, s.changed = c, byKey, plan, true
	}
}

// mostDecompressionWork limits the requests that are placed to judge one plan, to about a second.
// A model with so many different sizes of decoded tensors that it would take more keeps its plan.
const mostDecompressionWork = 2_000_000

// growsWithDecompression reports whether some size of decompression memory would make these requests
// need a larger head than the original's.
func (s *planSearch) growsWithDecompression(c *candidate, requests []pack.Region) bool {
	if len(s.decompression)*len(requests) > mostDecompressionWork {
		return true
	}
	original := s.stored.pinned(s.stored.Model.Offsets)
	return slices.ContainsFunc(s.decompression, func(memory int64) bool {
		// Fewer bytes cannot fail where all the requests have been planned.
		before, _ := pack.TFLiteMicro(s.stored.withDecompression(original, memory))
		after, _ := pack.TFLiteMicro(c.withDecompression(requests, memory))
		return after.Size > before.Size
	})
}

// result returns the best plan, with what has been proved about these orders.
func (s *planSearch) result(orders []*candidate, capacity *int64) pack.Plan {
	plan := pack.Plan{Offsets: s.plan.Offsets, Size: s.plan.Size, Bound: s.best.bound}
	mayFit := func(c *candidate) bool { return c.least <= *capacity }
	switch {
	case capacity != nil && !slices.ContainsFunc(orders, mayFit):
		plan.Status = pack.Infeasible
	case plan.Size <= s.best.least:
		plan.Status = pack.Optimal
	}
	return plan
}

// poolScratch makes one region of each operator's scratch buffers, which come last.
// In a gap of that size, the greedy planner cannot fail to fit them.
func (c *candidate) poolScratch() []pack.Region {
	var pooled []pack.Region
	for i, r := range c.free {
		last := len(pooled) - 1
		followsScratch := i > 0 && c.requests[i-1].Members == nil
		if followsScratch && pooled[last].Start == r.Start && pooled[last].End == r.End {
			pooled[last].Size += r.Size
		} else {
			pooled = append(pooled, r)
		}
	}
	return pooled
}
