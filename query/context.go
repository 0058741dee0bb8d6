package query

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/stats"
)

// A PhaseReporter reports on a language model in a fresh process that has served these requests, in order.
type PhaseReporter func(phases ...stats.Phase) (*stats.Report, error)

// Requests says how a language model is given its tokens.
type Requests struct {
	// Chunk is how many tokens of the prompt go in at a time. With 0 the prompt goes in whole.
	Chunk int64
	// Fixed says that the model takes exactly Chunk tokens in every request, and generates with that many too.
	Fixed bool
	// NoCache says that the model has no cache, so that every request holds the whole context.
	NoCache bool
	// OneProcess says that the budget is for a process that serves both phases, and not for each by itself.
	OneProcess bool
	// Static says that each size is a model of its own, compiled for it alone.
	Static bool
}

// phases returns the requests that take the most memory in a context of some length:
// the last of the prompt, which may fill the context, and the one that generates its last token.
func (q Requests) phases(length int64) []stats.Phase {
	prompt, generated := length, int64(1)
	if q.Chunk > 0 {
		prompt = min(q.Chunk, length)
	}
	if q.Fixed || q.NoCache {
		generated = prompt
	}
	return []stats.Phase{
		{Name: stats.PhasePrompt, PastTokens: length - prompt, NewTokens: prompt},
		{Name: stats.PhaseGeneration, PastTokens: length - generated, NewTokens: generated},
	}
}

// FitContext finds the longest context, past and new tokens together, that a language model takes and
// at which both the prompt and generation are within a budget. If the prompt is what limits it, it also
// finds what smaller chunks would gain.
func FitContext(ctx context.Context, report PhaseReporter, requests Requests, budget int64) (*stats.Fit, error) {
	if requests.Chunk < 0 {
		return nil, fmt.Errorf("a chunk of %d tokens is too small; give 1 or more", requests.Chunk)
	}
	f, err := fitPhases(ctx, report, requests, budget)
	if err != nil {
		return nil, err
	}
	promptLimits := f.LimitedBy == stats.LimitedByBudget && f.LimitingPhase == stats.PhasePrompt
	smaller := smallerChunk(f.Phases[0].NewTokens)
	if !f.Fits || !promptLimits || requests.Fixed || requests.NoCache || requests.Static || smaller == 0 {
		return f, nil
	}
	requests.Chunk = smaller
	chunked, err := fitPhases(ctx, report, requests, budget)
	if err != nil {
		return nil, err
	}
	if chunked.Value > f.Value {
		f.SmallerChunk = &stats.ChunkGain{Chunk: smaller, Value: chunked.Value}
	}
	return f, nil
}

// smallerChunk returns a chunk worth trying for a prompt that goes in so many tokens at a time, or 0 if there is none.
// It is a power of two of at most a quarter of that, and at most the 512 that servers commonly use.
func smallerChunk(tokens int64) int64 {
	chunk := int64(512)
	for chunk > tokens/4 {
		chunk /= 2
	}
	return chunk
}

func fitPhases(ctx context.Context, report PhaseReporter, requests Requests, budget int64) (*stats.Fit, error) {
	s := search{ctx: ctx, name: "context", allowed: budget}
	whole := func(length int64) probe { return measureContext(report, requests, length) }
	var best, next probe

	// Where each report takes a compilation, search on the prompt alone, which is most often the limit.
	// If generation fits at that answer too, it stands.
	if requests.Static {
		s.measure = func(length int64) probe { return measurePhases(report, length, requests.phases(length)[0]) }
		if prompt, over, err := s.run(); err == nil && s.fits(prompt) {
			s.measure, s.probes = whole, map[int64]probe{}
			best, next = s.at(prompt.value), s.at(over.value)
		}
	}
	if best.report == nil || !s.fits(best) {
		var err error
		s.measure = whole
		if best, next, err = s.run(); err != nil {
			return nil, err
		}
	}
	f := newFit(s.name, budget, best, next)
	f.Chunk = requests.Chunk
	f.Phases = best.phases
	f.LimitingPhase = best.largest
	if next.report != nil {
		f.LimitingPhase = next.largest
	}
	return f, nil
}

// measurePhases returns the probe of a process that has served some phases of a context.
func measurePhases(report PhaseReporter, length int64, phases ...stats.Phase) probe {
	r, err := report(phases...)
	if err == nil {
		err = checkLimit(r)
	}
	if err != nil {
		return probe{refusal: pointError(map[string]int64{"context": length}, err)}
	}
	return probeOf(r)
}

// measureContext returns the probe of a context, with the figures of each phase by itself.
func measureContext(report PhaseReporter, requests Requests, length int64) probe {
	var largest probe
	phases := requests.phases(length)
	for i := range phases {
		p := measurePhases(report, length, phases[i])
		if p.refusal != nil {
			return p
		}
		phases[i].TotalBytes, phases[i].RAM = p.report.TotalBytes, p.report.RAM
		if i == 0 || p.bytes > largest.bytes {
			largest = p
			largest.largest = phases[i].Name
		}
	}
	largest.phases = phases
	if !requests.OneProcess || requests.NoCache || requests.Static {
		return largest
	}

	// The report stays that of the larger phase, but the RAM is the whole conversation's.
	both := measurePhases(report, length, phases...)
	if both.refusal != nil {
		return both
	}
	if both.bytes > largest.bytes {
		largest.report.RAM, largest.bytes = both.report.RAM, both.bytes
	}
	return largest
}
