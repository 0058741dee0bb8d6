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
	// worthwhile is the share of the RAM by which one more change must lower the limit: less is lost in the estimates' errors.
	worthwhile = 0.02
	// littleHarm is the share that a change may add by itself, and yet be tried with another.
	littleHarm = 0.25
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

// Search returns the trials worth taking in place of the defaults, which take usual, the least limit first.
// It adds one change at a time to the best set so far while that pays, on up to so many goroutines.
// Where none does it tries two, since some pay only together, such as mapping weights and not copying them.
func Search(usual stats.RAM, candidates []Change, measure Measure, workers int) ([]Trial, error) {
	best := Trial{RAM: usual}
	var offered []Trial
	for {
		trials, err := measureAll(extensions(best.Changes, candidates), measure, workers)
		if err != nil {
			return nil, err
		}
		better := improvements(trials, best)
		if len(better) == 0 {
			trials, err = measureAll(pairs(best, trials), measure, workers)
			if err != nil {
				return nil, err
			}
			better = improvements(trials, best)
		}
		if len(better) == 0 {
			return shortlist(offered), nil
		}
		best = better[0]
		if len(best.Changes) > 1 {
			better = better[:1] // of the combinations, one of each size is enough
		}
		offered = append(offered, better...)
	}
}

// extensions returns a set with each candidate added, unless it has changed that setting already.
func extensions(base, candidates []Change) (sets [][]Change) {
	for _, c := range candidates {
		if !slices.ContainsFunc(base, func(made Change) bool { return made.Setting == c.Setting }) {
			sets = append(sets, append(slices.Clip(base), c))
		}
	}
	return sets
}

// pairs returns the sets that add two changes to the best, from those that did little harm when added alone.
func pairs(best Trial, singles []Trial) (sets [][]Change) {
	var harmless []Change
	for _, t := range singles {
		if float64(t.RAM.LimitBytes) <= float64(best.RAM.LimitBytes)*(1+littleHarm) {
			sets = append(sets, extensions(t.Changes, harmless)...)
			harmless = append(harmless, t.Changes[len(t.Changes)-1])
		}
	}
	return sets
}

// improvements returns the trials that save enough over the best of the simpler ones, the least limit first.
// The limit is what people set, so a trial that leaves more out of it is no improvement, and one that leaves less out is.
func improvements(trials []Trial, best Trial) (better []Trial) {
	enough := int64(float64(best.RAM.Bytes) * worthwhile)
	for _, t := range trials {
		saves := best.RAM.LimitBytes-t.RAM.LimitBytes > enough
		if uncounted := len(t.RAM.NotCounted) - len(best.RAM.NotCounted); uncounted < 0 || uncounted == 0 && saves {
			better = append(better, t)
		}
	}
	slices.SortStableFunc(better, byLimit)
	return better
}

// Compare orders RAMs by their limits. One that leaves less out comes first.
func Compare(a, b stats.RAM) int {
	return cmp.Or(len(a.NotCounted)-len(b.NotCounted), cmp.Compare(a.LimitBytes, b.LimitBytes))
}

func byLimit(a, b Trial) int { return Compare(a.RAM, b.RAM) }

// shortlist sorts the trials. If they are too many it keeps the least of all, and then the simplest.
func shortlist(trials []Trial) []Trial {
	slices.SortStableFunc(trials, byLimit)
	if len(trials) <= mostOffered {
		return trials
	}
	slices.SortStableFunc(trials[1:], func(a, b Trial) int { return len(a.Changes) - len(b.Changes) })
	trials = trials[:mostOffered]
	slices.SortStableFunc(trials, byLimit)
	return trials
}

// measureAll returns the trials of those sets that the runtime would load.
func measureAll(sets [][]Change, measure Measure, workers int) ([]Trial, error) {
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
