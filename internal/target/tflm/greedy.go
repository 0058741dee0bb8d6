package tflm

import (
	"slices"
	"sync"

	"github.com/memstat/memstat/memplan/pack"
)

// A greedyPlanner is the runtime's planner, with a memory of its last answers. The report, the advice, the search and
// the verifier each ask it about each library, and most libraries add no scratch to most models.
type greedyPlanner struct {
	mu     sync.Mutex
	recent []greedyAnswer // the latest last
}

type greedyAnswer struct {
	requests []pack.Region
	plan     pack.Plan
}

// mostAnswers is enough for each library, with no offline plan and with a few.
const mostAnswers = 16

// place is [pack.TFLiteMicro].
func (g *greedyPlanner) place(requests []pack.Region) (pack.Plan, error) {
	plan, known := g.recall(requests)
	if !known {
		var err error
		if plan, err = pack.TFLiteMicro(requests); err != nil {
			return pack.Plan{}, err
		}
		g.remember(greedyAnswer{slices.Clone(requests), plan})
	}
	plan.Offsets = slices.Clone(plan.Offsets)
	return plan, nil
}

func (g *greedyPlanner) recall(requests []pack.Region) (pack.Plan, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, answer := range g.recent {
		if slices.Equal(answer.requests, requests) {
			return answer.plan, true
		}
	}
	return pack.Plan{}, false
}

func (g *greedyPlanner) remember(answer greedyAnswer) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.recent) == mostAnswers {
		g.recent = slices.Delete(g.recent, 0, 1)
	}
	g.recent = append(g.recent, answer)
}
