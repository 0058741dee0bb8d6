package tflm

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sort"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// This file searches for the offline plan with the smallest arena. Such a plan can place only tensors. The runtime
// then puts its kernels' scratch greedily in the gaps, and each library has other scratch. So the solver only proposes
// plans, with the scratch among their regions, and each is judged by running the runtime's planner for every library.
//
// Lists "by library" follow [interpreter.open]. The first library is the one whose figures a report gives.

// An arena is what one firmware needs for a model.
type arena struct {
	head     int64
	used     int64 // the head and the tail
	declared int64
	aborts   bool // if it is built with assertions
}

func (p *interpreter) arenaFor(head int64) arena {
	b := p.Env.Binding()
	return arena{head, sat.Sum(head, b.Range(p.tail).Hi), p.arenaToDeclare(b, head), p.aborting != nil}
}

// headWithin returns the largest head with which the arena to declare is within a limit, or 0 if none is.
func (p *interpreter) headWithin(limit int64) int64 {
	const largest = math.MaxInt32 / microAlign // an offline plan ends there
	units := sort.Search(largest, func(units int) bool { return p.arenaFor(int64(units+1)*microAlign).declared > limit })
	return int64(units) * microAlign
}

// firmwares returns the model under each of some libraries.
func (p *interpreter) firmwares(libraries []*library) []*interpreter {
	var all []*interpreter
	for _, l := range libraries {
		if at := slices.IndexFunc(p.others, func(other *interpreter) bool { return other.build.library == l }); at >= 0 {
			all = append(all, p.others[at])
		} else {
			all = append(all, p.under(l))
		}
	}
	return all
}

// arenasFor returns what each firmware needs with an offline plan.
func arenasFor(firmwares []*interpreter, offsets map[string]int64) ([]arena, error) {
	var arenas []arena
	for _, firmware := range firmwares {
		plan, err := firmware.greedy.place(firmware.pinned(offsets))
		if err != nil {
			return nil, err
		}
		arenas = append(arenas, firmware.arenaFor(plan.Size))
	}
	return arenas, nil
}

// largest returns the arena to declare that holds for all of these.
func largest(arenas []arena) int64 {
	return slices.MaxFunc(arenas, func(a, b arena) int { return cmp.Compare(a.declared, b.declared) }).declared
}

// A candidate is one order of the operators, as a packing problem for each library.
type candidate struct {
	*layout
	firmwares []*interpreter  // by library
	problems  [][]pack.Region // by library: the buffers, and then that library's scratch
	bounds    []int64         // by library: the peak
	least     int64           // no plan gives the first library a smaller head: its bound, or more once that is proved
}

func newCandidate(l *layout, libraries []*library) *candidate {
	c := &candidate{layout: l, firmwares: l.firmwares(libraries)}
	b := l.Env.Binding()
	buffers := l.Packable(l.regions(c.firmwares[0])[:len(l.buffers)], b)
	for _, firmware := range c.firmwares {
		regions := slices.Concat(buffers, l.Packable(firmware.requests[len(l.bufferOf):], b))
		c.problems = append(c.problems, regions)
		c.bounds = append(c.bounds, l.pairs.LowerBound(regions).Bytes)
	}
	c.least = c.bounds[0]
	return c
}

// A planSearch holds the best plan so far.
type planSearch struct {
	target.PlanOptions
	forAdvice bool // a report is waiting, so the search does the least
	libraries []*library
	original  []*interpreter // by library: the model as its file has it
	ceilings  []arena        // by library: no plan may need more; nil if the original's own is unsafe
	// decompression holds sizes of the memory for decoded tensors, at each of which the head must not grow either.
	decompression []int64

	winner  *candidate       // nil until some plan saves something
	offsets map[string]int64 // the winner's offline plan
	arenas  []arena          // by library: what that needs, or else the ceilings
}

// newPlanSearch starts from the model as it is. The copy is to take the place of that, or of o.Replaces.
func newPlanSearch(original *interpreter, o target.PlanOptions) (*planSearch, error) {
	s := &planSearch{PlanOptions: o, libraries: original.open()}
	s.original = original.firmwares(s.libraries)
	replaced := s.original
	if o.Replaces != nil {
		replaced = o.Replaces.Lowered.(*interpreter).firmwares(s.libraries)
	}
	if replaced[0].UnsafePlan {
		return s, nil
	}
	ceilings, err := arenasFor(replaced, replaced[0].Model.Offsets)
	s.ceilings, s.arenas, s.decompression = ceilings, ceilings, original.decompressionSizes()
	return s, err
}

