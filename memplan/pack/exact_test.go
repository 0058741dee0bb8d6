package pack_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/memplan/pack"
)

func collide(a, b pack.Region, atA, atB int64) bool {
	return a.Start < b.End && b.Start < a.End && max(atA, atB) < min(atA+a.Size, atB+b.Size)
}

// fitsByBruteForce tries every offset for every region.
func fitsByBruteForce(regions []pack.Region, capacity int64) bool {
	regions = slices.Clone(regions)
	slices.SortFunc(regions, func(a, b pack.Region) int { return int(b.Size - a.Size) })
	offsets := make([]int64, len(regions))
	var place func(i int) bool
	place = func(i int) bool {
		if i == len(regions) {
			return true
		}
		r := regions[i]
		for at := int64(0); at+r.Size <= capacity; at += max(r.Align, 1) {
			free := !r.Fixed || at == r.Offset
			for j := 0; free && j < i; j++ {
				free = !collide(r, regions[j], at, offsets[j])
			}
			if offsets[i] = at; free && place(i+1) {
				return true
			}
			if free && r.Size == 0 {
				break
			}
		}
		return false
	}
	return pack.LowerBound(regions).Bytes <= capacity && place(0)
}

func TestClaimsHoldAgainstBruteForce(t *testing.T) {
	aboveBound := 0
	for seed := range 5000 {
		regions := generate.Tiny(2+seed%6, seed, seed%5 > 0)
		plan, err := pack.Solve(t.Context(), regions, pack.Options{Threads: 1})
		if v := new(*pack.Violation); errors.As(err, v) && regions[(*v).Index].Fixed && regions[(*v).Other].Fixed {
			continue
		}
		mustBeValid(t, regions, plan, err)
		if plan.Status != pack.Optimal || fitsByBruteForce(regions, plan.Size-1) {
			t.Fatalf("seed %d: %d bytes is called %v for %+v", seed, plan.Size, plan.Status, regions)
		}
		if plan.Size > plan.Bound {
			aboveBound++
		}
		for capacity := max(plan.Size-1, 0); capacity <= plan.Size; capacity++ {
			got, err := pack.Solve(t.Context(), regions, pack.Options{Capacity: &capacity, Threads: 1})
			mustBeValid(t, regions, got, err)
			fits := capacity == plan.Size
			if fits != (got.Size <= capacity) || fits == (got.Status == pack.Infeasible) {
				t.Fatalf("seed %d: capacity %d gave %+v; the optimum is %d", seed, capacity, got, plan.Size)
			}
		}
	}
	if aboveBound < 500 {
		t.Errorf("only %d problems needed a proof", aboveBound)
	}
}

func mustBeValid(t testing.TB, regions []pack.Region, plan pack.Plan, err error) {
	t.Helper()
	if err == nil {
		err = pack.Verify(regions, plan.Offsets, plan.Size)
	}
	if err != nil {
		t.Fatal(err)
	}
}
