package tflm

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/memplan/pack"
)

// Callers change both the requests and the plans that they have shown to the planner.
func TestARememberedPlanIsTheRuntimes(t *testing.T) {
	var g greedyPlanner
	requests := []pack.Region{{End: 2, Size: 64}, {Start: 1, End: 3}}
	for i := range int64(6 * mostAnswers) {
		requests[1].Size = microAlign * (i / 2 % (mostAnswers + 1))
		want, _ := pack.TFLiteMicro(requests)
		got, err := g.place(requests)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Fatalf("%v has the error %v (-want +got):\n%s", requests, err, diff)
		}
		got.Offsets[0]++
	}
}
