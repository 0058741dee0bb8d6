package query

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/stats"
)

// A Budget is the most bytes that a model may take.
type Budget struct {
	Bytes int64
	// RAM makes it a budget for the RAM's limit, in place of the total.
	RAM bool
}

// figure returns what the budget limits.
func (b Budget) figure(r *stats.Report) int64 {
	if b.RAM {
		return r.RAM.LimitBytes
	}
	return r.TotalBytes
}

var (
	errPastLimit = errors.New("past the model's limit")
	errNoRAM     = errors.New("the report has no figure for RAM")
)

// Fit is [FitWithin] for a budget on the total.
func Fit(ctx context.Context, report Reporter, dim string, budget int64) (*stats.Fit, error) {
	return FitWithin(ctx, report, dim, Budget{Bytes: budget})
}

// FitWithin finds the largest value of a dimension, from 1 up, that the model takes and that is within a budget.
// The answer is checked: it fits, and the next value that the model takes is over the budget, or there is none.
// A greedy planner's figures can dip, so a value further on might fit again.
func FitWithin(ctx context.Context, report Reporter, dim string, budget Budget) (*stats.Fit, error) {
	// If the other dimensions alone pass a language model's limit, the result says so, and the search goes on.
	heedLimit := true
	s := search{ctx: ctx, name: dim, allowed: budget.Bytes}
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
		return budget.probe(r)
	}
	best, next, err := s.run()
	if err != nil {
		return nil, err
	}
	return newFit(dim, budget, best, next), nil
}

func (b Budget) probe(r *stats.Report) probe {
	if b.RAM && r.RAM == nil {
		return probe{refusal: errNoRAM}
	}
	return probe{report: r, bytes: b.figure(r)}
}

// checkLimit refuses a report whose context is longer than its model takes.
func checkLimit(r *stats.Report) error {
	if c := r.Context; c != nil && c.PastLimit() {
		return fmt.Errorf("%d tokens are %w of %d, set by %s", c.Tokens, errPastLimit, c.LimitTokens, c.LimitSource)
	}
	return nil
}

// newFit states what a search found.
func newFit(dim string, budget Budget, best, next probe) *stats.Fit {
	r := best.report
	f := &stats.Fit{
		Header:        r.Header,
		Dim:           dim,
		Fits:          best.bytes <= budget.Bytes,
		BudgetBytes:   budget.Bytes,
		BudgetOn:      stats.OnTotal,
		LimitedBy:     stats.LimitedByBudget,
		TotalBytes:    r.TotalBytes,
		TotalAccuracy: r.TotalAccuracy,
		RAM:           r.RAM,
		Loads:         r.Loads,
		Parts:         r.Parts,
		KVCache:       r.KVCache,
	}
	if budget.RAM {
		f.BudgetOn = stats.OnRAM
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
