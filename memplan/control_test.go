package memplan

import (
	"errors"
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan/pack"
)

// failer is what testing.TB and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(string, ...any)
}

// A fixture is a solved and allocated control.
type fixture struct {
	*Control
	t      failer
	blocks []Block
}

func must(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

func newFixture(t failer, options Options, regions []Region, syncPoints ...int) *fixture {
	t.Helper()
	c := NewControl("main", options)
	must(t, c.Insert(regions, syncPoints...))
	blocks, err := c.Solve()
	must(t, err)
	must(t, c.Allocate())
	return &fixture{c, t, blocks}
}

func (f *fixture) resize(id int, n int64) bool {
	f.t.Helper()
	changed, err := f.blocks[id].Resize(n)
	must(f.t, err)
	return changed
}

// request resizes the first regions, as at the start of a request.
func (f *fixture) request(sizes ...int64) {
	f.t.Helper()
	for id, n := range sizes {
		f.resize(id, n)
	}
	must(f.t, f.Commit(0))
}

const static, dynamic, inputOutput = 0, 1, 2

func (f *fixture) inspect(manager int) ManagerSnapshot {
	f.t.Helper()
	s, err := Inspect(f.Control)
	must(f.t, err)
	return s.Managers[manager]
}

// expect checks a manager's regions, blocks, total, optimal total and largest region.
func (f *fixture) expect(manager int, want ...int64) {
	f.t.Helper()
	s := f.inspect(manager)
	equal(f.t, want, []int64{int64(s.TotalRegions), int64(s.UniqueBlocks), s.TotalSize, s.OptimalSize, s.MaxRegionSize})
}

func equal[T any](t failer, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got):\n%s", diff)
	}
}

func column[T any](s ManagerSnapshot, field func(Placement) T) (values []T) {
	for _, p := range s.Regions {
		values = append(values, field(p))
	}
	return values
}

func unsized(lifetimes ...[2]int) (regions []Region) {
	for _, l := range lifetimes {
		regions = append(regions, Region{Start: l[0], End: l[1], Size: Unknown})
	}
	return regions
}

// withEachAllocator shows that counted memory gives the figures of real memory.
func withEachAllocator(t *testing.T, test func(*testing.T, Options)) {
	for name, allocator := range map[string]Allocator{"heap": Heap, "counting": Counting} {
		t.Run(name, func(t *testing.T) { test(t, Options{Allocator: allocator, Statistics: true}) })
	}
}

// This test and the next two are worked examples A to C of OpenVINO's rules.
func TestStaticAndIO(t *testing.T) {
	withEachAllocator(t, func(t *testing.T, options Options) {
		f := newFixture(t, options, []Region{
			{Start: 0, End: 2, Size: 100, Kind: Input},
			{Start: 1, End: 3, Size: 100},
			{Start: 2, End: 4, Size: 33},
			{Start: 3, End: 5, Size: 64},
			{Start: 2, End: 5, Size: 1},
			{Start: 4, End: 6, Size: 40, Kind: Output},
		})
		equal(t, []int64{0, 128, 0, 192}, column(f.inspect(static), func(p Placement) int64 { return p.At }))
		f.expect(static, 4, 1, 224, 134, 100)
		f.expect(dynamic, 0, 0, 0, 0, 0)
		f.expect(inputOutput, 2, 2, 0, 0, 0)

		equal(t, true, f.resize(0, 100) && f.resize(5, 40))
		f.expect(inputOutput, 2, 2, 140, 140, 100)

		equal(t, false, f.resize(1, 5000) || f.resize(0, 10))
		f.Release()
		equal(t, nil, f.blocks[1].Bytes())
		f.expect(static, 4, 1, 224, 134, 100)
		f.expect(inputOutput, 2, 2, 140, 140, 100)

		must(t, f.blocks[0].Attach(make([]byte, 24)))
		f.expect(inputOutput, 2, 2, 64, 64, 40)
		if f.blocks[1].Attach(nil) == nil {
			t.Error("a window on the arena took a buffer")
		}
	})
}

