package memstat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	goruntime "runtime"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// Tune tries the runtimes that read the model, and their settings, and lists those that are worth taking.
// A target or a setting in the options is pinned. The list is empty if no runtime would load the model.
func (m *Model) Tune(ctx context.Context, o Options) (*stats.Tuning, error) {
	runtimes, err := m.runtimesFor(o)
	if err != nil {
		return nil, err
	}
	tuning := &stats.Tuning{Header: m.header(), Options: []stats.Option{}}
	var failures []error
	for _, runtime := range runtimes {
		o.Target = runtime.Name
		own, err := m.tuneTarget(ctx, o)
		if err != nil {
			failures = append(failures, err)
			tuning.Notes = append(tuning.Notes, fmt.Sprintf("There is no figure for %s: %v.", runtime.Name, err))
			continue
		}
		tuning.Dims = own.Dims
		tuning.Options = append(tuning.Options, own.Options...)
		tuning.Advice = append(tuning.Advice, own.Advice...)
		for _, warning := range own.Warnings {
			tuning.Warn(warning)
		}
	}
	if len(failures) == len(runtimes) {
		return nil, failures[0]
	}
	slices.SortStableFunc(tuning.Options, func(a, b stats.Option) int { return cmp.Compare(a.RAM.Bytes, b.RAM.Bytes) })
	return tuning, context.Cause(ctx)
}

// runtimesFor returns the named runtime, or else those that read the model and take the options.
func (m *Model) runtimesFor(o Options) ([]*target.Runtime, error) {
	if m.graph == nil {
		return nil, errors.New("a lifetime list has no runtime to tune; memstat plan finds its smallest arena")
	}
	if o.Target != "" {
		runtime, err := all.Lookup(o.Target, m.format())
		return []*target.Runtime{runtime}, err
	}
	var runtimes []*target.Runtime
	var refusals []string
	for _, runtime := range all.Runtimes {
		if !slices.Contains(runtime.Reads, m.format()) {
			continue
		}
		trial := o
		trial.Target = runtime.Name
		if _, err := trial.settle(m); err != nil {
			refusals = append(refusals, err.Error())
		} else {
			runtimes = append(runtimes, runtime)
		}
	}
	if runtimes == nil {
		return nil, errors.New(strings.Join(slices.Compact(refusals), "; and "))
	}
	return runtimes, nil
}

func (m *Model) tuneTarget(ctx context.Context, o Options) (*stats.Tuning, error) {
	c, err := m.CompileContext(ctx, o)
	if err != nil {
		return nil, err
	}
	tuning, err := c.Tune(ctx)
	if err != nil || !c.now.how.Runtime.FollowsPlans {
		return tuning, err
	}
	_, process, err := c.serve(c.now, false) // a plan inside the file may save more than any setting
	if err != nil {
		return nil, err
	}
	tuning.Advice = process.advice
	return tuning, nil
}

// Tune is [Model.Tune] for the target that the model is compiled for, in a fresh process at the present sizes.
func (c *Compiled) Tune(ctx context.Context) (*stats.Tuning, error) {
	usual, err := c.fresh(c.now)
	if err != nil {
		return nil, err
	}
	tuning := &stats.Tuning{Header: usual.totals.Header, Options: []stats.Option{}}
	tuning.Dims = maps.Clone(tuning.Dims)
	if !*usual.totals.Loads {
		return tuning, nil
	}
	runtime := c.now.how.Runtime
	t := &tuner{Compiled: c, pinned: map[string]string{}, compiled: []*sized{usual}}
	for name := range c.now.how.Given {
		t.pinned[name] = usual.totals.Settings[name]
	}
	workers := goruntime.GOMAXPROCS(0)
	if t.isLarge() {
		workers = 1
	}
	var candidates []tune.Change
	if c.model.graph != nil {
		candidates = tune.Candidates(runtime, c.model.graph, t.pinned)
	}
	measure := func(changes []tune.Change) (*stats.RAM, error) { return t.measure(ctx, changes) }
	found, err := tune.Search(*usual.totals.RAM, candidates, measure, workers)
	if err != nil {
		return nil, err
	}
	for _, f := range append(found, tune.Trial{RAM: *usual.totals.RAM}) {
		option := c.model.describeOption(runtime, withChanges(t.pinned, f.Changes))
		option.RAM = f.RAM
		option.SavedBytes = usual.totals.RAM.Bytes - f.RAM.Bytes
		option.Flags = append(option.Flags, optionFlags(usual.totals)...)
		tuning.Options = append(tuning.Options, option)
	}
	return tuning, nil
}

func withChanges(pinned map[string]string, changes []tune.Change) map[string]string {
	settings := maps.Clone(pinned)
	for _, c := range changes {
		settings[c.Setting] = c.Value
	}
	return settings
}

// describeOption says how to ask a runtime, and memstat, for some settings.
func (m *Model) describeOption(runtime *target.Runtime, settings map[string]string) stats.Option {
	option := stats.Option{Target: runtime.Name, Settings: settings, How: []string{}}
	option.Flags = []string{"--target=" + runtime.Name}
	var costs []string
	for _, s := range runtime.Settings {
		value, isSet := settings[s.Name]
		if !isSet {
			continue
		}
		option.Flags = append(option.Flags, "--set="+s.Name+"="+value)
		at := slices.Index(s.Values(), value)
		if at < 0 || value == s.Default(m.graph) {
			continue
		}
		option.How = append(option.How, s.Choices[at].How...)
		if cost := s.Choices[at].Cost; cost != "" {
			costs = append(costs, cost)
		}
	}
	option.Cost = strings.Join(costs, "; ")
	return option
}

// optionFlags returns the command's flags for a report's options, other than its sizes, target and settings.
func optionFlags(r *stats.Report) (flags []string) {
	for _, flag := range []struct {
		name         string
		value, usual any
	}{
		{"entry", r.Entry, ""},
		{"planner", r.Planner, "runtime"},
		{"streams", r.StreamsCount, 1},
		{"sockets", r.SocketsCount, 1},
		{"static", r.Static, false},
		{"precision", r.Precision, ""},
		{"kv", r.KV, ""},
		{"reorder", r.Reorder, false},
		{"disable-pass", strings.Join(r.DisabledPasses, ","), ""},
	} {
		if flag.value != flag.usual {
			flags = append(flags, fmt.Sprintf("--%s=%v", flag.name, flag.value))
		}
	}
	return flags
}
