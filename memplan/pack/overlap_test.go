package pack_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan/pack"
)

func ExampleOverlaps() {
	// Two convolutions in a row. Each output may start 16 bytes below its input.
	regions := []pack.Region{{Start: 0, End: 1, Size: 96}, {Start: 0, End: 2, Size: 96}, {Start: 1, End: 2, Size: 96}}
	pairs := pack.Overlaps{{Input: 0, Output: 1, Lead: 16}, {Input: 1, Output: 2, Lead: 16}}
	plan, _ := pairs.Best(regions)
	fmt.Println(plan.Offsets, plan.Size, plan.Status, pairs.Verify(regions, plan.Offsets, plan.Size))
	// Output: [32 16 0] 128 optimal <nil>
}

// randomOverlaps returns a problem that is small enough to try every plan of.
func randomOverlaps(random *rand.Rand) ([]pack.Region, pack.Overlaps) {
	regions := make([]pack.Region, 2+random.IntN(5))
	for i := range regions {
		r := &regions[i]
		r.Start = random.IntN(4)
		r.End = r.Start + 1 + random.IntN(3)
		r.Size = random.Int64N(6)
		if random.IntN(4) == 0 {
			r.Align = 2 + random.Int64N(2)
		}
		if i == 0 && random.IntN(4) == 0 {
			r.Fixed, r.Offset = true, max(r.Align, 1)*random.Int64N(3)
		}
	}
	var pairs pack.Overlaps
	for range 1 + random.IntN(6) {
		two := random.Perm(len(regions))
		pair := pack.Overlap{Input: two[0], Output: two[1], InPlace: random.IntN(2) == 0}
		if !pair.InPlace {
			pair.Lead = random.Int64N(4)
		}
		pairs = append(pairs, pair)
	}
	return regions, pairs
}

// lastClashes reports whether the last of the offsets puts its region in forbidden bytes of an earlier one.
func lastClashes(regions []pack.Region, pairs pack.Overlaps, offsets []int64) bool {
	i := len(offsets) - 1
	for j, other := range regions[:i] {
		together := max(regions[i].Start, other.Start) < min(regions[i].End, other.End)
		share := max(offsets[i], offsets[j]) < min(offsets[i]+regions[i].Size, offsets[j]+other.Size)
		allows := func(p pack.Overlap) bool {
			if min(p.Input, p.Output) != j || max(p.Input, p.Output) != i {
				return false
			}
			if p.InPlace {
				return offsets[i] == offsets[j]
			}
			return offsets[p.Output]+p.Lead <= offsets[p.Input]
		}
		if together && share && !slices.ContainsFunc(pairs, allows) {
			return true
		}
	}
	return false
}

func somePlanFits(regions []pack.Region, pairs pack.Overlaps, offsets []int64, capacity int64) bool {
	if len(offsets) == len(regions) {
		return true
	}
	r := regions[len(offsets)]
	for at := int64(0); at+r.Size <= capacity; at += max(r.Align, 1) {
		longer := append(offsets, at)
		if r.Fixed && at != r.Offset || lastClashes(regions, pairs, longer) {
			continue
		}
		if somePlanFits(regions, pairs, longer, capacity) {
			return true
		}
	}
	return false
}

func TestOverlapsSolveFindsTheOptimum(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		regions, pairs := randomOverlaps(random)
		plan, err := pairs.Solve(context.Background(), regions, pack.Options{})
		if err == nil {
			err = pairs.Verify(regions, plan.Offsets, plan.Size)
		}
		smaller := somePlanFits(regions, pairs, nil, plan.Size-1)
		if err != nil || plan.Status != pack.Optimal || plan.Bound > plan.Size || smaller {
			t.Fatalf("%+v with %+v: plan %+v, error %v, a smaller one exists: %v", regions, pairs, plan, err, smaller)
		}
		for capacity := max(plan.Size-1, 0); capacity <= plan.Size; capacity++ {
			got, _ := pairs.Solve(context.Background(), regions, pack.Options{Capacity: &capacity})
			if fits := capacity == plan.Size; fits != (got.Size <= capacity) || fits == (got.Status == pack.Infeasible) {
				t.Fatalf("%+v with %+v in %d bytes: %+v, and the optimum is %d", regions, pairs, capacity, got, plan.Size)
			}
		}
	}
}

