package query

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/stats"
)

const (
	// maxValue ends the search along a dimension that costs nothing.
	maxValue = 1 << 40
	// maxGap is how many values in a row a model may refuse and yet take a larger one,
	// as a network that halves an image six times takes only multiples of 64.
	maxGap = 64
)

// Fit finds the largest value of a dimension, from 1 up, at which the total is within a
// budget. The answer is checked: it fits, and the next value is over the budget or is refused
// by the model. A greedy planner's total can dip, so a value further on might fit again.
func Fit(ctx context.Context, report Reporter, dim string, budget int64) (*stats.Fit, error) {
	s := search{ctx: ctx, report: report, dim: dim, budget: budget}
	if err := s.start(); err != nil {
		return nil, err
	}
	fits := s.low.TotalBytes <= budget
	for fits && s.high != s.low.value+1 {
		if s.low.value >= maxValue {
			return nil, fmt.Errorf("the total is still within the budget at %s=%d: it hardly depends on that dimension", dim, s.low.value)
		}
		if err := s.narrow(); err != nil {
			return nil, err
		}
	}
	r := s.low
	f := &stats.Fit{Header: r.Header, Dim: dim, Fits: fits, BudgetBytes: budget,
		TotalBytes: r.TotalBytes, TotalAccuracy: r.TotalAccuracy, Parts: r.Parts, KVCache: r.KVCache}
	if !fits {
		return f, nil
	}
	f.Value = r.value
	if s.over.value == r.value+1 {
		f.NextTotalBytes = s.over.TotalBytes
	} else {
		f.Notes = append(slices.Clip(f.Notes), fmt.Sprintf("The model does not take the next value: %v.", s.refusal))
	}
	return f, nil
}

type probe struct {
	value int64
	*stats.Report
}

type search struct {
	ctx    context.Context
	report Reporter
	dim    string
	budget int64

	low     probe // the largest value known to fit
	high    int64 // no value from here on fits; 0 until one is known
	over    probe // the smallest value known to be over the budget
	refusal error // of high, if the model refused it
	steps   int
	gaps    *bool // nil until hasGaps has looked
}

// first returns the first value in [from, to) that the model takes, if there is one, and why it refused from.
func (s *search) first(from, to int64) (p probe, refusal error) {
	for value := from; value < to && s.ctx.Err() == nil; value++ {
		dims := map[string]int64{s.dim: value}
		r, err := s.report(dims)
		if err == nil {
			return probe{value, r}, refusal
		}
		if value == from {
			refusal = pointError(dims, err)
		}
	}
	return probe{}, refusal
}

// start finds a small value that the model takes. An image may have to outgrow its kernels.
func (s *search) start() (refusal error) {
	s.low, refusal = s.first(1, 1+maxGap)
	for value := int64(2 * maxGap); s.low.Report == nil && value <= 1<<16; value *= 2 {
		s.low, _ = s.first(value, value+1)
	}
	if s.low.Report != nil || s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	return refusal
}

// narrow tries one value between low and high.
func (s *search) narrow() error {
	guess, end := s.guess(), int64(maxValue+maxGap)
	if s.high > 0 {
		end = s.high
	}
	p, refusal := s.first(guess, guess+1)
	if p.Report == nil && s.hasGaps() {
		p, _ = s.first(guess+1, min(end, guess+maxGap))
	}
	if p.Report != nil && p.TotalBytes <= s.budget {
		s.low = p
	} else if s.high, s.refusal = guess, refusal; p.Report != nil {
		s.over = p
	}
	return s.ctx.Err()
}

// hasGaps reports whether the model refuses any of the values 1, 2 and 3.
// One that takes them is taken to refuse only what is too large, which saves much compiling.
func (s *search) hasGaps() bool {
	if s.gaps == nil {
		s.gaps = new(slices.ContainsFunc([]int64{1, 2, 3}, func(value int64) bool {
			_, refusal := s.first(value, value+1)
			return refusal != nil
		}))
	}
	return *s.gaps
}

// guess gallops until the answer is bracketed. Totals are nearly linear, so it then
// interpolates, but halves every third time to bound the work when they are not.
func (s *search) guess() int64 {
	if s.high == 0 {
		return min(s.low.value*16, maxValue)
	}
	share := 0.5
	if s.steps++; s.steps%3 != 0 && s.over.value == s.high {
		share = float64(s.budget-s.low.TotalBytes) / float64(s.over.TotalBytes-s.low.TotalBytes)
	}
	width := s.high - s.low.value
	return s.low.value + min(max(int64(share*float64(width)), 1), width-1)
}
