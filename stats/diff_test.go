package stats

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCompareNamesTheCauseFirst(t *testing.T) {
	chain := []row{{name: "early", end: 2, size: 64}, {name: "b", start: 1, end: 3, size: 32},
		{name: "c", start: 2, end: 4, size: 320}, {name: "d", start: 3, end: 5, size: 320}, {name: "e", start: 4, end: 6, size: 32}}
	for name, tt := range map[string]struct {
		edit   func([]row)
		growth int64
		want   []string
	}{
		"nothing":  {func([]row) {}, 0, nil},
		"renaming": {func(r []row) { r[2].name = "c2" }, 0, nil},
		"a second output": {func(r []row) { r[0].kind, r[0].end = KindOutput, 6 }, 64,
			[]string{"early 64 64: now an output, so it is kept after /net/block0/op1"}},
		"a skip connection": {func(r []row) { r[0].end = 5 }, 64,
			[]string{"early 64 64: lives longer: until /net/block2/op4, was /net/block0/op1"}},
		"a wider layer moves the peak": {func(r []row) { r[1].size = 640 }, 320, []string{
			"b 32 640: 640, was 32",
			"d 320 320: unchanged, but no longer at the peak"}},
		"a replaced tensor": {func(r []row) { r[3].name, r[3].size = "z", 640 }, 320, []string{"z 0 640: new activation", "d 320 0: removed"}},
	} {
		t.Run(name, func(t *testing.T) {
			edited := slices.Clone(chain)
			tt.edit(edited)
			d := Compare(must(Build(input(chain...))), must(Build(input(edited...))))
			var got []string
			for _, c := range d.Tensors {
				got = append(got, fmt.Sprintf("%s %d %d: %s", c.Name, c.OldBytes, c.NewBytes, c.Reason))
			}
			if diff := cmp.Diff(tt.want, got); diff != "" || d.Total.Growth() != tt.growth {
				t.Errorf("growth %d, want %d; tensors (-want +got):\n%s", d.Total.Growth(), tt.growth, diff)
			}
			within := func(bytes int64) bool { return Limits{Growth: &Growth{Bytes: bytes}}.Check(d).Answer == Yes }
			if !within(max(tt.growth, 0)) || tt.growth > 0 && within(tt.growth-1) {
				t.Errorf("the limit on growth is off: %+v", d.Budget)
			}
		})
	}
}

func TestMergedWeightsRankBelowTheCause(t *testing.T) {
	before, after := input(row{name: "x", end: 1, size: 32}), input(row{name: "x", end: 1, size: 64})
	weight := func(name string, size int64) Tensor { return Tensor{Name: name, Bytes: size, Kind: KindConstant} }
	before.Tensors = append(before.Tensors, weight("q", 500), weight("k", 500))
	after.Tensors = append(after.Tensors, weight("qk", 1000), Tensor{Name: "fused away", Bytes: 9000, Kind: KindActivation, Producer: -1, LastReader: -1})
	var got []string
	for _, c := range Compare(must(Build(before)), must(Build(after))).Tensors {
		got = append(got, c.Name)
	}
	if diff := cmp.Diff([]string{"x", "qk", "q", "k"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestCompareModelWithItsDump(t *testing.T) {
	in := input(greedyTrap...)
	in.Weights.InPlaceBytes = 1000 // which no dump shows
	r := must(Build(in))
	d := Compare(FromRecords(r.Header, r.Streams, r.WeightsCache), r)
	if want := (Change{"total", 192, 192, Exact}); d.Total != want || len(d.Notes) != 1 {
		t.Errorf("total %+v, want %+v; notes %q", d.Total, want, d.Notes)
	}
}

func TestLessLibraryCodeOffsetsNoGrowth(t *testing.T) {
	side := func(target string, code, rest, load int64) *Report {
		parts := []Figure{{Name: LibraryCode, Bytes: code}, {Name: "rest", Bytes: rest}}
		return &Report{Header: Header{Target: target}, RAM: &RAM{Bytes: code + rest, LoadBytes: load, Parts: parts}}
	}
	for name, tt := range map[string]struct {
		old, now *Report
		excess   int64
	}{
		"the rest grew":             {side("a", 300, 100, 0), side("a", 200, 130, 0), 30},
		"the rest did not":          {side("a", 300, 100, 0), side("a", 200, 100, 0), 0},
		"more code is growth":       {side("a", 200, 100, 0), side("a", 300, 100, 0), 100},
		"loading is now the peak":   {side("a", 300, 1000, 1200), side("a", 100, 1100, 1200), 0},
		"another runtime's library": {side("a", 300, 100, 0), side("b", 200, 130, 0), 0},
	} {
		d := Compare(tt.old, tt.now)
		gate := Limits{RAMGrowth: &Growth{}, Asked: []string{"target"}}.Check(d)
		if d.RAMBudget.ExcessBytes != tt.excess || (gate.Answer == Yes) != (tt.excess == 0) {
			t.Errorf("%s: got %+v and %+v, want an excess of %d", name, gate, d.RAMBudget, tt.excess)
		}
	}
}
