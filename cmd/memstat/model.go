package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/stats"
)

// modelFlags say how to compile a model.
type modelFlags struct {
	options  memstat.Options   // without the dimensions and shapes
	dimOrder []string          // the names given to --dim
	dims     map[string]string // their formulas
	shapes   []shapeFlag
	// shapesGiven says that flags gave shapes, which then settle the dimensions in place of a saved report.
	shapesGiven bool
	kv          string
	entry       string
	compiled    bool // some model has been, so there will be a dump if one is wanted
}

func (a *app) addModelFlags(cmd *cobra.Command) {
	f, m, o := cmd.Flags(), &a.model, &a.model.options
	m.dims = map[string]string{}
	f.Var(setter(m.setDim), "dim", "set a dimension, as `NAME=N` or a formula: total=past+seq (repeatable)")
	f.Var(setter(func(text string) error {
		shape, err := parseShape(text)
		m.shapes = append(m.shapes, shape)
		return err
	}), "shape", "set a shape, as `TENSOR=1x3x8x8`; * matches any text (repeatable)")
	word(cmd, &o.Target, "target", "the runtime to predict", all.Names(nil)...)
	a.addSetFlag(cmd)
	a.addEntryFlag(cmd)
	word(cmd, &o.Planner, "planner", "the planner in the managers", "runtime", "best")
	f.BoolVar(&o.Static, "static", false, "fix the sizes before compiling")
	countFlag(cmd, &o.Streams, "streams", "run `N` requests at once (default 1)")
	countFlag(cmd, &o.Sockets, "sockets", "keep a weights cache on each of `N` CPU sockets (default 1)")
	word(cmd, &o.Precision, "precision", "the type to compute in", "f32", "f16", "bf16")
	choice(cmd, &m.kv, "kv", "a KV cache's past and present buffers", "separate", "shared")
	f.BoolVar(&o.Reorder, "reorder", false, "search for an order of the nodes with a lower peak")
	f.StringSliceVar(&o.DisablePasses, "disable-pass", nil, "leave out the pass `NAME` of memstat passes (repeatable)")
	var passes []string
	for _, r := range all.Runtimes {
		passes = append(passes, r.Passes...)
	}
	slices.Sort(passes)
	complete(cmd, "disable-pass", slices.Compact(passes))
}

func (a *app) addEntryFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.model.entry, "entry", "", "take the signature, method or model called `NAME`")
}

// addSetFlag adds --set, which completes the settings of the target, or of all if none is named.
func (a *app) addSetFlag(cmd *cobra.Command) {
	o := &a.model.options
	o.Settings = map[string]string{}
	cmd.Flags().Var(setter(func(text string) error {
		name, value, err := cutSetting(text, "arena=off")
		o.Settings[strings.ToLower(strings.TrimSpace(name))] = value
		return err
	}), "set", "change a setting of the target, as `NAME=VALUE` (repeatable; see memstat targets)")
	completeWith(cmd, "set", func() (words []string) {
		for _, r := range all.Runtimes {
			if o.Target != "" && !strings.EqualFold(o.Target, r.Name) {
				continue
			}
			for _, s := range r.Settings {
				words = append(words, s.Name+"="+s.Default(nil))
				for _, value := range s.Values() {
					words = append(words, s.Name+"="+value)
				}
			}
		}
		slices.Sort(words)
		return slices.Compact(words)
	})
}

func (m *modelFlags) setDim(text string) error {
	name, formula, err := cutSetting(text, "seq=128")
	if err != nil {
		return err
	}
	if strings.Contains(name, "=") && strings.Contains(name, ",") {
		return errors.New("give each dimension a --dim of its own")
	}
	name = strings.TrimSpace(name)
	if _, again := m.dims[name]; !again {
		m.dimOrder = append(m.dimOrder, name)
	}
	m.dims[name] = formula
	return nil
}

// A session is an open model, compiled at the sizes last asked for.
type session struct {
	*memstat.Compiled // nil until then
	model             *memstat.Model
	flags             *modelFlags
	options           memstat.Options   // of Compiled
	formulas          map[string]string // by dimension
	sizes             map[string]int64  // what they came to
	solving           string            // the dimension that fit varies, if any
}

// withModel opens a file for work, and puts its name in front of any error.
func (a *app) withModel(path string, work func(*session) error) error {
	model, err := memstat.OpenEntry(path, a.model.entry)
	if err != nil && isSaved(path) {
		return fmt.Errorf("%s: this is a saved report or a dump, not a model: use memstat show or memstat diff", path)
	} else if err != nil {
		return fileError(path, err)
	}
	defer model.Close()
	if err := a.protect(model.Files()...); err != nil {
		return err
	}
	if a.debug.StatisticsLevel != debugcaps.LevelOff {
		if err := a.checkOutputs(a.debug.StatisticsFile(model.Name())); err != nil {
			return err
		}
	}
	s := &session{model: model, flags: &a.model, options: a.model.options, formulas: maps.Clone(a.model.dims)}
	s.options.SharedKV, s.options.Debug, s.options.Stdout = a.model.kv == "shared", a.debug, a.stdout
	err = s.withHint(work(s))
	if _, no := errors.AsType[answerNo](err); (err == nil || no) && s.Compiled != nil {
		err = cmp.Or(s.Close(), err)
	}
	return fileError(path, err)
}

// withCompiled is withModel for work at the sizes that the flags give.
func (a *app) withCompiled(path string, work func(*session) error) error {
	return a.withModel(path, func(s *session) error {
		if err := s.resize(nil, false); err != nil {
			return err
		}
		return work(s)
	})
}

func fileError(path string, err error) error {
	if pe, ok := err.(*fs.PathError); ok && pe.Path == path {
		err = pe.Err
	}
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}

// sizedOptions returns the options at the sizes that the formulas now come to.
func (s *session) sizedOptions() (memstat.Options, error) {
	options := s.options
	sizes, shapes, err := resolveSizes(s.formulas, s.flags.shapes)
	if err != nil {
		return options, err
	}
	s.sizes = sizes
	options.Shapes = shapes
	options.Dims = maps.Clone(sizes)
	for name := range s.helpers() {
		delete(options.Dims, name)
	}
	return options, nil
}

// resize gives some dimensions values in place of the flags', and works out the formulas again.
// A replay keeps what the managers hold.
func (s *session) resize(values map[string]int64, replay bool) error {
	for name, value := range values {
		s.formulas[name] = strconv.FormatInt(value, 10)
	}
	options, err := s.sizedOptions()
	if err != nil {
		return err
	}
	sameShapes := slices.EqualFunc(options.Shapes, s.options.Shapes, func(a, b memstat.Shape) bool {
		return slices.Equal(a.Sizes, b.Sizes)
	})
	switch {
	case s.Compiled != nil && sameShapes && replay:
		return asSizeError(s.Replay(options.Dims))
	case s.Compiled != nil && sameShapes:
		return asSizeError(s.Bind(options.Dims))
	case s.Compiled != nil && replay:
		return errors.New("--replay needs one compiled model, so it cannot vary a --shape")
	}
	compiled, err := s.model.Compile(options)
	if err == nil {
		s.Compiled, s.options, s.flags.compiled = compiled, options, true
	}
	return asSizeError(err)
}

// report is Report with the user's own dimensions among the model's.
func (s *session) report() (*stats.Report, error) { return s.withSizes(s.Report()) }

func (s *session) withSizes(r *stats.Report, err error) (*stats.Report, error) {
	if err == nil {
		maps.Copy(r.Dims, s.sizes)
	}
	return r, err
}