func TestSets(t *testing.T) {
	withEachAllocator(t, func(t *testing.T, options Options) {
		f := newFixture(t, options, unsized([2]int{0, 2}, [2]int{1, 3}, [2]int{2, 4}, [2]int{3, 5}))
		f.expect(dynamic, 4, 2, 0, 0, 0)
		f.request(1000, 10, 10, 1000)
		f.expect(dynamic, 4, 2, 2000, 1010, 1000)
		f.request(200, 600, 20, 200)
		f.expect(dynamic, 4, 2, 2000, 1600, 1000)
		f.Release()
		f.expect(dynamic, 4, 2, 0, 0, 0)
		f.request(400, 50)
		f.expect(dynamic, 4, 2, 450, 450, 400)
		must(t, f.blocks[2].Attach(make([]byte, 16)))
		f.expect(dynamic, 4, 2, 66, 450, 400)
		f.request(100)
		f.expect(dynamic, 4, 2, 150, 450, 400)
		f.expect(static, 0, 1, 0, 0, 0)
		f.expect(inputOutput, 0, 0, 0, 0, 0)
	})
}

func TestSyncPoints(t *testing.T) {
	regions := unsized([2]int{0, 2}, [2]int{1, 4}, [2]int{3, 5}, [2]int{4, 6}, [2]int{5, 7}, [2]int{6, 8})
	withEachAllocator(t, func(t *testing.T, options Options) {
		f := newFixture(t, options, regions, 5, 2)
		f.request(600, 700, 300, 500, 100, 200)
		s := f.inspect(dynamic)
		equal(t, []int{2, 6, 5, 6, Forever, 8}, column(s, func(p Placement) int { return p.HeldUntil }))
		equal(t, []int{0, 1, 0, 2, 0, 1}, column(s, func(p Placement) int { return p.Block }))
		equal(t, []int64{600, 700, 500}, s.Blocks)
		f.expect(dynamic, 6, 3, 1800, 1500, 700)

		f = newFixture(t, options, regions)
		f.request(600, 700, 300, 500, 100, 200)
		f.expect(dynamic, 6, 2, 1300, 1300, 700)
	})
}

func TestRepack(t *testing.T) {
	withEachAllocator(t, func(t *testing.T, options Options) {
		packs := 0
		options.Unit = 1
		options.Repack = func(r []pack.Region) (pack.Plan, error) { packs++; return pack.LargestFirst(r) }
		f := newFixture(t, options, unsized([2]int{0, 2}, [2]int{1, 3}, [2]int{2, 4}, [2]int{3, 5}))
		f.request(1000, 10, 10, 1000) // the sets hold 2000 for this
		f.expect(dynamic, 4, 1, 1020, 1010, 1000)
		f.request(900, 5, 5, 900)
		f.expect(dynamic, 4, 1, 1020, 905, 900)
		equal(t, 1, packs)
		f.request(200, 600, 20, 200) // no need to hold 1000 and 600 together
		f.expect(dynamic, 4, 1, 1020, 800, 600)

		for range 5 { // shapes that take turns settle, since both fit at once
			f.request(300, 10, 10, 10)
			f.request(10, 10, 300, 10)
		}
		equal(t, 4, packs)
		f.Release()
		f.expect(dynamic, 4, 1, 0, 0, 0)
	})
}

func TestUnitAlignmentAndFixedOffsets(t *testing.T) {
	f := newFixture(t, Options{Unit: 16, Statistics: true}, []Region{
		{End: Forever, Size: 17, Fixed: true, Offset: 4},
		{Start: 1, End: 2, Size: 40},
		{Start: 1, End: 2, Size: 1, Align: 40},
	})
	equal(t, []int64{4, 48, 160}, column(f.inspect(static), func(p Placement) int64 { return p.At }))
	f.expect(static, 3, 1, 176, 58, 40)
}

func TestLargeSizesAreCounted(t *testing.T) {
	options := Options{Allocator: Counting, Statistics: true}
	f := newFixture(t, options, []Region{{End: 1, Kind: Input}, {End: 1, Kind: Constant}, {End: 1, Size: 70 << 40}})
	f.request(3<<30, 4<<30)
	f.expect(inputOutput, 2, 2, 7<<30, 7<<30, 4<<30)
	f.expect(static, 1, 1, 70<<40, 70<<40, 70<<40)
	f.request(math.MaxInt64)
	if _, err := Inspect(f.Control); !errors.Is(err, errTooLarge) {
		t.Errorf("got %v for a sum that wraps", err)
	}
}

