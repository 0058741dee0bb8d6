// Package tune searches a runtime's settings for those that are worth changing.
package tune

import (
	"cmp"
	"slices"
	"sync"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// A Change gives one setting another value than its default.
type Change struct {
	Setting string
	target.Choice
}

// A Trial is a set of changes, and the RAM with them.
type Trial struct {
	Changes []Change
	RAM     stats.RAM
}

// A Measure returns the RAM with some changes, or nil if the runtime would not load the model so.
// It is called from several goroutines at once.
type Measure func([]Change) (*stats.RAM, error)

const (
	// worthwhile is the share of the RAM that one more change must save: less is lost in the estimates' errors.
	worthwhile = 0.02
	// mostOffered keeps the list short enough to choose from.
	mostOffered = 4
)

// Candidates lists the changes that a runtime's users can make to a model, beyond the settings that they pinned.
func Candidates(r *target.Runtime, m *graph.Model, pinned map[string]string) []Change {
	var changes []Change
	for _, s := range r.Settings {
		if _, isPinned := pinned[s.Name]; isPinned || s.Machine || s.Matters != nil && !s.Matters(m) {
			continue
		}
		usual := s.Default(m)
		for _, choice := range s.Choices {
			if choice.Value != usual && choice.How != nil {
				changes = append(changes, Change{s.Name, choice})
			}
		}
	}
	return changes
}

// Search returns the trials worth taking in place of the defaults, which take usual, the least RAM first.
// It tries each change alone, and then adds to the best set so far while that pays, on up to so many goroutines.
func Search(usual stats.RAM, candidates []Change, measure Measure, workers int) ([]Trial, error) {
	best := Trial{RAM: usual}
	var offered []Trial
	for {
		trials, err := extend(best, candidates, measure, workers)
		if err != nil {
			return nil, err
		}
		// A trial must beat every simpler one, and best is the least of those.
		trials = slices.DeleteFunc(trials, func(t Trial) bool {
			return float64(t.RAM.Bytes) >= float64(best.RAM.Bytes)*(1-worthwhile)
		})
		if len(trials) == 0 {
			return shortlist(offered), nil
		}
		slices.SortStableFunc(trials, byRAM)
		if len(best.Changes) > 0 {
			trials = trials[:1] // of the combinations, one of each size is enough
		}
		offered = append(offered, trials...)
		best = trials[0]
	}
}

func byRAM(a, b Trial) int { return cmp.Compare(a.RAM.Bytes, b.RAM.Bytes) }

// shortlist sorts the trials. If they are too many it keeps the least of all, and then the simplest.
func shortlist(trials []Trial) []Trial {
	slices.SortStableFunc(trials, byRAM)
	if len(trials) <= mostOffered {
		return trials
	}
	slices.SortStableFunc(trials[1:], func(a, b Trial) int { return len(a.Changes) - len(b.Changes) })
	trials = trials[:mostOffered]
	slices.SortStableFunc(trials, byRAM)
	return trials
}

// extend measures base with each candidate added, unless it has changed that setting already.
func extend(base Trial, candidates []Change, measure Measure, workers int) ([]Trial, error) {
	var sets [][]Change
	for _, c := range candidates {
		if !slices.ContainsFunc(base.Changes, func(made Change) bool { return made.Setting == c.Setting }) {
			sets = append(sets, append(slices.Clip(base.Changes), c))
		}
	}
	rams := make([]*stats.RAM, len(sets))
	errs := make([]error, len(sets))
	var running sync.WaitGroup
	slots := make(chan struct{}, workers)
	for i, set := range sets {
		slots <- struct{}{}
		running.Go(func() {
			rams[i], errs[i] = measure(set)
			<-slots
		})
	}
	running.Wait()

	var trials []Trial
	for i, ram := range rams {
		if ram != nil {
			trials = append(trials, Trial{sets[i], *ram})
		}
	}
	return trials, cmp.Or(errs...)
}