// run tries each order quickly, and then searches those that could still win, the most promising first.
func (s *planSearch) run(ctx context.Context, orders []*candidate) error {
	for _, c := range orders {
		if err := s.tryQuickly(c); err != nil {
			return err
		}
	}
	if s.Quick {
		return nil
	}
	orders = slices.Clone(orders)
	if at := slices.Index(orders, s.winner); at > 0 {
		orders[0], orders[at] = orders[at], orders[0]
	}
	for _, c := range orders {
		if err := s.search(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

// tryQuickly offers the plans that take a fixed amount of work.
func (s *planSearch) tryQuickly(c *candidate) error {
	if s.RAM == nil && s.needsNoMore(c, c.least, c.bounds) {
		return nil
	}
	regions := c.problems[0]
	if s.decompression != nil { // this plan is the best if the decoded tensors leave the arena, and they go on top
		compact, err := c.pairs.Best(c.withoutDecoded(regions))
		if err != nil {
			return err
		}
		s.offer(c, compact.Offsets)
	}
	greedy, err := c.greedy.place(regions)
	if err != nil {
		return err
	}
	s.offer(c, greedy.Offsets)
	if s.Align > microAlign { // only a search keeps a wider alignment
		return nil
	}
	best := greedy
	if greedy.Size > c.least {
		if best, err = c.pairs.Best(regions); err != nil {
			return err
		}
		s.offer(c, best.Offsets)
		c.learn(best, nil)
	}
	return s.suitOtherLibraries(c, best.Size)
}

// search solves the first library's problem until the answer is settled, or ctx ends.
func (s *planSearch) search(ctx context.Context, c *candidate) error {
	if s.isMet() || !s.mayFit(c) {
		return nil
	}
	options := s.Options
	if s.RAM != nil && len(c.firmwares) == 1 {
		options.Capacity = new(min(c.firmwares[0].headWithin(*s.RAM), *cmp.Or(s.Capacity, new(pack.NoCapacity))))
	}
	if !s.needsNoMore(c, c.least, nil) {
		pooled := c.poolScratch(c.problems[0])
		found, err := c.pairs.Solve(ctx, pooled, options)
		if err != nil {
			return err
		}
		s.offer(c, found.Offsets)
		// Pooled scratch and a wider alignment each make the problem harder than the runtime's.
		if len(pooled) == len(c.problems[0]) && s.Align <= microAlign {
			c.learn(found, options.Capacity)
		}
		if err := s.suitOtherLibraries(c, found.Size); err != nil {
			return err
		}
	}
	if s.RAM == nil || s.isMet() || len(c.firmwares) == 1 {
		return nil
	}

	// The arena must fit with every library, so look for room for the largest scratch of any.
	options.Capacity = new(pack.NoCapacity)
	for _, firmware := range c.firmwares {
		*options.Capacity = min(*options.Capacity, firmware.headWithin(*s.RAM))
	}
	found, err := c.pairs.Solve(ctx, c.withAnyScratch(), options)
	if err == nil {
		s.offer(c, found.Offsets)
	}
	return err
}

// isMet reports whether the user set a goal, and the best plan so far meets it.
func (s *planSearch) isMet() bool {
	if s.arenas == nil || s.Capacity == nil && s.RAM == nil {
		return false
	}
	return (s.Capacity == nil || s.arenas[0].head <= *s.Capacity) && (s.RAM == nil || largest(s.arenas) <= *s.RAM)
}

// mayFit reports whether nothing has been proved that keeps a plan for this order from meeting the user's goal.
func (s *planSearch) mayFit(c *candidate) bool {
	if s.Capacity != nil && c.least > *s.Capacity {
		return false
	}
	for i, firmware := range c.firmwares {
		head := c.bounds[i]
		if i == 0 {
			head = c.least
		}
		if s.RAM != nil && firmware.arenaFor(head).declared > *s.RAM {
			return false
		}
	}
	return true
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

// offer takes offsets for the buffers of c, if no library then needs more than its ceiling and they beat the best so far.
func (s *planSearch) offer(c *candidate, offsets []int64) {
	plan := c.offlinePlan(offsets)
	if s.RAM == nil && s.arenas != nil { // most plans lose on the first library alone
		if first, err := arenasFor(c.firmwares[:1], plan); err != nil || first[0].used > s.arenas[0].used {
			return
		}
	}
	arenas, err := arenasFor(c.firmwares, plan)
	if err != nil || s.arenas != nil && slices.Compare(s.rank(arenas), s.rank(s.arenas)) >= 0 {
		return
	}
	for i, ceiling := range s.ceilings {
		if arenas[i].used > ceiling.used || arenas[i].declared > ceiling.declared || arenas[i].aborts && !ceiling.aborts {
			return
		}
	}
	if !s.growsWithDecompression(c, plan) {
		s.winner, s.offsets, s.arenas = c, plan, arenas
	}
}

// rank orders plans, the best first: by how far they miss the user's limit, by what the first library needs,
// by the arena that holds for all, and by what all need together.
func (s *planSearch) rank(arenas []arena) []int64 {
	var excess, sum int64
	if s.RAM != nil {
		excess = max(largest(arenas)-*s.RAM, 0)
	}
	for _, a := range arenas {
		sum = sat.Sum(sum, a.used)
	}
	return []int64{excess, arenas[0].used, largest(arenas), sum}
}

// mostDecompressionWork limits the requests that are placed to judge one plan, to about a second.
// A model with so many different sizes of decoded tensors that it would take more keeps its plan.
const mostDecompressionWork = 2_000_000

// growsWithDecompression reports whether some size of decompression memory would make a plan
// need a larger head than the original, with some library.
func (s *planSearch) growsWithDecompression(c *candidate, plan map[string]int64) bool {
	if len(s.decompression)*len(c.requests)*len(c.firmwares) > mostDecompressionWork {
		return true
	}
	head := func(p *interpreter, offsets map[string]int64, memory int64) int64 {
		// Fewer bytes cannot fail where all the requests have been planned.
		placed, _ := pack.TFLiteMicro(p.withDecompression(p.pinned(offsets), memory))
		return placed.Size
	}
	for _, memory := range s.decompression {
		for i, original := range s.original {
			if head(c.firmwares[i], plan, memory) > head(original, original.Model.Offsets, memory) {
				return true
			}
		}
	}
	return false
}

// withoutDecoded returns a problem in which the decoded tensors have no bytes.
func (c *candidate) withoutDecoded(regions []pack.Region) []pack.Region {
	regions = slices.Clone(regions)
	for i, b := range c.buffers {
		if isDecoded(c.tensorOf(b.requests[0])) {
			regions[i].Size = 0
		}
	}
	return regions
}
