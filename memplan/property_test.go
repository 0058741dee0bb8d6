package memplan

import (
	"bytes"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/memstat/memstat/memplan/pack"
)

const steps = 12

var anyRegion = rapid.Custom(func(t *rapid.T) Region {
	start := rapid.IntRange(0, steps-1).Draw(t, "start")
	r := Region{
		Start: start,
		End:   rapid.IntRange(start+1, steps+1).Draw(t, "end"),
		Size:  rapid.OneOf(rapid.Just[int64](Unknown), rapid.Int64Range(0, 300)).Draw(t, "size"),
		Kind:  rapid.SampledFrom([]Kind{Variable, Variable, Variable, Variable, Input, Output}).Draw(t, "kind"),
		Align: rapid.SampledFrom([]int64{0, 0, 3, 64}).Draw(t, "align"),
	}
	if r.End > steps {
		r.End = Forever
	}
	return r
})

// TestLiveRegionsKeepTheirBytes acts as a runtime: it resizes section by section,
// fills each region at its first step, and reads all live ones back at every step.
func TestLiveRegionsKeepTheirBytes(t *testing.T) {
	rules := []pack.Rule{nil, pack.LargestFirst, pack.TFLiteMicro, pack.Best}
	rapid.Check(t, func(t *rapid.T) {
		regions := rapid.SliceOfN(anyRegion, 0, 20).Draw(t, "regions")
		syncPoints := rapid.SliceOfN(rapid.IntRange(0, steps-1), 0, 4).Draw(t, "sync points")
		f := newFixture(t, Options{
			Pack:       rapid.SampledFrom(rules).Draw(t, "pack"),
			Repack:     rapid.SampledFrom(append(rules, nil, nil)).Draw(t, "repack"),
			Unit:       rapid.SampledFrom([]int64{0, 1, 16}).Draw(t, "unit"),
			Statistics: true,
		}, regions, syncPoints...)

		var held int64
		for range 3 {
			if rapid.Bool().Draw(t, "release") {
				f.Release()
				held = 0
				must(t, f.Allocate())
			}
			runRequest(t, f, regions, syncPoints)
			now := f.inspect(dynamic).TotalSize
			if now < held {
				t.Fatalf("held memory fell from %d to %d", held, now)
			}
			held = now
			for manager := range 3 {
				verify(t, f.inspect(manager))
			}
		}
	})
}

func runRequest(t *rapid.T, f *fixture, regions []Region, syncPoints []int) {
	sizes := make([]int64, len(regions))
	section := func(step int) (n int) {
		for _, p := range syncPoints {
			n += min(max(step-p+1, 0), 2) // one cut before the sync point, and one after
		}
		return n
	}
	for step := range steps {
		if step == 0 || section(step) != section(step-1) {
			for id, r := range regions {
				if section(r.Start) == section(step) {
					if sizes[id] = r.Size; r.Size == Unknown {
						sizes[id] = rapid.Int64Range(0, 300).Draw(t, "resize")
					}
					f.resize(id, sizes[id])
				}
			}
			must(t, f.Commit(step))
		}
		pattern := func(id int) []byte { return bytes.Repeat([]byte{byte(id + 1)}, int(sizes[id])) }
		for id, r := range regions {
			if r.Start == step {
				copy(f.blocks[id].Bytes(), pattern(id))
			}
		}
		for id, r := range regions {
			if r.Start <= step && step < r.End && !bytes.HasPrefix(f.blocks[id].Bytes(), pattern(id)) {
				t.Fatalf("region %d has lost its bytes at step %d", id, step)
			}
		}
	}
}

// verify passes each block of a snapshot through the verifier.
func verify(t *rapid.T, s ManagerSnapshot) {
	if s.OptimalSize > s.TotalSize {
		t.Fatalf("%s: the optimum %d is above the total %d", s.Name, s.OptimalSize, s.TotalSize)
	}
	for block, capacity := range s.Blocks {
		var regions []pack.Region
		var offsets []int64
		for _, p := range s.Regions {
			if p.Block == block {
				regions = append(regions, pack.Region{Start: p.Start, End: p.HeldUntil, Size: p.Bytes, Align: p.Align})
				offsets = append(offsets, p.At)
			}
		}
		must(t, pack.Verify(regions, offsets, capacity))
	}
}

// TestSetsFollowThePlainRule compares the sweep with the rule as OpenVINO states it.
func TestSetsFollowThePlainRule(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		regions := rapid.SliceOfN(anyRegion, 1, 30).Draw(t, "regions")
		for i, r := range regions {
			regions[i] = Region{Start: r.Start, End: min(r.End, steps), Size: Unknown}
		}
		placed := newFixture(t, Options{Statistics: true}, regions).inspect(dynamic).Regions
		slices.SortStableFunc(placed, func(a, b Placement) int { return (a.Start-b.Start)*2*steps + a.End - b.End })
		var ends []int
		for _, p := range placed {
			set := slices.IndexFunc(ends, func(end int) bool { return end <= p.Start })
			if set < 0 {
				set, ends = len(ends), append(ends, 0)
			}
			ends[set] = p.End
			equal(t, set, p.Block)
		}
	})
}
