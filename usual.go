package memstat

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/stats"
)

// usualScales are the requests that a first look shows: alone and in a batch, everyday and long.
var usualScales = []sizes.Scale{{}, {Long: true}, {Batch: 8}, {Batch: 8, Long: true}}

// Usual gives the RAM of one process's models at usual sizes, in place of those that the options leave out. It takes them
// from each model's own limits, from the configuration beside it, and from what each axis seems to count.
// They are guesses, so it checks no limits. If none works, its error is that of a report.
func Usual(ctx context.Context, models []*Model, o Options) (*stats.Usual, error) {
	g, err := startGuessing(ctx, models, o)
	if err != nil {
		return nil, err
	}
	searching, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()

	usual := &stats.Usual{}
	for _, scale := range usualScales {
		added, notes := g.guess(searching, scale)
		row := stats.UsualRow{Sizes: added.String(), Flags: flagsOf(added)}
		if row.Flags == nil || slices.ContainsFunc(usual.Rows, func(r stats.UsualRow) bool { return r.Sizes == row.Sizes }) {
			continue
		}
		r, err := g.totals(ctx, added)
		if err != nil {
			continue
		}
		if usual.Rows == nil {
			usual.Header = r.Header
			usual.Dims = map[string]int64{}
			usual.Notes = slices.Concat(usual.Warnings, notes)
		} else if len(r.Warnings) > len(usual.Warnings) { // these sizes are more than a model takes
			continue
		}
		row.RAM = *r.RAM
		usual.Rows = append(usual.Rows, row)
	}
	if usual.Rows == nil {
		return nil, g.explain(ctx, g.stuck)
	}
	return usual, context.Cause(ctx)
}

// guessing is a search for usual sizes. Each slice is by model.
type guessing struct {
	given    sizes.Spec
	models   []*load.Model
	failures []error            // at the given sizes; nil for a model that lacks none
	taken    []*report.Scenario // at the last sizes that compiled, or nil
	stuck    int                // the model to blame if no guess works
}

func startGuessing(ctx context.Context, models []*Model, o Options) (*guessing, error) {
	questions, err := askAll(models, o)
	if err != nil {
		return nil, err
	}
	g := &guessing{}
	if g.given, err = o.spec(); err != nil {
		return nil, err
	}
	for i, q := range questions {
		s, err := q.scenario(ctx, q.spec)
		g.models, g.failures, g.taken = append(g.models, q.model), append(g.failures, err), append(g.taken, s)
		if _, isSize := errors.AsType[*report.SizeError](err); err != nil && !(isSize && sizes.Lacking(err)) {
			return nil, g.explain(ctx, i)
		}
	}
	if g.stuck = slices.IndexFunc(g.failures, sizes.Lacking); g.stuck < 0 {
		return nil, errors.New("no size is missing, so there is none to guess; ask for a report")
	}
	return g, nil
}

// explain returns a model's failure as a report gives it.
func (g *guessing) explain(ctx context.Context, model int) error {
	err := Explain(ctx, g.failures[model])
	if len(g.models) > 1 {
		return fmt.Errorf("%s: %w", g.models[model].Path, err)
	}
	return err
}

// guess returns the sizes to add for one scale, or none if some model takes no guess.
func (g *guessing) guess(ctx context.Context, scale sizes.Scale) (added sizes.Spec, notes []string) {
	guesses := make([]sizes.Spec, len(g.models))
	for i, lacking := range g.failures {
		failure, ok := errors.AsType[*report.SizeError](lacking)
		if !ok {
			continue
		}
		g.taken[i] = nil
		hint := trialsOf(ctx, failure.Scenario, nil, &g.taken[i]).Complete(ctx, lacking, scale)
		if g.taken[i] == nil {
			g.stuck = i
			return sizes.Spec{}, nil
		}
		guesses[i], notes = hint.Sizes, append(notes, hint.Notes...)
	}
	return sizes.Join(g.models, guesses), notes
}

// totals returns the figures that a report has once some sizes are added.
func (g *guessing) totals(ctx context.Context, added sizes.Spec) (*stats.Report, error) {
	specs, err := g.given.With(added).Share(g.models)
	if err != nil {
		return nil, err
	}
	scenarios, reports := make([]*report.Scenario, len(specs)), make([]*stats.Report, len(specs))
	for i, spec := range specs {
		if scenarios[i], err = g.taken[i].Resize(ctx, spec); err != nil {
			return nil, err
		}
		if reports[i], err = scenarios[i].Write(ctx, report.Totals, report.Findings{}); err != nil {
			return nil, err
		}
	}
	if len(reports) == 1 {
		return reports[0], nil
	}
	return report.Together(ctx, scenarios, reports)
}
