package report

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/shell"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// advise returns the savings that only the runtime knows, for a request that it has served.
// best is the smallest arena that was found for the activations.
func (s *Scenario) advise(ctx context.Context, request *served, best int64) ([]stats.Advice, error) {
	adviser, ok := s.Program.Lowered.(target.Adviser)
	if !ok || s.Program.Rejected != "" {
		return nil, nil
	}
	return s.Advise(func() ([]target.Advice, error) {
		return adviser.Advise(ctx, request.request, request.ledger.RAM(), best), context.Cause(ctx)
	})
}

// Advise returns, with their whole commands, the savings that a search of the model's file finds.
func (s *Scenario) Advise(search func() ([]target.Advice, error)) (advice []stats.Advice, err error) {
	found, err := load.Use(s.Model, search)
	if errors.Is(err, source.ErrClosed) { // a closed model still has its figures
		return nil, nil
	}
	for _, a := range found {
		advice = append(advice, s.spell(a))
	}
	return advice, err
}

// Savings returns the savings that only the runtime knows.
func (s *Scenario) Savings(ctx context.Context) ([]stats.Advice, error) {
	if _, ok := s.Program.Lowered.(target.Adviser); !ok {
		return nil, nil
	}
	r, err := s.build(ctx, !s.Runtime.FollowsPlans) // only a plan's advice needs the best one
	if err != nil {
		return nil, err
	}
	request, err := s.serveWith(ctx, r)
	if err != nil {
		return nil, err
	}
	return s.advise(ctx, request, r.Activations.BestBytes)
}

// copyNames holds what the commands that write a copy call it in advice.
var copyNames = map[string]string{"plan": "planned", "shrink": "shrunk"}

// spell returns advice with its whole command: the model, the advice's own flags, and those that the model was given.
func (s *Scenario) spell(a target.Advice) stats.Advice {
	advice := stats.Advice{Text: a.Text, SavedBytes: a.SavedBytes}
	if a.Verb == "" && a.Flags == nil {
		return advice
	}
	words := []string{"memstat"}
	if a.Verb != "" {
		words = append(words, a.Verb)
	}
	words = append(words, cmp.Or(s.Model.Path, "MODEL"))
	if a.Output != "" {
		output := copyNames[a.Verb] + a.Output
		if filepath.Base(s.Model.Path) == output {
			output = "re" + output
		}
		words = append(words, "-o", output)
	}
	words = append(words, a.Flags...)

	// The advice's own flags replace those of the same name and key.
	own := map[string]bool{}
	for flag := range slices.Chunk(splitFlags(a.Flags), 2) {
		own[labelOf(flag)] = true
	}
	for flag := range slices.Chunk(s.flags(), 2) {
		switch {
		case own[labelOf(flag)]:
		case flag[1] == "true":
			words = append(words, flag[0])
		default:
			words = append(words, flag...)
		}
	}
	advice.Command = shell.Join(words)
	return advice
}

// splitFlags returns each flag and its value as two words, whether they came as two, or as --flag=value, or as a switch.
func splitFlags(words []string) (pairs []string) {
	for i, word := range words {
		name, value, joined := strings.Cut(word, "=")
		if !strings.HasPrefix(word, "--") {
			continue
		}
		if !joined && i+1 < len(words) {
			value = words[i+1]
		}
		pairs = append(pairs, name, value)
	}
	return pairs
}

// labelOf tells a flag and its value from those that set something else.
func labelOf(flag []string) string {
	if at := strings.LastIndexByte(flag[1], '='); at >= 0 && slices.Contains([]string{"--dim", "--shape", "--set"}, flag[0]) {
		return flag[0] + " " + flag[1][:at]
	}
	return flag[0]
}

// flags returns the flags that ask for this scenario, with each flag and its value as two words.
func (s *Scenario) flags() (words []string) {
	isOnlyDefault := slices.Contains(s.Runtime.Default, s.Model.Format()) && !new(s.Header()).NeedsTarget()
	if s.Named || !isOnlyDefault {
		words = append(words, "--target", s.Runtime.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Given)) {
		words = append(words, "--set", name+"="+s.Program.Settings[name])
	}
	spec := s.Spec
	if s.Log != nil {
		spec = spec.Without(func(name string) bool { return slices.Contains(s.Log.Columns, name) })
	}
	words = append(words, spec.Flags()...)
	for _, f := range s.Recorded.Flags() {
		if !f.Default {
			words = append(words, "--"+f.Name, f.Value)
		}
	}
	return words
}
