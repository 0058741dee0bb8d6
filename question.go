package memstat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/stats"
)

// A question is options that have been checked for one model. This file is the one place that checks them.
type question struct {
	Options // with their defaults
	model   *load.Model
	spec    sizes.Spec
	log     *sizes.Log // nil unless the traffic is a file
	// usual, if set, takes the place of the format's default target. It does not count as named.
	usual string
}

// The most streams and sockets.
const (
	maxStreams = 1024
	maxSockets = 256
)

var precisions = map[string]graph.DType{
	"": graph.Undefined, "f32": graph.Float32, "f16": graph.Float16, "bf16": graph.BFloat16,
}

// ask checks options for a model that is alone in its process.
func (m *Model) ask(o Options) (*question, error) {
	questions, err := askAll([]*Model{m}, o)
	if err != nil {
		return nil, err
	}
	return questions[0], nil
}

// askAll checks options for the models of one process, and gives each its share of the sizes and the traffic.
func askAll(models []*Model, o Options) (questions []*question, err error) {
	if err := o.settle(); err != nil {
		return nil, err
	}
	spec, err := o.spec()
	if err != nil {
		return nil, err
	}
	var loaded []*load.Model
	for _, m := range models {
		loaded = append(loaded, m.loaded)
	}
	loaded = load.Labelled(loaded)
	specs, err := spec.Share(loaded)
	if err != nil {
		return nil, err
	}
	for i, m := range loaded {
		questions = append(questions, &question{Options: o, model: m, spec: specs[i]})
	}
	return questions, readLogs(questions)
}

// settle fills in the defaults, and checks what does not depend on the model.
func (o *Options) settle() (err error) {
	o.Planner = cmp.Or(strings.ToLower(o.Planner), "runtime")
	o.Precision = strings.ToLower(o.Precision)
	o.Streams = cmp.Or(o.Streams, 1)
	o.Sockets = cmp.Or(o.Sockets, 1)
	o.Traffic = cmp.Or(o.Traffic, stats.TrafficMixed)
	if word := strings.ToLower(o.Traffic); word == stats.TrafficMixed || word == stats.TrafficFixed {
		o.Traffic = word
	}
	if _, known := report.Planners[o.Planner]; !known {
		return fmt.Errorf("unknown planner %q; choose runtime or best", o.Planner)
	}
	if _, known := precisions[o.Precision]; !known {
		return fmt.Errorf("unknown precision %q; choose f32, f16 or bf16", o.Precision)
	}
	if o.Streams < 1 || o.Streams > maxStreams || o.Sockets < 1 || o.Sockets > maxSockets {
		return fmt.Errorf("cannot have %d streams on %d sockets; use 1 to %d streams and 1 to %d sockets",
			o.Streams, o.Sockets, maxStreams, maxSockets)
	}
	if slices.ContainsFunc([]*int64{o.Base, o.RAM, o.Flash}, func(size *int64) bool { return size != nil && *size < 0 }) {
		return errors.New("the base and the limits cannot be negative")
	}
	if o.Debug != nil {
		return o.Debug.Check()
	}
	o.Debug, err = debugcaps.FromEnv()
	return err
}

// readLogs gives each model its columns of the traffic's file, if there is one. One that has none there gets any mix of sizes.
func readLogs(questions []*question) error {
	path := questions[0].Traffic
	if path == stats.TrafficMixed || path == stats.TrafficFixed {
		return nil
	}
	var unread []error
	for _, q := range questions {
		err := q.readLog(path)
		if errors.Is(err, sizes.ErrNoColumn) {
			q.Traffic = stats.TrafficMixed
			unread = append(unread, err)
		} else if err != nil {
			return fmt.Errorf("the traffic in %s: %w", path, err)
		}
	}
	if len(unread) == len(questions) {
		return fmt.Errorf("the traffic in %s: %w", path, unread[0])
	}
	return nil
}

func (q *question) readLog(path string) error {
	if q.Static {
		return errors.New("a model whose sizes are fixed before compiling serves only those; leave out one or the other")
	}
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("%w; the traffic is mixed, fixed, or a CSV file of requests", errors.Unwrap(err))
	}
	defer file.Close()
	dims := slices.Concat(q.model.Dims(), slices.Sorted(maps.Keys(q.spec.Mentioned())))
	q.log, err = sizes.ReadLog(file, dims, q.model.Label()+":")
	return err
}

// needsManagers reports whether the options ask for something that a default target may not do.
func (q *question) needsManagers() bool {
	return q.Managers || q.Debug.StatisticsLevel != debugcaps.LevelOff || q.Sockets > 1
}

