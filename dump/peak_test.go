package dump_test

import (
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/stats"
)

// expectInTable checks that a report's text has these words, however they are spaced.
func expectInTable(t *testing.T, r *stats.Report, wants ...string) {
	t.Helper()
	var out strings.Builder
	if err := dump.Table(&out, r); err != nil {
		t.Fatal(err)
	}
	for _, want := range wants {
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("level %d lacks %q:\n%s", r.Level, want, &out)
		}
	}
}

func TestPeakTellsASizeFromAShare(t *testing.T) {
	for _, level := range []int{debugcaps.LevelOff, debugcaps.LevelBlocks} {
		expectInTable(t, &stats.Report{
			Level: level, RAM: &stats.RAM{}, Activations: &stats.Activations{Overlapped: true}, Blocks: []stats.Block{{}},
			Tensors: []stats.Tensor{{Bytes: 1000}, {Bytes: 2 << 20}},
			Regions: []stats.Region{{End: 1, Bytes: 1 << 20}, {End: 1, Bytes: 2 << 20}},
			Peak: &stats.Peak{Bytes: 1536 << 10, Live: []stats.Live{
				{Name: "in", Bytes: 1 << 20}, {Name: "out", Bytes: 512 << 10, Region: 1, Tensor: 1},
			}},
		}, "Tensor Size Of the peak out 2.00 MiB 512.00 KiB in 1000 B 1.00 MiB")
	}
}

func TestBothOffsetsCountFromThePool(t *testing.T) {
	expectInTable(t, &stats.Report{
		Level: debugcaps.LevelRegions, Activations: &stats.Activations{},
		Pools:   []stats.Pool{{}, {Offset: 500, BestOffset: 400}},
		Blocks:  []stats.Block{{}, {Pool: 1, Offset: 500}},
		Regions: []stats.Region{{Name: "second", End: 1, Bytes: 8, Block: 1, Offset: 532, BestOffset: 416}},
	}, "Block Offset Best offset Region 0 1 8 1 32 16 second")
}
