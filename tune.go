package memstat

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// Tune tries the runtimes that read the model, and their settings, and lists those that are worth taking.
// A target or a setting in the options is pinned. The list is empty if no runtime would load the model.
func (m *Model) Tune(ctx context.Context, o Options) (*stats.Tuning, error) {
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	if q.model.Graph == nil {
		return nil, errors.New("a lifetime list has no runtime to tune; memstat plan finds its smallest arena")
	}
	setups, err := q.setups()
	if err != nil {
		return nil, err
	}
	tuning := &stats.Tuning{Header: report.HeaderOf(q.model), Options: []stats.Option{}}
	var failures []error
	var rejections []string
	var results []func() tuned
	for _, setup := range setups {
		results = append(results, start(q, func() tuned { return q.tuneOne(ctx, setup) }))
	}
	for i, setup := range setups {
		own, err := results[i]().Tuning, results[i]().err
		switch {
		case err != nil:
			failures = append(failures, err)
			tuning.Notes = append(tuning.Notes, fmt.Sprintf("There is no figure for %s: %v.", setup.Runtime.Name, err))
			continue
		case own.Rejection != "":
			rejections = append(rejections, own.Rejection)
		default:
			for _, warning := range own.Warnings {
				tuning.Warn(warning)
			}
		}
		tuning.Dims = own.Dims
		tuning.Options = append(tuning.Options, own.Options...)
		tuning.Advice = append(tuning.Advice, own.Advice...)
	}
	if len(failures) == len(setups) {
		return nil, Explain(ctx, failures[0])
	}

	// That one runtime would not load the model casts no doubt on another.
	for _, why := range rejections {
		if len(tuning.Options) == 0 {
			tuning.Reject(why)
		} else {
			tuning.Notes = append(tuning.Notes, why)
		}
	}
	slices.SortStableFunc(tuning.Options, func(a, b stats.Option) int { return tune.Compare(a.RAM, b.RAM) })
	q.gateTuning(ctx, tuning)
	return tuning, context.Cause(ctx)
}

// tuned is the outcome of tuning one runtime.
type tuned struct {
	*stats.Tuning
	err error
}

func (q *question) tuneOne(ctx context.Context, setup report.Setup) tuned {
	s, err := report.New(ctx, q.model, setup, q.spec)
	if err != nil {
		return tuned{err: err}
	}
	tuning, err := tuneOrShrink(ctx, s)
	return tuned{tuning, err}
}

// Tune is [Model.Tune] for the target that the model is compiled for, in a fresh process at the present sizes.
func (c *Compiled) Tune(ctx context.Context) (*stats.Tuning, error) {
	tuning, err := tuneOrShrink(ctx, c.now)
	if err != nil {
		return nil, err
	}
	tuning.TargetNamed = nil // each option names its own
	q := *c.asked
	q.spec = c.now.Spec
	q.gateTuning(ctx, tuning)
	return tuning, nil
}

// gateTuning holds the options to the RAM. If none fits, it finds the largest batch that does under the best one.
func (q *question) gateTuning(ctx context.Context, tuning *stats.Tuning) {
	decision := q.limits().Check(tuning)
	if decision == nil || decision.Answer != stats.No || len(tuning.Options) == 0 {
		return
	}
	batch := q.spec.Batch(q.model)
	if tuning.Dims[batch] < 2 {
		return
	}
	best := *q
	best.Target, best.Settings = tuning.Options[0].Target, tuning.Options[0].Settings
	if fit, _, err := best.fit(ctx, Solve{Dim: batch}); err == nil && fit.Gate.Answer == stats.Yes {
		tuning.LargestBatch = fit
	}
}
