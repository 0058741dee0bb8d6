package pack_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
)

func load(t testing.TB, name string) []pack.Region {
	t.Helper()
	list, err := lifetimes.Read(bytes.NewReader(corpus.Read(t, name)))
	if err != nil {
		t.Fatal(err)
	}
	return list.Regions
}

func solved(t testing.TB, ctx context.Context, regions []pack.Region, o pack.Options) pack.Plan {
	t.Helper()
	plan, err := pack.Solve(ctx, regions, o)
	mustBeValid(t, regions, plan, err)
	return plan
}

func TestChallengesFitInAnyDisguise(t *testing.T) {
	for seed, name := range corpus.Glob(t, "buffers/minimalloc_*.csv") {
		for _, scale := range []int64{1, 3} {
			capacity := scale << 20
			regions := generate.Disguise(load(t, name), seed+int(scale/2), scale)
			if plan := solved(t, t.Context(), regions, pack.Options{Capacity: &capacity}); plan.Size > capacity {
				t.Errorf("%s times %d: %d bytes", name, scale, plan.Size)
			}
		}
	}
}

func TestBestNearsTheBoundOnTraces(t *testing.T) {
	for _, name := range corpus.Glob(t, "buffers/[is]*.csv*") {
		regions := load(t, name)
		plan, err := pack.Best(regions)
		mustBeValid(t, regions, plan, err)
		if plan.Size-plan.Bound > plan.Bound/100 {
			t.Errorf("%s: %d bytes, over 1%% above the bound of %d", name, plan.Size, plan.Bound)
		}
	}
}

// Best does a fixed amount of work, so this holds the strength of the search without timing it.
func TestBestSolvesAQuarterOfTheCutProblems(t *testing.T) {
	optimal := 0
	for seed := range 40 {
		regions := generate.Cut(seed)
		plan, err := pack.Best(regions)
		if mustBeValid(t, regions, plan, err); plan.Size == plan.Bound {
			optimal++
		}
	}
	if optimal < 10 {
		t.Errorf("%d of 40 plans reach the bound", optimal)
	}
}

func TestThreadsDoNotChangeThePlan(t *testing.T) {
	for seed := range 12 {
		regions := generate.Cut(seed)
		capacity := pack.LowerBound(regions).Bytes * 106 / 100
		one := solved(t, t.Context(), regions, pack.Options{Capacity: &capacity, Threads: 1})
		many := solved(t, t.Context(), regions, pack.Options{Capacity: &capacity, Threads: 8})
		if diff := cmp.Diff(one, many); diff != "" {
			t.Errorf("seed %d (-one thread +many):\n%s", seed, diff)
		}
	}
}

func TestStoppingKeepsTheBestPlanSoFar(t *testing.T) {
	regions := generate.Cut(2)
	for _, stopAfter := range []int{1, 2} {
		ctx, stop := context.WithCancel(t.Context())
		var sizes []int64
		plan := solved(t, ctx, regions, pack.Options{Progress: func(size, _ int64) {
			if sizes = append(sizes, size); len(sizes) == stopAfter {
				stop()
			}
		}})
		stop()
		if len(sizes) != stopAfter || plan.Size != slices.Min(sizes) || plan.Status != pack.Unproved {
			t.Errorf("after the sizes %v, the plan has %d bytes and is %v", sizes, plan.Size, plan.Status)
		}
	}
}

// Constraints that some plan already meets must leave a valid plan, whichever way the search goes.
func TestConstraintsHoldOnHardProblems(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for seed := range 24 {
		regions := generate.Cut(seed)
		known, err := pack.LargestFirst(regions)
		mustBeValid(t, regions, known, err)
		for i, at := range known.Offsets {
			switch r := &regions[i]; rng.IntN(2 + seed) {
			case 0:
				r.Fixed, r.Offset = true, at
			case 1:
				r.Align = min(at&-at, 4096)
			}
			regions[i].Size -= rng.Int64N(16)
		}
		plan, err := pack.Best(regions)
		mustBeValid(t, regions, plan, err)
	}
}

func TestAlignRoundsSizesAndOffsets(t *testing.T) {
	regions := []pack.Region{{End: 1, Size: 17}, {End: 1, Size: 1, Align: 3}}
	plan := solved(t, t.Context(), regions, pack.Options{Align: 16})
	want := pack.Plan{Offsets: []int64{16, 0}, Size: 48, Bound: 48, Status: pack.Optimal}
	if diff := cmp.Diff(want, plan); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSolveRefuses(t *testing.T) {
	one := pack.Region{End: 1, Size: 1}
	for want, tt := range map[string]struct {
		regions []pack.Region
		options pack.Options
	}{
		"region 1: lifetime [2, 2) is empty": {regions: []pack.Region{one, {Start: 2, End: 2}}},
		"size -1 is negative":                {regions: []pack.Region{{End: 1, Size: -1}}},
		"more than 2^63-1 bytes":             {regions: []pack.Region{one, {End: 1, Size: math.MaxInt64}}},
		"not a multiple of its alignment":    {regions: []pack.Region{{End: 1, Align: 4, Fixed: true, Offset: 2}}},
		"regions 0 and 1 share bytes":        {regions: slices.Repeat([]pack.Region{{End: 1, Size: 1, Fixed: true}}, 2)},
		"aligned to 16, it passes":           {[]pack.Region{{End: 1, Size: math.MaxInt64 - 3}}, pack.Options{Align: 16}},
		"capacity -1 is negative":            {options: pack.Options{Capacity: new(int64(-1))}},
	} {
		_, err := pack.Solve(t.Context(), tt.regions, tt.options)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzBest(f *testing.F) {
	f.Add([]byte{0, 2, 3, 0, 0, 1, 2, 5, 2, 0, 0, 1, 200, 4, 7})
	f.Fuzz(func(t *testing.T, data []byte) {
		regions := pack.RegionsFrom(data)
		plan, err := pack.Best(regions)
		if !errors.As(err, new(*pack.RegionError)) && !errors.As(err, new(*pack.Violation)) {
			mustBeValid(t, regions, plan, err)
		}
	})
}
