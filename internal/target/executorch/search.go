package executorch

import (
	"context"
	"time"

	"github.com/memstat/memstat/memplan/pack"
)

// A search improves the quick plans of several memories. Its options' capacity is for their sum.
type search struct {
	layouts []*layout
	options pack.Options
}

// total returns the sum of the plans, with no offsets.
func (s *search) total() pack.Plan {
	total := pack.Plan{Status: pack.Optimal}
	for _, l := range s.layouts {
		for _, plan := range l.plans {
			total.Size += plan.Size
			total.Bound += plan.Bound
			if plan.Status != pack.Optimal {
				total.Status = pack.Unproved
			}
		}
	}
	return total
}

// least returns the sum that no plans can go below.
func (s *search) least() (sum int64) {
	for _, l := range s.layouts {
		for _, plan := range l.plans {
			if plan.Status == pack.Optimal {
				sum += plan.Size
			} else {
				sum += plan.Bound
			}
		}
	}
	return sum
}

// run searches in each memory whose plan is not proved optimal, and shares the time among them.
func (s *search) run(ctx context.Context) error {
	type memory struct {
		*layout
		arena int
	}
	var open []memory
	for _, l := range s.layouts {
		for i, plan := range l.plans {
			if plan.Status != pack.Optimal {
				open = append(open, memory{l, i})
			}
		}
	}
	for i, m := range open {
		if c := s.options.Capacity; c != nil && (s.total().Size <= *c || s.least() > *c) {
			break
		}
		if err := s.improve(ctx, m.layout, m.arena, len(open)-i); err != nil {
			return err
		}
	}
	return nil
}

// improve searches in one memory, for its share of the time that is left.
func (s *search) improve(ctx context.Context, l *layout, arena, shares int) error {
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/time.Duration(shares))
		defer cancel()
	}
	total, plan := s.total(), l.plans[arena]
	others := total.Size - plan.Size
	o := pack.Options{Threads: s.options.Threads}
	if c := s.options.Capacity; c != nil && *c-others >= plan.Bound {
		o.Capacity = new(*c - others - l.padding)
	}
	if s.options.Progress != nil {
		o.Progress = func(size, _ int64) { s.options.Progress(others+min(size+l.padding, plan.Size), total.Bound) }
	}
	found, err := plan.pairs.Solve(ctx, plan.regions, o)
	if err == nil {
		l.offer(arena, found)
	}
	return err
}
