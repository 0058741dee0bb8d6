package pack_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/generate"
	"github.com/memstat/memstat/memplan/pack"
)

func TestOpenVINOsSolverCases(t *testing.T) {
	var file struct {
		Cases []struct {
			Name     string
			Boxes    [][3]int // both ends inclusive, and -1 for the end of time
			Solve    int64
			MaxDepth int64 `json:"max_depth"`
			Offsets  []int64
			Optimum  int64 `json:"true_optimum"`
		}
	}
	if err := json.Unmarshal(corpus.Read(t, "../spec/solver-cases.json"), &file); err != nil || len(file.Cases) == 0 {
		t.Fatal("no cases: ", err)
	}
	for _, c := range file.Cases {
		t.Run(c.Name, func(t *testing.T) {
			var regions []pack.Region
			last := 0
			for _, box := range c.Boxes {
				last = max(last, box[0], box[1])
			}
			for _, box := range c.Boxes {
				end := cmp.Or(box[1]+1, last+1)
				regions = append(regions, pack.Region{Start: box[0], End: end, Size: int64(box[2])})
			}
			got, err := pack.LargestFirst(regions)
			mustBeValid(t, regions, got, err)
			want := pack.Plan{Offsets: c.Offsets, Size: c.Solve, Bound: c.MaxDepth, Status: got.Status}
			if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
				t.Errorf("LargestFirst (-want +got):\n%s", diff)
			}
			best, err := pack.Best(regions)
			mustBeValid(t, regions, best, err)
			if want := cmp.Or(c.Optimum, c.Solve); best.Size != want || best.Status != pack.Optimal {
				t.Errorf("Best gives %d bytes, %v; want %d, optimal", best.Size, best.Status, want)
			}
		})
	}
}

// firstFitByPairs is the greedy rule in its plainest form.
func firstFitByPairs(regions []pack.Region, before func(i, j int) int) []int64 {
	order := make([]int, len(regions))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, before)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(regions[j].Size, regions[i].Size) })
	offsets := make([]int64, len(regions))
	for k, i := range order {
		for moved := true; moved; {
			moved = false
			for _, j := range order[:k] {
				if collide(regions[i], regions[j], offsets[i], offsets[j]) {
					offsets[i], moved = offsets[j]+regions[j].Size, true
				}
			}
		}
	}
	return offsets
}

func TestGreedyRulesFollowTheirPlainForm(t *testing.T) {
	for seed := range 60 {
		kinds := [][]pack.Region{
			generate.Tiny(40, seed, false),
			generate.Cut(seed),
			generate.Inference(1200, seed, 0.3, 600),
		}
		r := kinds[min(seed%8, 2)]
		byLifetime := func(i, j int) int { return cmp.Or(r[i].Start-r[j].Start, r[i].End-r[j].End) }
		for name, rule := range map[string]struct {
			plan pack.Rule
			tie  func(i, j int) int
		}{
			"LargestFirst": {pack.LargestFirst, byLifetime},
			"TFLiteMicro":  {pack.TFLiteMicro, func(i, j int) int { return j - i }},
		} {
			if len(r) > 1000 && seed > 5 {
				continue
			}
			got, err := rule.plan(r)
			mustBeValid(t, r, got, err)
			if diff := gocmp.Diff(firstFitByPairs(r, rule.tie), got.Offsets); diff != "" {
				t.Fatalf("%s, seed %d (-want +got):\n%s", name, seed, diff)
			}
		}
	}
}

func TestVerifyAgreesWithPairs(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for seed := range 3000 {
		regions := generate.Tiny(1+seed%9, seed, false)
		offsets, valid := make([]int64, len(regions)), true
		for i := range regions {
			offsets[i] = rng.Int64N(30)
			for j := range i {
				valid = valid && !collide(regions[i], regions[j], offsets[i], offsets[j])
			}
		}
		err := pack.Verify(regions, offsets, pack.NoCapacity)
		v, _ := errors.AsType[*pack.Violation](err)
		wronglyBlamed := v != nil && !collide(regions[v.Index], regions[v.Other], offsets[v.Index], offsets[v.Other])
		if valid != (err == nil) || wronglyBlamed {
			t.Fatalf("%+v at %v: %v", regions, offsets, err)
		}
	}
}

func TestVerifyNamesTheFault(t *testing.T) {
	regions := []pack.Region{{End: 2, Size: 8, Fixed: true}, {Start: 1, End: 3, Size: 8, Align: 4}}
	for want, offsets := range map[pack.Violation][]int64{
		{Fault: pack.Collision, Other: 1, Step: 1}: {0, 4},
		{Fault: pack.Negative, Index: 1}:           {0, -8},
		{Fault: pack.Misaligned, Index: 1}:         {0, 9},
		{Fault: pack.Moved}:                        {8, 0},
		{Fault: pack.OverCapacity, Index: 1}:       {0, 12},
	} {
		if diff := gocmp.Diff(error(&want), pack.Verify(regions, offsets, 16)); diff != "" {
			t.Errorf("offsets %v (-want +got):\n%s", offsets, diff)
		}
	}
}
