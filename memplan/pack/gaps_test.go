package pack_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/memplan/pack"
)

// randomGaps gives each region gaps over about a third of its life. Half of them have a window.
func randomGaps(regions []pack.Region, seed int) (gaps pack.Gaps) {
	rng := rand.New(rand.NewPCG(uint64(seed), 7))
	for i, r := range regions {
		for step := r.Start; step < r.End; {
			gap := pack.Gap{Region: i, Start: step, End: step + 1 + rng.IntN(r.End-step)}
			step = gap.End
			if rng.IntN(2) == 0 {
				gap.Offset = rng.Int64N(r.Size + 1)
				gap.Size = rng.Int64N(r.Size - gap.Offset + 1)
			}
			if rng.IntN(3) == 0 {
				gaps = append(gaps, gap)
			}
		}
	}
	rng.Shuffle(len(gaps), func(i, j int) { gaps[i], gaps[j] = gaps[j], gaps[i] })
	return gaps
}

// gapOracle knows a problem with gaps step by step.
type gapOracle struct {
	regions []pack.Region
	gaps    pack.Gaps
}

// held returns the bytes of region i that it needs at a step.
func (o gapOracle) held(i, step int) (from, to int64) {
	if r := o.regions[i]; step < r.Start || step >= r.End {
		return 0, 0
	}
	for _, gap := range o.gaps {
		if gap.Region == i && gap.Start <= step && step < gap.End {
			return gap.Offset, gap.Offset + gap.Size
		}
	}
	return 0, o.regions[i].Size
}

// relate says whether two regions ever collide, and whether each is sometimes the lower.
func (o gapOracle) relate(i, j int, offsets []int64) (collide, changePlaces bool) {
	var under, over bool
	for step := o.regions[i].Start; step < o.regions[i].End; step++ {
		fromI, toI := o.held(i, step)
		fromJ, toJ := o.held(j, step)
		switch {
		case fromI == toI || fromJ == toJ:
		case offsets[i]+toI <= offsets[j]+fromJ:
			under = true
		case offsets[j]+toJ <= offsets[i]+fromI:
			over = true
		default:
			collide = true
		}
	}
	return collide, under && over
}

// collides reports whether region i collides with one before it.
func (o gapOracle) collides(i int, offsets []int64) bool {
	for j := range i {
		if collide, _ := o.relate(i, j, offsets); collide {
			return true
		}
	}
	return false
}

// fits tries every offset for the regions from i on.
func (o gapOracle) fits(i int, offsets []int64, capacity int64) bool {
	if i == len(o.regions) {
		return true
	}
	r := o.regions[i]
	for offsets[i] = 0; offsets[i]+r.Size <= capacity; offsets[i] += max(r.Align, 1) {
		if (!r.Fixed || offsets[i] == r.Offset) && !o.collides(i, offsets) && o.fits(i+1, offsets, capacity) {
			return true
		}
	}
	return false
}

func TestGapsAgainstBruteForce(t *testing.T) {
	var proved, saved int
	for seed := range 2500 {
		regions := generate.Tiny(2+seed%4, seed, seed%3 > 0)
		gaps := randomGaps(regions, seed)
		oracle := gapOracle{regions, gaps}
		plan, err := gaps.Solve(t.Context(), regions, pack.Options{})
		if v, ok := errors.AsType[*pack.Violation](err); ok {
			offsets := make([]int64, len(regions))
			offsets[v.Index], offsets[v.Other] = regions[v.Index].Offset, regions[v.Other].Offset
			if collide, _ := oracle.relate(v.Index, v.Other, offsets); collide {
				continue
			}
		}
		if err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if err := gaps.Verify(regions, plan.Offsets, plan.Size); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for i := range regions {
			for j := range i {
				collide, changePlaces := oracle.relate(i, j, plan.Offsets)
				if collide || changePlaces && !(regions[i].Fixed && regions[j].Fixed) {
					t.Fatalf("seed %d: regions %d and %d at %v", seed, j, i, plan.Offsets)
				}
			}
		}
		var peak int64
		for step := range 10 {
			var load int64
			for i := range regions {
				from, to := oracle.held(i, step)
				load += to - from
			}
			peak = max(peak, load)
		}
		if plan.Bound != peak {
			t.Fatalf("seed %d: the bound is %d, want %d", seed, plan.Bound, peak)
		}
		if plan.Status == pack.Optimal && plan.Size > plan.Bound {
			proved++
			if oracle.fits(0, make([]int64, len(regions)), plan.Size-1) {
				t.Fatalf("seed %d: %d bytes is not optimal for %+v with %+v", seed, plan.Size, regions, gaps)
			}
		}
		if plan.Size < pack.LowerBound(regions).Bytes {
			saved++
		}
	}
	if proved < 300 || saved < 300 {
		t.Errorf("only %d plans needed a proof, and %d gained from gaps", proved, saved)
	}
}

