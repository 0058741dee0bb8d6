package onnxruntime

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// patternByScanning is the pattern's rule as its description has it: for each buffer, look at every gap.
func patternByScanning(regions []pack.Region) (offsets []int64, size int64) {
	for _, r := range regions {
		var live []span
		for j, offset := range offsets {
			if regions[j].End > r.Start && regions[j].Size > 0 {
				live = append(live, span{offset, regions[j].Size})
			}
		}
		slices.SortFunc(live, func(a, b span) int { return cmp.Compare(a.start, b.start) })
		var gaps []span
		var end int64
		for _, s := range live {
			gaps = append(gaps, span{end, s.start - end})
			end = s.end()
		}
		gaps = slices.DeleteFunc(append(gaps, span{end, size - end}), func(gap span) bool { return gap.size < r.Size })
		if len(gaps) > 0 {
			end = slices.MinFunc(gaps, func(a, b span) int { return cmp.Compare(a.size, b.size) }).start
		}
		if r.Size == 0 {
			end = 0
		}
		offsets = append(offsets, end)
		size = max(size, end+r.Size)
	}
	return offsets, size
}

func TestPatternTakesTheSmallestGap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// The longest lists have more gaps at once than a page of the free list holds.
	for _, count := range []int{0, 1, 5, 20, 20, 20, 100, 100, 3000} {
		regions := make([]pack.Region, count)
		for i := range regions {
			start := i / 2
			end := start + 1 + random.IntN(count/3+1)
			regions[i] = pack.Region{Start: start, End: end, Size: alignment * random.Int64N(40)}
			if count > maxPage && i < count*2/3 {
				regions[i].End = count/3 + i%2*count // every other one ends at one step
			}
		}
		plan, err := memoryPattern(regions)
		if err != nil {
			t.Fatal(err)
		}
		offsets, size := patternByScanning(regions)
		if !slices.Equal(plan.Offsets, offsets) || plan.Size != size {
			t.Errorf("%d regions: the block is %d, want %d, or the offsets differ", count, plan.Size, size)
		}
	}
}

// written allocates memory that is then written.
func written(a *arena, size int64) span { return a.allocate(size, sat.RoundUp(size, alignment)) }

func regionSizes(a *arena) (sizes []int64) {
	for _, r := range a.regions {
		sizes = append(sizes, r.size/mib)
	}
	return sizes
}

func TestArenaRegionsDouble(t *testing.T) {
	a := newArena(highestThreshold)
	for _, size := range []int64{1, mib, 7 * mib, 2 * mib, 1500 * mib, 1500 * mib} {
		written(a, size)
	}
	// A size that had to be doubled to fit is used once more. The last two needed more than the cap.
	if diff := gocmp.Diff([]int64{1, 2, 8, 8, 2048, 2048}, regionSizes(a)); diff != "" {
		t.Errorf("regions in MiB (-want +got):\n%s", diff)
	}
}

func TestArenaSplitsAndJoinsChunks(t *testing.T) {
	a := newArena(highestThreshold)
	if whole := written(a, mib/2+1); whole.size != mib {
		t.Errorf("a request of over half a chunk got %d bytes, want the whole chunk", whole.size)
	} else {
		a.free(whole)
	}
	first, second := written(a, mib/4), written(a, mib/4)
	a.free(first)
	a.free(second)
	if again := written(a, mib); again.start != 0 || len(a.regions) != 1 {
		t.Errorf("after its pieces were freed, the region did not hold its own size: %v", regionSizes(a))
	}
}

func TestArenaHoldsOnlyWhatWasTouched(t *testing.T) {
	a := newArena(highestThreshold)
	written(a, 1)
	large := written(a, 40*mib)
	if got, want := a.footprint().total(), int64(alignment+40*mib+65*mib/32); got != want {
		t.Errorf("resident: %d, want %d", got, want)
	}
	before := a.clone()
	a.free(large)
	a.shrink()
	if got, want := a.footprint().total(), int64(alignment+mib/32); got != want {
		t.Errorf("resident after shrinking: %d, want %d", got, want)
	}
	if kept := before.(*arena); len(kept.regions) != 2 || len(slices.Concat(kept.chunks.byStart.pages...)) != 1 {
		t.Errorf("shrinking changed a clone: %v", regionSizes(kept))
	}
}

func TestArenaPrefersTheNewerOfTwoMappedRegions(t *testing.T) {
	a := newArena(highestThreshold)
	first := written(a, 36*mib) // which takes all of a region of 64 MiB, so that the next needs another
	second := written(a, mib)
	a.free(first)
	a.free(second)
	if again := written(a, 48*mib); again.start != second.start {
		t.Errorf("the request went to %d, want the newer region at %d", again.start, second.start)
	}
}

func TestArenaSkipsWhatIsNotWritten(t *testing.T) {
	a := newArena(highestThreshold)
	block := a.allocate(mib/4, 0)
	written(a, mib/8)
	table := a.footprint().total() - mib/8
	a.free(block)
	a.allocate(mib/4, mib/16)
	if got := a.footprint().total() - table; got != mib/8+mib/16 || table != mib/bytesPerTableByte {
		t.Errorf("resident: %d and a table of %d", got, table)
	}
}