// setups returns the named runtime's setup, or else that of each runtime that reads the model
// and takes the options, the default first.
func (q *question) setups() (setups []report.Setup, err error) {
	runtimes := all.For(q.model.Format())
	if name := cmp.Or(q.Target, q.usual); name != "" {
		runtimes = make([]*target.Runtime, 1)
		if runtimes[0], err = all.Lookup(name); err != nil {
			return nil, err
		}
	}
	if at := slices.IndexFunc(runtimes, func(r *target.Runtime) bool { return r.Managers }); at > 0 && (q.needsManagers() || q.Reorder) {
		runtimes[0], runtimes[at] = runtimes[at], runtimes[0]
	}
	var refusals []string
	for _, runtime := range runtimes {
		if setup, err := q.setup(runtime); err != nil {
			refusals = append(refusals, err.Error())
		} else {
			setups = append(setups, setup)
		}
	}
	if setups == nil {
		return nil, errors.New(strings.Join(slices.Compact(refusals), "; and "))
	}
	return setups, nil
}

// setup returns the options as one runtime takes them, and as a report records them.
func (q *question) setup(runtime *target.Runtime) (report.Setup, error) {
	s := report.Setup{Named: q.Target != "", Planner: q.Planner, Log: q.log}
	s.Options = target.Options{
		Runtime: runtime, Given: map[string]string{}, Precision: precisions[q.Precision],
		Reorder: q.Reorder, SharedKV: q.SharedKV, Debug: q.Debug,
	}
	s.Sizes.Static = q.Static
	for _, name := range slices.Sorted(maps.Keys(q.Settings)) {
		s.Given[strings.ToLower(name)] = q.Settings[name]
	}
	for _, name := range q.DisablePasses {
		s.DisablePasses = append(s.DisablePasses, strings.ToLower(name))
	}
	s.Recorded = stats.Options{
		StreamsCount: q.Streams, SocketsCount: q.Sockets, Static: q.Static, Precision: q.Precision, Reorder: q.Reorder,
		DisabledPasses: append([]string{}, s.DisablePasses...), Entry: q.model.Entry, Traffic: q.Traffic, BaseBytes: q.Base,
	}
	if q.SharedKV {
		s.Recorded.KV = "shared"
	}
	if _, err := runtime.Settle(s.Given, q.model.Graph); err != nil || q.model.Graph == nil {
		return s, err
	}
	return s, checkPasses(s.Options)
}

// checkPasses refuses to change what the runtime's passes do, where it has no such passes.
func checkPasses(how target.Options) error {
	runtime := how.Runtime
	if how.Precision != graph.Undefined && !runtime.Precisions {
		others := all.Names(func(r *target.Runtime) bool { return r.Precisions })
		return fmt.Errorf("the %s target cannot change precision; use the %s target", runtime.Name, target.Or(others))
	}
	for _, name := range how.DisablePasses {
		if runtime.Passes == nil {
			return noPasses(runtime)
		}
		if !slices.Contains(runtime.Passes, name) {
			return fmt.Errorf("unknown pass %q; the passes of %s are %s", name, runtime.Name, strings.Join(runtime.Passes, ", "))
		}
	}
	return nil
}

func noPasses(runtime *target.Runtime) error {
	others := all.Names(func(r *target.Runtime) bool { return r.Passes != nil })
	return fmt.Errorf("the %s target has no passes; use the %s target", runtime.Name, target.Or(others))
}

// scenario compiles the model at some sizes, for the named runtime or the default.
func (q *question) scenario(ctx context.Context, spec sizes.Spec) (*report.Scenario, error) {
	setups, err := q.setups()
	if err != nil {
		return nil, err
	}
	s, err := report.New(ctx, q.model, setups[0], spec)
	if len(setups) == 1 || !q.mayFallBack(s) {
		return s, err
	}

	// A TFLite file that no microcontroller can run is most likely meant for a phone.
	other := setups[1]
	other.Notes = []string{fmt.Sprintf("The target is %s, as %s cannot run this model.", other.Runtime.Name, setups[0].Runtime.Name)}
	if err == nil {
		other.Notes[0] += " " + s.Program.Rejected
	}
	if instead, err := report.New(ctx, q.model, other, spec); err == nil && instead.Program.Rejected == "" {
		return instead, nil
	}
	return s, err
}

// mayFallBack reports whether a model whose default runtime gave this scenario, or none, may be meant for another.
func (q *question) mayFallBack(s *report.Scenario) bool {
	if q.model.Format() != graph.TFLite || q.model.InSource || q.needsManagers() {
		return false
	}
	return s == nil || s.Program.Rejected != "" && !s.Program.UnsafePlan
}

// start begins some work on another core, and returns the function that waits for its result.
// For a large model that function does the work itself, so that only one compilation takes memory at a time.
func start[T any](q *question, work func() T) (wait func() T) {
	wait = sync.OnceValue(work)
	if !q.model.IsLarge() {
		go wait()
	}
	return wait
}