func TestOverlapsVerifyAgreesWithEveryPairCompared(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 20000 {
		regions, pairs := randomOverlaps(random)
		var offsets []int64
		clash := false
		for i := range regions {
			regions[i].Align, regions[i].Fixed = 0, false
			offsets = append(offsets, random.Int64N(8))
			clash = clash || lastClashes(regions, pairs, offsets)
		}
		if err := pairs.Verify(regions, offsets, pack.NoCapacity); (err != nil) != clash {
			t.Fatalf("%+v with %+v at %v: error %v, want one: %v", regions, pairs, offsets, err, clash)
		}
	}
}

func TestOverlapsLowerBound(t *testing.T) {
	// Two inputs die as the output is made, and a fourth region comes later.
	regions := []pack.Region{
		{End: 2, Size: 64}, {End: 2, Size: 64}, {Start: 1, End: 3, Size: 64}, {Start: 2, End: 3, Size: 8},
	}
	for name, tt := range map[string]struct {
		pairs pack.Overlaps
		want  pack.Peak
	}{
		"apart":                {nil, pack.Peak{Bytes: 192, Step: 1}},
		"a lead is not shared": {pack.Overlaps{{Input: 0, Output: 2, Lead: 16}}, pack.Peak{Bytes: 144, Step: 1}},
		"an output saves once": {pack.Overlaps{{Output: 2, InPlace: true}, {Input: 1, Output: 2}}, pack.Peak{Bytes: 128}},
	} {
		if diff := cmp.Diff(tt.want, tt.pairs.LowerBound(regions)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestOverlapsRefuseBadInput(t *testing.T) {
	regions := []pack.Region{{End: 1, Size: 8, Fixed: true}, {End: 1, Size: 8, Fixed: true, Offset: 4}}
	for want, pair := range map[string]pack.Overlap{
		"names regions 0 and 2": {Output: 2},
		"both its input":        {},
		"negative":              {Output: 1, Lead: -1},
		"cannot have a lead":    {Output: 1, Lead: 1, InPlace: true},
	} {
		if _, err := (pack.Overlaps{pair}).Best(regions); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: error %v, want %q", pair, err, want)
		}
	}
	if plan, err := (pack.Overlaps{{Input: 1, Lead: 4}}).Best(regions); err != nil || plan.Size != 12 {
		t.Errorf("fixed regions at their lead: %+v, %v", plan, err)
	}
	var violation *pack.Violation
	if _, err := (pack.Overlaps{{Input: 1, Lead: 5}}).Best(regions); !errors.As(err, &violation) {
		t.Errorf("fixed regions closer than their lead: error %v, want a violation", err)
	}
}

// residualNetwork returns a chain of layers in which every fourth adds an earlier result in place.
func residualNetwork(layers int, leads bool) ([]pack.Region, pack.Overlaps) {
	random := rand.New(rand.NewPCG(5, 6))
	regions := []pack.Region{{End: 1, Size: 4096}}
	var pairs pack.Overlaps
	for i := 1; i <= layers; i++ {
		r := pack.Region{Start: i - 1, End: i + 1, Size: 1024 * (1 + random.Int64N(16))}
		switch before := regions[i-1].Size; {
		case i%4 == 0:
			r.Size = before
			regions[i-4].End = i
			pairs = append(pairs, pack.Overlap{Input: i - 1, Output: i, InPlace: true})
		case leads && i%4 != 1:
			lead := max(r.Size-before, 0) + 16*(1+random.Int64N(32))
			pairs = append(pairs, pack.Overlap{Input: i - 1, Output: i, Lead: lead})
		}
		regions = append(regions, r)
	}
	return regions, pairs
}

func TestOverlapsBestOnLongNetworks(t *testing.T) {
	for layers, leads := range map[int]bool{5000: false, 300: true} {
		regions, pairs := residualNetwork(layers, leads)
		plan, err := pairs.Best(regions)
		if err == nil {
			err = pairs.Verify(regions, plan.Offsets, plan.Size)
		}
		if err != nil || plan.Status != pack.Optimal {
			t.Errorf("%d layers: %d bytes, %v, with a bound of %d; error %v", layers, plan.Size, plan.Status, plan.Bound, err)
		}
	}
}

func BenchmarkOverlapsBest(b *testing.B) {
	for _, layers := range []int{100, 1000, 10000} {
		regions, pairs := residualNetwork(layers, true)
		b.Run(fmt.Sprint(layers), func(b *testing.B) {
			var plan pack.Plan
			for b.Loop() {
				plan, _ = pairs.Best(regions)
			}
			b.ReportMetric(float64(plan.Size)/float64(plan.Bound), "size/bound")
		})
	}
}
