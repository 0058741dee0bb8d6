package stats_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

func TestFiguresTakeThePermittedOverlaps(t *testing.T) {
	// The runtime's plan leaves a lead of 32 where 16 would do.
	options := memplan.Options{Allocator: memplan.Counting, Pack: pack.TFLiteMicro, Statistics: true}
	control := memplan.NewControl("main", options)
	regions := []memplan.Region{{End: 1, Size: 64, Fixed: true, Offset: 32}, {End: 2, Size: 64, Fixed: true}}
	if err := control.Insert(regions); err != nil {
		t.Fatal(err)
	}
	if _, err := control.Solve(); err != nil {
		t.Fatal(err)
	}
	if err := control.Allocate(); err != nil {
		t.Fatal(err)
	}
	r, err := stats.Build(stats.Input{
		Memory:   stats.Memory{Streams: []stats.StreamMemory{{Controls: []*memplan.Control{control}}}},
		Needs:    []stats.Need{{Region: pack.Region{End: 1, Size: 64}}, {Region: pack.Region{End: 2, Size: 64}, ID: 1}},
		Overlaps: pack.Overlaps{{Input: 0, Output: 1, Lead: 16}},
	})
	if err != nil {
		t.Fatal(err)
	}
	want := stats.Activations{LowerBoundBytes: 80, BestBytes: 80, RuntimeBytes: 96, Alignment: 1}
	want.Optimal, want.Overlapped = true, true
	if diff := cmp.Diff(want, *r.Activations); diff != "" {
		t.Errorf("activations (-want +got):\n%s", diff)
	}
	if output := r.Peak.Live[1]; r.Peak.Bytes != 80 || output.Bytes != 16 {
		t.Errorf("the peak is %+v; want 80 bytes, of which the output adds 16", r.Peak)
	}
}
