package openvino

import (
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan/pack"
)

func TestIntrosortLeavesTiesAsGCCDoes(t *testing.T) {
	items := make([]int, 40)
	for i := range items {
		items[i] = i
	}
	introsort(items, func(a, b int) bool { return a*7%3 > b*7%3 })
	// What std::sort of libstdc++ 12 gives for the same items and comparison.
	want := []int{
		29, 20, 17, 23, 14, 26, 11, 8, 32, 5, 35, 2, 38, 31, 1, 34, 28, 25, 37, 22,
		16, 13, 4, 10, 19, 7, 30, 39, 0, 3, 36, 6, 33, 9, 12, 27, 15, 24, 18, 21,
	}
	if diff := cmp.Diff(want, items); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestArenaPlansAreSound(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		regions := make([]pack.Region, r.IntN(80))
		for i := range regions {
			start := r.IntN(40)
			regions[i] = pack.Region{Start: start, End: start + 1 + r.IntN(6), Size: r.Int64N(4) * unitBytes}
		}
		plan, err := planArena(regions)
		if err == nil {
			err = pack.Verify(regions, plan.Offsets, plan.Size)
		}
		if err != nil {
			t.Fatalf("%v: %v", regions, err)
		}
	}
}
