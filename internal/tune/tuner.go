package tune

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/stats"
)

// A tuner measures one scenario under other settings. It compiles again only where the runtime must.
type tuner struct {
	usual   *report.Scenario
	pinned  map[string]string
	isLarge bool // trials run one at a time, and few are kept

	mu       sync.Mutex
	compiled []measured // the first has no changes
}

type measured struct {
	*report.Scenario
	ram stats.RAM
}

// options returns the settings that are worth taking in a fresh scenario, the least limit first and its own last.
func options(ctx context.Context, s *report.Scenario) ([]stats.Option, error) {
	usual, err := s.RAM(ctx)
	if err != nil {
		return nil, err
	}
	t := &tuner{usual: s, pinned: map[string]string{}, compiled: []measured{{s, usual}}}
	for name := range s.Given {
		t.pinned[name] = s.Program.Settings[name]
	}
	t.isLarge = s.Model.IsLarge()
	var candidates []Change
	if model := s.Model.Graph; model != nil {
		candidates = Candidates(s.Runtime, model, t.pinned)
	}
	workers := runtime.GOMAXPROCS(0)
	if t.isLarge {
		workers = 1
	}
	measure := func(changes []Change) (*stats.RAM, error) { return t.measure(ctx, changes) }
	found, err := Search(usual, candidates, measure, workers)
	if err != nil {
		return nil, err
	}
	var described []stats.Option
	for _, trial := range append(found, Trial{RAM: usual}) {
		described = append(described, t.describe(trial, usual))
	}
	return described, nil
}

func (t *tuner) settings(changes []Change) map[string]string {
	settings := maps.Clone(t.pinned)
	for _, c := range changes {
		settings[c.Setting] = c.Value
	}
	return settings
}

// measure returns the RAM with some changes, or nil if the runtime would not load the model so.
func (t *tuner) measure(ctx context.Context, changes []Change) (*stats.RAM, error) {
	setup := t.usual.Setup
	setup.Given = t.settings(changes)
	settings, err := setup.Runtime.Settle(setup.Given, t.usual.Model.Graph)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	compiled := slices.Clone(t.compiled)
	t.mu.Unlock()
	for i, like := range compiled {
		// Which others have been compiled by now depends on timing, so only the first may rule settings out.
		if ram, ok, err := like.Retuned(ctx, settings); ok && (ram != nil || i == 0) {
			return ram, err
		}
	}
	if t.isLarge && len(changes) > 1 {
		return nil, nil // it combines changes only with the program that it has kept
	}
	s, err := t.usual.With(ctx, setup)
	if err != nil || s.Program.Rejected != "" {
		return nil, err
	}
	ram, err := s.RAM(ctx)
	if err == nil {
		t.keep(measured{s, ram})
	}
	return &ram, err
}

// keep saves a compiled model for later trials. Of a large one it keeps, beside the first, only the best that beats it.
func (t *tuner) keep(made measured) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch best := t.compiled[len(t.compiled)-1]; {
	case !t.isLarge:
		t.compiled = append(t.compiled, made)
	case made.ram.LimitBytes < best.ram.LimitBytes:
		t.compiled = append(t.compiled[:1], made)
	}
}

// describe says how to ask the runtime, and memstat, for a trial's settings.
func (t *tuner) describe(trial Trial, usual stats.RAM) stats.Option {
	s := t.usual
	option := stats.Option{
		Target: s.Runtime.Name, Settings: t.settings(trial.Changes), RAM: trial.RAM,
		SavedBytes: usual.Bytes - trial.RAM.Bytes, SavedLimitBytes: usual.LimitBytes - trial.RAM.LimitBytes,
		How: []string{}, Flags: []string{"--target=" + s.Runtime.Name},
	}
	var costs []string
	for _, setting := range s.Runtime.Settings {
		value, isSet := option.Settings[setting.Name]
		if !isSet {
			continue
		}
		option.Flags = append(option.Flags, "--set="+setting.Name+"="+value)
		at := slices.Index(setting.Values(), value)
		if at < 0 || value == setting.Default(s.Model.Graph) {
			continue
		}
		option.How = append(option.How, setting.Choices[at].How...)
		if cost := setting.Choices[at].Cost; cost != "" {
			costs = append(costs, cost)
		}
	}
	option.Cost = strings.Join(costs, "; ")
	for _, f := range s.Recorded.Flags() {
		if !f.Default {
			option.Flags = append(option.Flags, "--"+f.Name+"="+f.Value)
		}
	}
	return option
}
