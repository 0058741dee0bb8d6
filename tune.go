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
		usual, err := m.totals(ctx, o)
		if err != nil {
			failures = append(failures, err)
			tuning.Notes = append(tuning.Notes, fmt.Sprintf("There is no figure for %s: %v.", runtime.Name, err))
			continue
		}
		tuning.Dims = usual.Dims
		for _, warning := range usual.Warnings {
			tuning.Warn(warning)
		}
		options, err := m.tuneRuntime(ctx, runtime, o, usual)
		if err != nil {
			return nil, err
		}
		tuning.Options = append(tuning.Options, options...)
	}
	if len(failures) == len(runtimes) {
		return nil, failures[0]
	}
	slices.SortStableFunc(tuning.Options, func(a, b stats.Option) int { return cmp.Compare(a.RAM.Bytes, b.RAM.Bytes) })
	return tuning, context.Cause(ctx)
}

// Tunable reports whether [Model.Tune] has any setting to try for the target, beyond those that the options pin.
func (c *Compiled) Tunable() bool {
	how := c.now.how
	return c.model.graph != nil && len(tune.Candidates(how.Runtime, c.model.graph, how.Given)) > 0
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

// totals compiles the model for one quick report. It writes no statistics.
func (m *Model) totals(ctx context.Context, o Options) (*stats.Report, error) {
	c, err := m.CompileContext(ctx, o)
	if err != nil {
		return nil, err
	}
	return c.Totals()
}

// parallelNodes is the size of model above which trials run one at a time, since each holds a compiled graph.
const parallelNodes = 20_000

// tuneRuntime returns the options of one runtime, whose report with no changes is usual.
func (m *Model) tuneRuntime(
	ctx context.Context, runtime *target.Runtime, o Options, usual *stats.Report,
) ([]stats.Option, error) {
	if !*usual.Loads {
		return nil, nil
	}
	pinned := map[string]string{}
	for name := range o.Settings {
		name = runtime.Setting(name).Name
		pinned[name] = usual.Settings[name]
	}
	measure := func(changes []tune.Change) (*stats.RAM, error) {
		trial := o
		trial.Settings = withChanges(pinned, changes)
		r, err := m.totals(ctx, trial)
		if err != nil || !*r.Loads {
			return nil, err
		}
		return r.RAM, nil
	}
	workers := goruntime.GOMAXPROCS(0)
	if m.graph.SourceNodes > parallelNodes {
		workers = 1
	}
	trials, err := tune.Search(*usual.RAM, tune.Candidates(runtime, m.graph, pinned), measure, workers)
	if err != nil {
		return nil, err
	}
	var options []stats.Option
	for _, trial := range append(trials, tune.Trial{RAM: *usual.RAM}) {
		option := m.describeOption(runtime, withChanges(pinned, trial.Changes))
		option.RAM = trial.RAM
		option.SavedBytes = usual.RAM.Bytes - trial.RAM.Bytes
		option.Flags = append(option.Flags, optionFlags(usual)...)
		options = append(options, option)
	}
	return options, nil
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
