package memstat

import (
	"context"
	"errors"

	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/shrink/tflite"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// shrinkAdvice offers to shrink a scenario's model, where that would save more than a plan can.
func shrinkAdvice(ctx context.Context, s *report.Scenario) ([]stats.Advice, error) {
	if s.Model.Graph == nil {
		return nil, nil
	}
	found, err := load.Use(s.Model, func() ([]target.Advice, error) { return tflite.Advise(ctx, s.Program), nil })
	if errors.Is(err, source.ErrClosed) { // a closed model still has its figures
		return nil, nil
	}
	var advice []stats.Advice
	for _, a := range found {
		advice = append(advice, s.Spell(a))
	}
	return advice, err
}

// tuneOrShrink is [tune.All], with any advice to shrink the model first.
func tuneOrShrink(ctx context.Context, s *report.Scenario) (*stats.Tuning, error) {
	tuning, err := tune.All(ctx, s)
	if err != nil {
		return nil, err
	}
	advice, err := shrinkAdvice(ctx, s)
	tuning.Advice = append(advice, tuning.Advice...)
	return tuning, err
}
