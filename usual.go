package memstat

import (
	"context"
	"errors"
	"slices"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/stats"
)

// usualScales are the requests that a first look shows: alone and in a batch, everyday and long.
var usualScales = []sizes.Scale{{}, {Long: true}, {Batch: 8}, {Batch: 8, Long: true}}

// Usual gives the RAM of a model at usual sizes, in place of those that the options leave out. It takes them from
// the model's own limits, from the configuration beside it, and from what each axis seems to count.
// They are guesses, so it checks no limits. If none works, its error is that of a report.
func (m *Model) Usual(ctx context.Context, o Options) (*stats.Usual, error) {
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	_, lacking := q.compile(ctx)
	failure, ok := errors.AsType[*report.SizeError](lacking)
	if lacking == nil {
		return nil, errors.New("no size is missing, so there is none to guess; ask for a report")
	} else if !ok || !sizes.Lacking(lacking) {
		return nil, Explain(ctx, lacking)
	}

	usual := &stats.Usual{}
	searching, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	for _, scale := range usualScales {
		var taken *report.Scenario
		hint := trialsOf(searching, failure.Scenario, nil, &taken).Complete(searching, lacking, scale)
		row := stats.UsualRow{Sizes: hint.Sizes.String(), Flags: flagsOf(hint.Sizes)}
		isNew := !slices.ContainsFunc(usual.Rows, func(r stats.UsualRow) bool { return r.Sizes == row.Sizes })
		if taken == nil || row.Flags == nil || !isNew {
			continue
		}
		s, err := taken.Resize(ctx, failure.Scenario.Spec.With(hint.Sizes))
		if err != nil {
			continue
		}
		r, err := s.Write(ctx, report.Totals, report.Findings{})
		if err != nil {
			continue
		}
		if usual.Rows == nil {
			usual.Header = r.Header
			usual.Dims = map[string]int64{}
			usual.Notes = slices.Concat(usual.Warnings, hint.Notes)
		} else if len(r.Warnings) > len(usual.Warnings) { // these sizes are more than the model takes
			continue
		}
		row.RAM = *r.RAM
		usual.Rows = append(usual.Rows, row)
	}
	if usual.Rows == nil {
		return nil, Explain(ctx, lacking)
	}
	return usual, context.Cause(ctx)
}
