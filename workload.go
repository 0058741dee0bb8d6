package memstat

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/memstat/memstat/internal/report"
)

// A Workload is what a real runtime must be given to do what a report on one model assumes.
type Workload = report.Workload

// Workloads returns the workload of each model in a process. Where sizes vary with no file of traffic, it draws so many requests.
func Workloads(ctx context.Context, models []*Model, o Options, requests int, seed uint64) (all []*Workload, err error) {
	if len(models) == 0 {
		return nil, errors.New("there is no model to measure")
	}
	questions, err := askAll(models, o)
	if err != nil {
		return nil, err
	}
	for _, q := range questions {
		s, err := q.scenario(ctx, q.spec)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", q.model.Path, Explain(ctx, err))
		}
		w, err := s.Workload(ctx, requests, rand.New(rand.NewPCG(seed, 0)))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", q.model.Path, err)
		}
		all = append(all, w)
	}
	return all, nil
}
