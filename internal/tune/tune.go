package tune

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/stats"
)

// All returns every way to lower the RAM in a scenario: the settings that are worth taking, and the savings that none gives.
func All(ctx context.Context, s *report.Scenario) (*stats.Tuning, error) {
	s = s.Fresh()
	usual, err := s.Write(ctx, report.Totals, report.Findings{})
	if err != nil {
		return nil, err
	}
	tuning := &stats.Tuning{Header: usual.Header, Options: []stats.Option{}}
	if !*usual.Loads {
		return tuning, nil
	}
	if tuning.Options, err = options(ctx, s); err != nil {
		return nil, err
	}
	tuning.Advice, err = s.Savings(ctx)
	return tuning, err
}

// Lead returns the advice that opens a report: the best settings, if any beat the scenario's own.
func Lead(ctx context.Context, s *report.Scenario) ([]stats.Advice, error) {
	if s.Model.Graph == nil || s.Program.Rejected != "" {
		return nil, nil
	}
	found, err := options(ctx, s.Fresh())
	if err != nil || len(found) < 2 {
		return nil, err
	}
	best, usual := found[0], found[len(found)-1]

	var flags []string
	for _, name := range slices.Sorted(maps.Keys(best.Settings)) {
		if value := best.Settings[name]; value != usual.Settings[name] {
			flags = append(flags, "--set "+name+"="+value)
		}
	}
	limit := bytesize.Format(best.RAM.LimitBytes)
	var gain string
	switch {
	case len(best.RAM.NotCounted) < len(usual.RAM.NotCounted):
		gain = "a limit of " + limit + " holds"
	case float64(best.SavedBytes) > float64(usual.RAM.Bytes)*worthwhile:
		share := bytesize.Percent(best.SavedBytes, usual.RAM.Bytes)
		gain = fmt.Sprintf("the RAM falls by %s, to %s, and the limit to %s", share, bytesize.Format(best.RAM.Bytes), limit)
	default:
		gain = fmt.Sprintf("the limit falls by %s, to %s", bytesize.Percent(best.SavedLimitBytes, usual.RAM.LimitBytes), limit)
	}
	text := fmt.Sprintf("With %s %s. memstat tune gives the lines to paste, and their cost.", strings.Join(flags, " "), gain)
	return []stats.Advice{{Text: text, SavedBytes: max(best.SavedLimitBytes, 0)}}, nil
}
