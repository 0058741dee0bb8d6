package stats

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
)

// A row is a tensor with a region of its own.
type row struct {
	name       string
	start, end int
	size       int64
	kind       Kind // an output is the request's own buffer; the default is an activation
	dynamic    bool
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// stream plans rows and sizes their blocks.
func stream(rows []row) StreamMemory {
	c := memplan.NewControl("main", memplan.Options{Allocator: memplan.Counting, Statistics: true})
	var regions []memplan.Region
	var sizes []int64
	for _, r := range rows {
		region := memplan.Region{Name: r.name, Start: r.start, End: r.end, Size: r.size}
		if r.dynamic {
			region.Size = memplan.Unknown
		}
		if r.kind != KindOutput {
			regions, sizes = append(regions, region), append(sizes, r.size)
		}
	}
	must(0, c.Insert(regions))
	for i, block := range must(c.Solve()) {
		must(block.Resize(sizes[i]))
	}
	return StreamMemory{Graph: "g", Controls: []*memplan.Control{c}, Scratchpads: memplan.NewScratchpads(1, memplan.Counting)}
}

func input(rows ...row) Input {
	in := Input{Memory: Memory{Streams: []StreamMemory{stream(rows)}}, Alignment: 32}
	id := 0
	for i, r := range rows {
		need := Need{Region: pack.Region{Start: r.start, End: r.end, Size: r.size}, ID: id, Tensors: []int{i}}
		if r.kind == KindOutput {
			need.ID = Unmanaged
		} else {
			id++
		}
		if r.kind == "" {
			r.kind = KindActivation
		}
		for len(in.Steps) < r.end {
			in.Steps = append(in.Steps, Step{Node: fmt.Sprintf("/net/block%d/op%d", len(in.Steps)/2, len(in.Steps)), Op: "Op"})
		}
		in.Steps[r.end-1].Inputs = append(in.Steps[r.end-1].Inputs, i)
		in.Needs = append(in.Needs, need)
		in.Tensors = append(in.Tensors, Tensor{Name: r.name, DType: "uint8", Shape: []int64{r.size}, Bytes: r.size, Exact: true,
			Kind: r.kind, Producer: r.start, LastReader: r.end - 1})
	}
	return in
}

// greedyTrap makes largest-first take 192 bytes where 160 will do.
var greedyTrap = []row{{name: "a", start: 6, end: 8, size: 96}, {name: "b", start: 2, end: 6, size: 64},
	{name: "c", start: 5, end: 9, size: 64}, {name: "d", start: 2, end: 4, size: 64}}

func TestActivations(t *testing.T) {
	for name, tt := range map[string]struct {
		rows   []row
		want   Activations
		advice string
	}{
		"the best plan beats the runtime's": {greedyTrap,
			Activations{LowerBoundBytes: 160, BestBytes: 160, RuntimeBytes: 192, Optimal: true, Alignment: 32}, "would save 32 B, 16.7%"},
		"dynamic blocks are rounded like the bound": {
			[]row{{"a", 0, 2, 1000, "", true}, {"b", 1, 3, 10, "", true}, {"c", 2, 4, 10, "", true}, {"d", 3, 5, 1000, "", true}},
			Activations{LowerBoundBytes: 1056, BestBytes: 1056, RuntimeBytes: 2048, Optimal: true, Alignment: 32}, "would save 992 B"},
		"the request's output counts in all three": {
			[]row{{name: "a", end: 2, size: 64}, {name: "out", start: 1, end: 3, size: 1, kind: KindOutput}},
			Activations{LowerBoundBytes: 96, BestBytes: 96, RuntimeBytes: 96, Optimal: true, Alignment: 32}, "One node needs the whole peak"},
		"nothing at all": {nil, Activations{Optimal: true, Alignment: 32}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			r := must(Build(input(tt.rows...)))
			if diff := cmp.Diff(tt.want, *r.Activations); diff != "" {
				t.Errorf("activations (-want +got):\n%s", diff)
			}
			if advice := fmt.Sprint(r.Advice); !strings.Contains(advice, tt.advice) {
				t.Errorf("advice %q lacks %q", advice, tt.advice)
			}
		})
	}
}

