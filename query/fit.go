package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/stats"
)

var (
	errPastLimit = errors.New("past the model's limit")
	errNoRAM     = errors.New("the report has no figure for RAM")
)

// FitWithin finds the largest value of a dimension, from 1 up, that the model takes and whose RAM limit is within a budget.
// The answer is checked: it fits, and the next value that the model takes is over the budget, or there is none.
// A greedy planner's figures can dip, so a value further on might fit again.
func FitWithin(ctx context.Context, report Reporter, dim string, budget int64) (*stats.Fit, error) {
	// If the other dimensions alone pass a language model's limit, the result says so, and the search goes on.
	heedLimit := true
	s := search{ctx: ctx, name: dim, allowed: budget}
	s.measure = func(value int64) probe {
		dims := map[string]int64{dim: value}
		r, err := report(dims)
		if err == nil && value == 1 {
			heedLimit = checkLimit(r) == nil
		}
		if err == nil && heedLimit {
			err = checkLimit(r)
		}
		if err != nil {
			return probe{refusal: pointError(dims, err)}
		}
		return probeOf(r)
	}
	best, next, err := s.run()
	if err != nil {
		return nil, err
	}
	return newFit(dim, budget, best, next), nil
}

func probeOf(r *stats.Report) probe {
	if r.RAM == nil {
		return probe{refusal: errNoRAM}
	}
	return probe{report: r, bytes: r.RAM.LimitBytes}
}

// checkLimit refuses a report whose context is longer than its model takes.
func checkLimit(r *stats.Report) error {
	if c := r.Context; c != nil && c.PastLimit() {
		return fmt.Errorf("%d tokens are %w of %d, set by %s", c.Tokens, errPastLimit, c.LimitTokens, c.LimitSource)
	}
	return nil
}

// newFit states what a search found.
func newFit(dim string, budget int64, best, next probe) *stats.Fit {
	r := best.report
	f := &stats.Fit{
		Header:        r.Header,
		Dim:           dim,
		Fits:          best.bytes <= budget,
		BudgetBytes:   budget,
		BudgetOn:      stats.OnRAM,
		LimitedBy:     stats.LimitedByBudget,
		TotalBytes:    r.TotalBytes,
		TotalAccuracy: r.TotalAccuracy,
		RAM:           r.RAM,
		Loads:         r.Loads,
		Parts:         r.Parts,
		KVCache:       r.KVCache,
	}
	if !f.Fits {
		return f
	}
	f.Value = best.value
	if next.refusal != nil {
		f.LimitedBy = stats.LimitedByModel
		f.Notes = append(slices.Clip(f.Notes), fmt.Sprintf("The model does not take the next value: %v.", next.refusal))
		return f
	}
	f.NextValue = next.value
	f.NextBytes = next.bytes
	if next.value == best.value+1 {
		f.NextTotalBytes = next.report.TotalBytes
	}
	return f
}
