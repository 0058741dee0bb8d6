package report

import (
	"context"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Passes compiles the model again, and returns what each pass did to its nodes and to its peak.
func (s *Scenario) Passes(ctx context.Context) (*stats.Passes, error) {
	how := s.CompileOptions()
	how.MeasurePasses = true
	p, err := load.Use(s.Model, func() (*target.Program, error) { return target.Compile(ctx, s.Model.Graph, how) })
	if err != nil {
		return nil, err
	}
	out := &stats.Passes{Header: s.Header()}
	out.FoldLibrary = folds(p.Passes.LibraryFolds)
	out.FoldBuiltin = folds(p.Passes.BuiltinFolds)
	b := p.Env.Binding()
	for _, row := range p.Passes.Rows {
		described := stats.Pass{Name: row.Name, Disabled: row.Disabled, Nodes: row.Nodes, Time: row.Time}
		described.Accuracy = p.Accuracy.Activations
		for _, r := range row.Regions {
			described.Accuracy = max(described.Accuracy, r.Accuracy(b))
		}
		regions := p.Packable(row.Regions, b)
		if err := pack.Check(regions); err != nil {
			return nil, err
		}
		described.PeakBytes = pack.LowerBound(regions).Bytes
		out.Passes = append(out.Passes, described)
	}
	return out, nil
}

func folds(table pass.Folds) []stats.Fold {
	rows := []stats.Fold{}
	for _, op := range slices.Sorted(maps.Keys(table)) {
		rows = append(rows, stats.Fold{Op: string(op), Calls: table[op].Calls, Time: table[op].Time})
	}
	return rows
}