func TestTotalCountsNothingTwice(t *testing.T) {
	rows := append([]row{{name: "out", start: 8, end: 10, size: 10, kind: KindOutput}}, greedyTrap...)
	in := input(rows...)
	in.Needs[0].Held = 60
	in.Streams = append(in.Streams, stream(rows), stream(rows))
	for _, s := range in.Streams {
		must(s.Scratchpads[0].Resize(100))
	}
	for range 2 {
		cache := memplan.NewWeightsCache(memplan.AnyNode, memplan.Counting)
		defer must(cache.FindOrCreate("w", 5000, nil)).Release()
		in.Caches = append(in.Caches, cache)
	}
	in.Weights, in.StateBytes, in.ScratchAccuracy = Weights{StoredBytes: 9000, InPlaceBytes: 4000}, 7, Estimate
	want := []Figure{{PartWeights, 4000, Exact}, {PartCache, 10000, Exact}, {PartActivations, 3 * (192 + 64), Exact}, {PartScratch, 300, Estimate}, {PartState, 21, Exact}}
	for _, in.Quick = range []bool{false, true} {
		r := must(Build(in))
		if diff := cmp.Diff(want, r.Parts); diff != "" || r.TotalBytes != 15089 || r.TotalAccuracy != Estimate {
			t.Errorf("total %d, %v; parts (-want +got):\n%s", r.TotalBytes, r.TotalAccuracy, diff)
		}
	}
}

func TestPeak(t *testing.T) {
	in := input(row{name: "skip", end: 6, size: 320}, row{name: "x", start: 2, end: 4, size: 64}, row{name: "y", start: 3, end: 5, size: 96})
	in.Needs[2].Accuracy = UpperBound
	r := must(Build(in))
	want := &Peak{Step: 3, Node: "/net/block1/op3", Op: "Op", Bytes: 480, NodeBytes: 160,
		Live: []Live{
			{"skip", 320, 0, 0, "/net/block0/op0", "/net/block2/op5"},
			{"y", 96, 2, 2, "/net/block1/op3", "/net/block2/op4"},
			{"x", 64, 1, 1, "/net/block1/op2", "/net/block1/op3"}},
		Layers: []Layer{{"net/block0", 320, 1}, {"net/block1", 160, 2}}}
	if diff := cmp.Diff(want, r.Peak); diff != "" {
		t.Errorf("peak (-want +got):\n%s", diff)
	}
	if r.TotalAccuracy != UpperBound {
		t.Errorf("a total with a bound in it is %v", r.TotalAccuracy)
	}
	if got := r.ListTensors(true).Tensors; len(got) != 3 || got[1].Name != "y" {
		t.Errorf("tensors at the peak: %v", got)
	}
}

func TestLayerPath(t *testing.T) {
	for name, want := range map[string][]string{
		"/encoder/layer.0/MatMul": {"encoder", "layer.0", "MatMul"},
		"model.layers.12.mlp":     {"model", "layers.12", "mlp"},
		"a/b/Relu;a/c/BiasAdd":    {"a", "b", "Relu"},
		"":                        nil,
	} {
		if diff := cmp.Diff(want, LayerPath(name)); diff != "" {
			t.Errorf("%q: %s", name, diff)
		}
	}
}

