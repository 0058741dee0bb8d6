package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/nearest"
	"github.com/memstat/memstat/stats"
)

const (
	// maxValue ends the search along a dimension that costs nothing.
	maxValue = 1 << 40
	// maxProbes ends the search along a dimension whose sizes follow no one step.
	maxProbes = 20_000
	// gallop is the factor by which guesses grow until one is too large.
	gallop = 16
)

// The messages of a search that gives up.
const (
	hardlyDepends = "the memory is still within the budget at %s=%d: it hardly depends on that dimension"
	noOneStep     = "the values of %s that the model takes follow no one step: solve for a multiple, as in %[1]s=32*n"
)

// A probe is what one value gave: a report, or the model's refusal.
type probe struct {
	value   int64
	report  *stats.Report
	bytes   int64 // the RAM's limit
	refusal error

	// For a context, the report is that of the phase that takes the most.
	phases  []stats.Phase
	largest string
}

// A search finds the largest value that a model takes and that is within a budget.
// The values that a model takes may start at a minimum, end at a maximum, and be a step apart.
type search struct {
	ctx     context.Context
	name    string // of the value, for messages
	allowed int64
	measure func(value int64) probe
	probes  map[int64]probe
}

// at measures a value, once.
func (s *search) at(value int64) probe {
	if err := s.ctx.Err(); err != nil {
		return probe{value: value, refusal: err}
	}
	p, known := s.probes[value]
	if !known {
		p = s.measure(value)
		p.value = value
		s.probes[value] = p
	}
	return p
}

func (s *search) try(value int64) error { return s.at(value).refusal }

func (s *search) fits(p probe) bool { return p.refusal == nil && p.bytes <= s.allowed }

// run returns the largest value that fits, or else the smallest that the model takes.
// With it comes the next value that the model takes, or else the model's refusal of the next value.
func (s *search) run() (best, next probe, err error) {
	s.probes = map[int64]probe{}
	next = s.takenAbove(0)
	if !s.fits(next) {
		return next, probe{}, cmp.Or(s.ctx.Err(), next.refusal)
	}
	// The values that a model takes come in runs, often of one value, whose starts are a step apart.
	runStart := next.value
	hasGaps := false
	for {
		switch {
		case s.fits(next) && (best.value == 0 || next.value == best.value+1):
			best = s.climb(next, 1)
		case s.fits(next):
			hasGaps = true
			best = s.climb(next, next.value-runStart)
			runStart = best.value
		default:
			cheaper, found := s.cheaperInRun(next)
			if !found {
				return best, next, s.ctx.Err()
			}
			best = s.climb(cheaper, cheaper.value-best.value)
		}
		if best.value >= maxValue {
			return best, next, fmt.Errorf(hardlyDepends, s.name, best.value)
		}
		if len(s.probes) > maxProbes {
			return best, next, fmt.Errorf(noOneStep, s.name)
		}
		next = s.takenAbove(best.value)
		if !s.fits(next) && !hasGaps && next.value == best.value+1 {
			return best, next, s.ctx.Err()
		}
	}
}

// cheaperInRun looks for a value that fits, among those in a row after one that is over the budget.
// A model that takes only sizes near a multiple most often needs the least at the multiple itself.
func (s *search) cheaperInRun(over probe) (probe, bool) {
	const longestRun = 32
	p := over
	for p.refusal == nil && !s.fits(p) && p.value < over.value+longestRun {
		p = s.at(p.value + 1)
	}
	return p, s.fits(p)
}

// takenAbove returns the next value that the model takes, or else its refusal of value+1.
func (s *search) takenAbove(value int64) probe {
	next := s.at(value + 1)
	if next.refusal == nil || errors.Is(next.refusal, errPastLimit) || s.isMaximum(value) {
		return next
	}
	if above, found := nearest.Above(next.value, next.refusal, s.try); found {
		return s.at(above)
	}
	return next
}

// isMaximum reports whether samples show that the model takes the values below one, and none above.
// Such a model has a table of that length, and looking further would only waste compilations.
func (s *search) isMaximum(value int64) bool {
	distances := []int64{1, 2, 4, 7, 11, 18, 28, 41, 64} // which share no step
	contradicts := func(distance int64) bool { return s.try(value-distance) != nil || s.try(value+distance) == nil }
	return value > slices.Max(distances) && !slices.ContainsFunc(distances, contradicts) && s.try(2*value) != nil
}

// climb returns the last value that fits among low, low+step, low+2*step and so on.
// It gallops until the answer is bracketed. Figures are nearly smooth, so it then follows the line through
// the two probes that came closest to the budget, but halves every fourth time to bound the work when they are not.
func (s *search) climb(low probe, step int64) probe {
	var high probe
	closest := []probe{low}
	narrow := func(steps int64) {
		p := s.at(low.value + steps*step)
		if s.fits(p) {
			low = p
		} else {
			high = p
		}
		if p.refusal == nil {
			closest = append(closest, p)
			slices.SortStableFunc(closest, func(a, b probe) int { return cmp.Compare(s.miss(a), s.miss(b)) })
			closest = closest[:2]
		}
	}
	for high.value == 0 && low.value < maxValue {
		narrow(max(1, (min(low.value*gallop, maxValue)-low.value)/step))
	}
	for round := 1; high.value-low.value > step; round++ {
		width := (high.value - low.value) / step
		steps := width / 2
		if round%4 != 0 && high.refusal == nil {
			a, b := closest[0], closest[1]
			crossing := float64(a.value) + float64(s.allowed-a.bytes)/float64(b.bytes-a.bytes)*float64(b.value-a.value)
			if float64(low.value) <= crossing && crossing <= float64(high.value) { // false too if the line is level
				steps = (int64(crossing) - low.value) / step
			}
		}
		narrow(min(max(steps, 1), width-1))
	}
	return low
}

// miss returns how far a probe is from the budget, on either side.
func (s *search) miss(p probe) int64 { return max(p.bytes-s.allowed, s.allowed-p.bytes) }
