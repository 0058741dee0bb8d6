package pack_test

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/memplan/pack"
)

// The work is fixed, so this holds the strength of the local search without timing it.
func TestCrowdedListsComeDown(t *testing.T) {
	for kind, most := range map[string]float64{"cut": 8, "churn": 3, "serve": 11} {
		regions := generate.Crowded[kind](1500, 1)
		plan, err := pack.SolveWithin(80_000_000, regions, pack.Options{}, 0)
		mustBeValid(t, regions, plan, err)
		if excess(plan) > most {
			t.Errorf("%s: %.1f%% above the bound, want at most %v%%", kind, excess(plan), most)
		}
	}
}

// The cut list is searched whole by two ejectors, and the churn list in several windows.
func TestThreadsDoNotChangeACrowdedPlan(t *testing.T) {
	for kind, size := range map[string]int{"cut": 1500, "churn": 8000} {
		regions := generate.Crowded[kind](size, 1)
		capacity := pack.LowerBound(regions).Bytes * 109 / 100
		one := solved(t, t.Context(), regions, pack.Options{Capacity: &capacity, Threads: 1})
		many := solved(t, t.Context(), regions, pack.Options{Capacity: &capacity, Threads: 8})
		if diff := cmp.Diff(one, many); diff != "" {
			t.Errorf("%s (-one thread +many):\n%s", kind, diff)
		}
	}
}

// Fixed offsets, alignments and padding that some plan already meets must hold through the local search.
func TestConstraintsHoldOnCrowdedLists(t *testing.T) {
	rng := rand.New(rand.NewPCG(8, 9))
	for seed := range 9 {
		regions := generate.Crowded[[]string{"cut", "churn", "serve"}[seed%3]](900, seed)
		known, err := pack.LargestFirst(regions)
		mustBeValid(t, regions, known, err)
		for i, at := range known.Offsets {
			r := &regions[i]
			r.Align = 16
			r.Size -= rng.Int64N(16)
			switch pick := rng.IntN(20); {
			case pick == 0 && seed >= 3 && at < known.Size/2:
				r.Fixed, r.Offset = true, at
			case pick < 5 && seed < 6 && at > 0:
				r.Align = min(at&-at, 4096)
			}
		}
		greedy, err := pack.SolveWithin(1, regions, pack.Options{}, 0)
		mustBeValid(t, regions, greedy, err)
		plan, err := pack.SolveWithin(20_000_000, regions, pack.Options{}, 0)
		mustBeValid(t, regions, plan, err)
		if plan.Size >= greedy.Size {
			t.Errorf("seed %d: %d bytes is no better than the first plan", seed, plan.Size)
		}
	}
}

// halfFixed returns long-lived regions, of which every other one is fixed, with a small gap above it.
func halfFixed(n int) []pack.Region {
	regions := make([]pack.Region, n)
	for i := range regions {
		start := i * 7919 % n
		regions[i] = pack.Region{Start: start, End: start + 1 + i*1047%(n/2), Size: int64(1 + i*37%1000)}
		if i%2 == 0 {
			regions[i].Fixed, regions[i].Offset = true, 1000*int64(i)
		}
	}
	return regions
}

func TestFixedRegionsDoNotOutlastTheDeadline(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	// A small list still gets a whole first fit, which finds room between the fixed regions.
	if plan := solved(t, ctx, halfFixed(2000), pack.Options{}); plan.Status != pack.Optimal {
		t.Errorf("the small list's plan of %d bytes is %v", plan.Size, plan.Status)
	}
	// A large one stops early, and packs the rest on top.
	regions := halfFixed(60_000)
	var fixedTop int64
	for _, r := range regions {
		if r.Fixed {
			fixedTop = max(fixedTop, r.Offset+r.Size)
		}
	}
	if plan := solved(t, ctx, regions, pack.Options{}); plan.Size <= fixedTop || plan.Size > fixedTop+plan.Bound {
		t.Errorf("%d bytes, over fixed regions up to %d and with a bound of %d", plan.Size, fixedTop, plan.Bound)
	}
}

// Sets of many spans are kept in chunks, which split and join as the gaps fill.
func TestFirstFitFillsTheGapsBetweenFixedRegions(t *testing.T) {
	const slots = 1000
	rng := rand.New(rand.NewPCG(1, 1))
	var regions []pack.Region
	var free []int64 // by slot, above its fixed byte
	for slot := range slots {
		regions = append(regions, pack.Region{End: 1, Size: 1, Fixed: true, Offset: 8 * int64(slot)})
		free = append(free, 7)
	}
	for range 2 * slots {
		regions = append(regions, pack.Region{End: 1, Size: 1 + rng.Int64N(5)})
	}
	slices.SortStableFunc(regions[slots:], func(a, b pack.Region) int { return int(b.Size - a.Size) })
	plan, err := pack.LargestFirst(regions)
	mustBeValid(t, regions, plan, err)
	for i := slots; i < len(regions); i++ {
		slot := slices.IndexFunc(free, func(bytes int64) bool { return bytes >= regions[i].Size })
		if want := 8*int64(slot+1) - free[slot]; plan.Offsets[i] != want {
			t.Fatalf("region %d is at %d, want %d", i, plan.Offsets[i], want)
		}
		free[slot] -= regions[i].Size
	}
}