func TestBadRegions(t *testing.T) {
	for want, r := range map[string]Region{
		"region 2: lifetime [-1, 1)":        {Start: -1, End: 1},
		`region "x": lifetime [1, 1)`:       {Name: "x", Start: 1, End: 1},
		"region 2: size -2":                 {End: 1, Size: -2},
		"region 2: there is no kind":        {End: 1, Kind: 9},
		"region 2: alignment -1":            {End: 1, Align: -1},
		"only a variable region":            {End: 1, Size: Unknown, Fixed: true},
		"region 2: offset -1":               {End: 1, Fixed: true, Offset: -1},
		"region 1 and region 2 are fixed":   {End: 1, Size: 1, Fixed: true},
		"region 2: 9223372036854775807":     {End: 1, Size: math.MaxInt64},
		"region 2: the sizes up to here ad": {End: 1, Size: math.MaxInt64 - 63},
		"the limit for one block":           {End: 1, Size: 1 << 60},
	} {
		c := NewControl("main", Options{})
		err := c.Insert([]Region{{End: 1, Kind: Input}, {End: 1, Size: 64, Fixed: true}, r})
		if err == nil {
			_, err = c.Solve()
		}
		if err == nil {
			err = c.Allocate()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestLifeCycle(t *testing.T) {
	f := &fixture{Control: NewControl("main", Options{Statistics: true}), t: t}
	must(t, f.Insert([]Region{{End: 1, Size: 5}, {End: 1, Size: Unknown}}))
	must(t, f.Insert([]Region{{End: 1, Size: 5, Kind: Output}}))
	f.Release()
	f.expect(static, 1, 1, 0, 5, 5)
	f.expect(dynamic, 1, 0, 0, 0, 0)
	f.expect(inputOutput, 1, 1, 0, 0, 0)
	if !errors.Is(f.Allocate(), errNotSolved) || !errors.Is(f.Commit(0), errNotSolved) {
		t.Error("a control worked before Solve")
	}
	first, err := f.Solve()
	must(t, err)
	if again, _ := f.Solve(); len(again) != 3 || again[1] != first[1] {
		t.Error("a second Solve changed the blocks")
	}
	if f.Insert([]Region{{End: 1}}) == nil {
		t.Error("Insert worked after Solve")
	}
}

func TestHeapBlock(t *testing.T) {
	b := Heap(AnyNode)
	for n := int64(1); n < 1e6; n = 3*n + 1 {
		_, err := b.Resize(n)
		must(t, err)
		if data := b.Bytes(); int64(cap(data)) != n || uintptr(unsafe.Pointer(&data[0]))%Alignment != 0 {
			t.Errorf("%d bytes at %p, want %d aligned", cap(data), data, n)
		}
	}
	if _, err := b.Resize(-1); err == nil {
		t.Error("a negative size was accepted")
	}
}

func TestStatisticsOffCostNothing(t *testing.T) {
	own := Heap(AnyNode)
	f := newFixture(t, Options{Allocator: func(int) Block { return own }}, unsized([2]int{0, 1}))
	if f.blocks[0] != own {
		t.Errorf("the region got a %T, not the block itself", f.blocks[0])
	}
	if _, err := Inspect(f.Control); err == nil {
		t.Error("Inspect made figures up")
	}
	for _, repack := range []pack.Rule{nil, pack.Best} {
		f := newFixture(t, Options{Repack: repack}, unsized([2]int{0, 1}))
		f.request(4096)
		equal(t, 0, testing.AllocsPerRun(100, func() { f.request(1000); f.request(4096) }))
	}
}

func BenchmarkResize(b *testing.B) {
	for name, options := range map[string]Options{"plain": {}, "statistics": {Statistics: true}} {
		b.Run(name, func(b *testing.B) {
			f := newFixture(b, options, unsized([2]int{0, 1}))
			f.request(4096)
			b.ReportAllocs()
			for b.Loop() {
				f.blocks[0].Resize(1000)
			}
		})
	}
}

// BenchmarkMillionRegions inserts, solves, resizes and inspects.
func BenchmarkMillionRegions(b *testing.B) {
	for name, size := range map[string]int64{"static": 100, "sets": Unknown} {
		b.Run(name, func(b *testing.B) {
			regions, sizes := make([]Region, 1e6), make([]int64, 1e6)
			for i := range regions {
				regions[i], sizes[i] = Region{Start: i, End: i + 2 + i%7, Size: size}, int64(i%1000)
			}
			b.ReportAllocs()
			for b.Loop() {
				f := newFixture(b, Options{Allocator: Counting, Statistics: true}, regions)
				f.request(sizes...)
				f.inspect(static)
			}
		})
	}
}
