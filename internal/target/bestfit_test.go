package target

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan/pack"
)

func largestFirst(a, b pack.Region) int { return cmp.Compare(b.Size, a.Size) }

// fitEachPair places regions in the order given as the runtimes do, by comparing each with all before it.
func fitEachPair(regions []pack.Region, align int64) []int64 {
	offsets := make([]int64, len(regions))
	for i, r := range regions {
		var taken []extent
		for j, other := range regions[:i] {
			if r.Start < other.End && other.Start < r.End {
				taken = append(taken, extent{offsets[j], offsets[j] + other.Size})
			}
		}
		slices.SortFunc(taken, func(a, b extent) int { return cmp.Compare(a.low, b.low) })
		for j := 1; j < len(taken); j++ {
			taken[j].high = max(taken[j].high, taken[j-1].high)
		}
		offsets[i] = tightestGap(taken, r.Size, align)
	}
	return offsets
}

func TestBestFitAgreesWithComparingEachPair(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		regions := make([]pack.Region, 1+r.IntN(80))
		for i := range regions {
			start := r.IntN(40)
			regions[i] = pack.Region{Start: start, End: start + 1 + r.IntN(15), Size: 1 + r.Int64N(400)}
		}
		plan, err := BestFit(regions, 64, func(_, _ pack.Region) int { return 0 })
		if err != nil {
			t.Fatal(err)
		}
		if diff := gocmp.Diff(fitEachPair(regions, 64), plan.Offsets); diff != "" {
			t.Fatalf("seed %d (-want +got):\n%s", seed, diff)
		}
	}
}

func TestBestFitTakesTheTightestGap(t *testing.T) {
	// At step 1 the gaps are 256 bytes at 0, and 128 at 448.
	regions := []pack.Region{{End: 1, Size: 256}, {End: 2, Size: 192}, {End: 1, Size: 128}, {End: 2, Size: 100}, {Start: 1, End: 2, Size: 64}}
	plan, err := BestFit(regions, 64, largestFirst)
	if diff := gocmp.Diff([]int64{0, 256, 448, 576, 448}, plan.Offsets); diff != "" || err != nil || plan.Size != 676 {
		t.Errorf("the size is %d, with the error %v and the offsets (-want +got):\n%s", plan.Size, err, diff)
	}
}

func BenchmarkBestFitOfAFanOut(b *testing.B) {
	for _, sizes := range []int64{1, 50} {
		r := rand.New(rand.NewPCG(1, 1))
		regions := make([]pack.Region, 10_000)
		for i := range regions {
			regions[i] = pack.Region{Start: i, End: len(regions), Size: 100 * (1 + r.Int64N(sizes))}
		}
		b.Run(fmt.Sprintf("%d sizes", sizes), func(b *testing.B) {
			for b.Loop() {
				if _, err := BestFit(regions, 64, largestFirst); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
