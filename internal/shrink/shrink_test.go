package shrink

import (
	"slices"
	"testing"

	"github.com/memstat/memstat/stats"
)

func TestChoose(t *testing.T) {
	costing := func(limit int64, work float64) *Copy {
		return &Copy{RAM: stats.RAM{LimitBytes: limit}, ExtraWork: work}
	}
	copies := []*Copy{costing(100, 0), costing(80, 1), costing(60, 5), costing(60, 4), costing(20, 30)}
	for name, tt := range map[string]struct {
		options Options
		want    int
	}{
		"the smallest within the cap":  {Options{MaxExtraWork: 10}, 2},
		"a higher cap":                 {Options{MaxExtraWork: 30}, 4},
		"the cheapest that fits":       {Options{MaxExtraWork: 30, RAM: new(int64(70))}, 3},
		"the smallest if nothing fits": {Options{MaxExtraWork: 10, RAM: new(int64(10))}, 2},
		"none that saves nothing":      {Options{}, -1},
	} {
		job := Job{Options: tt.options, Before: stats.RAM{LimitBytes: 100}}
		if got := slices.Index(copies, job.Choose(copies)); got != tt.want {
			t.Errorf("%s: chose copy %d, want %d", name, got, tt.want)
		}
	}
}
