package litert

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// alignment is that of every offset in LiteRT's arenas.
const alignment = 64

// arena returns the pool of LiteRT's ArenaPlanner, which pauses after some steps.
// Its plans have the size that is asked of the heap.
//
// The regions come in order of their tensors' indices, and are placed a stage at a time: those that are born between two
// pauses. Those that are never released and live from step 0 go first. The rest go largest first, and then the one born earlier.
func arena(record string, pauses []int) target.Pool {
	rule := func(regions []pack.Region) (pack.Plan, error) {
		last := 0
		for _, r := range regions {
			last = max(last, r.End)
		}
		lifelong := func(r pack.Region) bool { return r.Start == 0 && r.End == last }
		plan, err := target.BestFit(regions, alignment, func(a, b pack.Region) int {
			switch {
			case lifelong(a) && lifelong(b):
				return 0
			case lifelong(a):
				return -1
			case lifelong(b):
				return 1
			}
			byStage := cmp.Compare(stageOf(a, pauses), stageOf(b, pauses))
			return cmp.Or(byStage, cmp.Compare(b.Size, a.Size), cmp.Compare(a.Start, b.Start))
		})
		if plan.Size > 0 {
			plan.Size = sat.RoundUp(sat.Sum(plan.Size, alignment-1), alignment)
		}
		return plan, err
	}
	return target.Pool{Record: record, Align: 1, Padding: alignment, Pack: rule}
}

// stageOf returns how many of the steps, which ascend, come before a region is born.
func stageOf(r pack.Region, steps []int) int {
	stage, _ := slices.BinarySearch(steps, r.Start)
	return stage
}

// tieOrders is how many other orders of tied tensors are tried. Ties are most often pairs, which the first reverses.
const tieOrders = 8

// checkTies finds out whether the arena depends on the order of tensors that have one size and are born
// together. LiteRT leaves that to a hash table and an unstable sort, so it differs between its builds.
func (l *lowering) checkTies() {
	if l.delegate || l.doubts != nil {
		return
	}
	type birth struct {
		step int
		size int64
	}
	regions := l.Packable(l.Regions, l.Env.Binding())
	born := map[birth][]int{}
	var ties []birth
	for i, r := range regions {
		if b := (birth{r.Start, r.Size}); r.Start > 0 || r.End < len(l.Steps) {
			born[b] = append(born[b], i)
			if len(born[b]) == 2 {
				ties = append(ties, b)
			}
		}
	}
	if ties == nil {
		return
	}
	first, err := l.Pools[arenaPool].Pack(regions)
	random := rand.New(rand.NewPCG(1, 1))
	for round := 0; round < tieOrders && err == nil; round++ {
		for _, b := range ties {
			tied := born[b]
			swap := func(i, j int) { regions[tied[i]], regions[tied[j]] = regions[tied[j]], regions[tied[i]] }
			if round == 0 {
				swap(0, len(tied)-1)
			} else {
				random.Shuffle(len(tied), swap)
			}
		}
		if other, _ := l.Pools[arenaPool].Pack(regions); other.Size != first.Size {
			l.doubt("their size depends on the order of equal tensors, which differs between builds of LiteRT")
			return
		}
	}
}

// persistentRequest returns what the persistent arena asks of the heap. Nothing in it is
// released, so the tensors lie one above the other, and the smallest is on top.
func persistentRequest(sizes []dim.Expr) dim.Expr {
	var sum, smallest dim.Expr
	for _, size := range sizes {
		if dim.Equal(size, dim.Zero) {
			continue
		}
		sum = sum.Add(size.RoundUp(alignment))
		if smallest == dim.Zero || dim.Less(size, smallest) {
			smallest = size
		}
	}
	if smallest == dim.Zero {
		return dim.Zero
	}
	top := sum.Sub(smallest.RoundUp(alignment)).Add(smallest)
	return top.Plus(alignment - 1).RoundUp(alignment)
}