func TestBuildRefuses(t *testing.T) {
	for want, spoil := range map[string]func(*Input){
		"resize it first":  func(in *Input) { in.Needs[0].Size = 1 << 20 },
		"has no size":      func(in *Input) { in.Needs[0].Size = memplan.Unknown },
		"controls hold 4":  func(in *Input) { in.Needs[0].ID = 4 },
		"is not listed":    func(in *Input) { in.Needs[0].Tensors = []int{9} },
		"8 EiB or more":    func(in *Input) { in.Weights.InPlaceBytes = math.MaxInt64 - 5 },
		"stream 0":         func(in *Input) { in.Streams[0].Controls[0] = memplan.NewControl("quiet", memplan.Options{}) },
		"an empty lifetim": func(in *Input) { in.Needs[0].End = 0 },
	} {
		in := input(greedyTrap...)
		spoil(&in)
		if _, err := Build(in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func randomRows(seed uint64, n int) []row {
	rng := rand.New(rand.NewPCG(seed, 0))
	rows := make([]row, n)
	for i := range rows {
		rows[i] = row{name: fmt.Sprint("t", i), start: i, end: i + 1 + rng.IntN(8), size: rng.Int64N(5000), dynamic: rng.IntN(2) == 0}
		if rng.IntN(50) == 0 {
			rows[i].kind = KindOutput
		}
	}
	return rows
}

func TestBothPlansAreValid(t *testing.T) {
	for seed := range uint64(30) {
		rows := randomRows(seed, 40)
		for _, r := range []*Report{must(Build(input(rows...))), must(Inspect("m", Memory{Streams: []StreamMemory{stream(rows)}}))} {
			var regions []pack.Region
			var runtime, best []int64
			for _, g := range r.Regions {
				regions = append(regions, pack.Region{Start: g.Start, End: g.End, Size: g.Bytes})
				runtime, best = append(runtime, g.Offset), append(best, g.BestOffset)
			}
			a := r.Activations
			err := errors.Join(pack.Verify(regions, runtime, a.RuntimeBytes), pack.Verify(regions, best, a.BestBytes), r.CheckValid())
			if err != nil || a.LowerBoundBytes > a.BestBytes || a.BestBytes > a.RuntimeBytes || r.Peak.Bytes != a.LowerBoundBytes {
				t.Fatalf("seed %d: %+v: %v", seed, a, err)
			}
		}
	}
}

func TestInspectAtAnyStage(t *testing.T) {
	c := memplan.NewControl("main", memplan.Options{Allocator: memplan.Counting, Statistics: true})
	total := func() int64 {
		return must(Inspect("m", Memory{Streams: []StreamMemory{{Controls: []*memplan.Control{c}}}})).TotalBytes
	}
	must(0, c.Insert([]memplan.Region{{End: 2, Size: 64}, {Start: 1, End: memplan.Forever, Size: memplan.Unknown}, {End: 1, Size: 8, Kind: memplan.Input}}))
	got := []int64{total()}
	blocks := must(c.Solve())
	got = append(got, total())
	must(blocks[1].Resize(100))
	got = append(got, total())
	c.Release()
	if diff := cmp.Diff([]int64{0, 64, 164, 64}, append(got, total())); diff != "" {
		t.Errorf("totals when inserted, solved, resized and released (-want +got):\n%s", diff)
	}
}

func TestRecordsThatOpenVINOWrapped(t *testing.T) {
	for _, tt := range []struct {
		total, largest uint64
		want           int64
		accuracy       Accuracy
	}{
		{140, 100, 140, Exact},
		{3 << 30, 3 << 30, 3 << 30, Exact},
		{18446744072635809792, 3 << 30, 3 << 30, Estimate},
		{18446744072635809792, 1 << 30, 3 << 30, Estimate},
		{0, 4 << 30, 4 << 30, Estimate},
		{1 << 63, 1, math.MaxInt64, Estimate},
	} {
		io := Manager{Name: memplan.IOManager, TotalBytes: tt.total, MaxRegionBytes: tt.largest}
		r := FromRecords(Header{}, []Stream{{Controls: []Control{{Managers: []Manager{io}}}}}, nil)
		if r.TotalBytes != tt.want || r.TotalAccuracy != tt.accuracy {
			t.Errorf("%+v: total %d, %v", tt, r.TotalBytes, r.TotalAccuracy)
		}
	}
}

func BenchmarkBuild(b *testing.B) {
	for _, n := range []int{700, 100_000} {
		in := input(randomRows(1, n)...)
		for _, in.Quick = range []bool{true, false} {
			b.Run(fmt.Sprintf("regions=%d/quick=%t", n, in.Quick), func(b *testing.B) {
				for b.Loop() {
					must(Build(in))
				}
			})
		}
	}
}