func TestGapsVerifyAgreesWithSteps(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for seed := range 3000 {
		regions := generate.Tiny(2+seed%5, seed, false)
		oracle := gapOracle{regions, randomGaps(regions, seed)}
		offsets := make([]int64, len(regions))
		valid := true
		for i := range regions {
			offsets[i] = rng.Int64N(12)
			valid = valid && !oracle.collides(i, offsets)
		}
		err := oracle.gaps.Verify(regions, offsets, pack.NoCapacity)
		if valid != (err == nil) {
			t.Fatalf("seed %d: %v", seed, err)
		}
		if v, ok := errors.AsType[*pack.Violation](err); ok {
			if collide, _ := oracle.relate(v.Index, v.Other, offsets); !collide {
				t.Fatalf("seed %d: %v, but they do not", seed, err)
			}
		}
	}
}

func TestGapsLowerLargePlans(t *testing.T) {
	regions := generate.Crowded["serve"](1500, 1)
	gaps := randomGaps(regions, 1)
	plan, err := gaps.Best(regions)
	if err := errors.Join(err, gaps.Verify(regions, plan.Offsets, plan.Size)); err != nil {
		t.Fatal(err)
	}
	if whole, _ := pack.Best(regions); plan.Size >= whole.Size {
		t.Errorf("%d bytes with gaps, and %d without", plan.Size, whole.Size)
	}
}

func TestGapsGiveAPlanPastTheDeadline(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	regions := generate.Inference(20_000, 1, 0.3, 20)
	gaps := randomGaps(regions, 1)
	plan, err := gaps.Solve(ctx, regions, pack.Options{})
	if err := errors.Join(err, gaps.Verify(regions, plan.Offsets, plan.Size)); err != nil {
		t.Fatal(err)
	}
	if plan.Size > 2*plan.Bound {
		t.Errorf("%d bytes, for a bound of %d", plan.Size, plan.Bound)
	}
}

func TestAlignWidensWindows(t *testing.T) {
	regions := []pack.Region{{End: 3, Size: 60}, {Start: 1, End: 2, Size: 30}}
	gaps := pack.Gaps{{Start: 1, End: 2, Offset: 3, Size: 14}}
	plan, err := gaps.Solve(t.Context(), regions, pack.Options{Align: 16})
	want := pack.Plan{Offsets: []int64{0, 32}, Size: 64, Bound: 64, Status: pack.Optimal}
	if diff := cmp.Diff(want, plan); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestGapsRefuse(t *testing.T) {
	regions := []pack.Region{{Start: 2, End: 10, Size: 8}}
	for want, gaps := range map[string]pack.Gaps{
		"names region 1, of 1":             {{Region: 1, Start: 2, End: 3}},
		"the gap [4, 4) is empty":          {{Start: 4, End: 4}},
		"not within the lifetime [2, 10)":  {{Start: 1, End: 3}},
		"shares steps with the gap [3, 6)": {{Start: 5, End: 7}, {Start: 3, End: 6}},
		"a window of 5 bytes at 4":         {{Start: 3, End: 4, Offset: 4, Size: 5}},
	} {
		_, solveErr := gaps.Best(regions)
		for _, err := range []error{solveErr, gaps.Verify(regions, []int64{0}, pack.NoCapacity)} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
	}
}

func FuzzGaps(f *testing.F) {
	f.Add([]byte{0, 9, 20, 0, 0, 3, 3, 20, 2, 0, 2, 6, 200, 4, 7}, 1)
	f.Fuzz(func(t *testing.T, data []byte, seed int) {
		regions := pack.RegionsFrom(data)
		if pack.Check(regions) != nil {
			return
		}
		gaps := randomGaps(regions, seed)
		plan, err := gaps.Best(regions)
		if errors.As(err, new(*pack.Violation)) {
			return
		}
		if err := errors.Join(err, gaps.Verify(regions, plan.Offsets, plan.Size)); err != nil {
			t.Fatal(err)
		}
	})
}

func TestOneGapDoesNotWeakenTheSearch(t *testing.T) {
	regions := generate.Crowded["churn"](4000, 1)
	gaps := pack.Gaps{{Start: regions[0].Start, End: regions[0].Start + 1}}
	capacity := pack.LowerBound(regions).Bytes * 108 / 100
	plan, err := gaps.Solve(t.Context(), regions, pack.Options{Capacity: &capacity})
	if err := errors.Join(err, gaps.Verify(regions, plan.Offsets, capacity)); err != nil {
		t.Error(err)
	}
}
