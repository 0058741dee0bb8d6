package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
)

// option adds the flag for one of the library's options, which reads its text. Any words are its choices.
func (a *app) option(cmd *cobra.Command, name, usage string, words ...string) {
	if words != nil {
		usage += ": " + target.Or(words)
	}
	cmd.Flags().Var(setter(func(text string) error { return a.options.Set(name, text) }), name, usage)
	if words != nil {
		complete(cmd, name, words)
	}
}

// switchOption is option for one that is on or off.
func (a *app) switchOption(cmd *cobra.Command, name, usage string) {
	cmd.Flags().BoolFunc(name, usage, func(text string) error { return a.options.Set(name, text) })
}

func (a *app) addModelFlags(cmd *cobra.Command) {
	a.option(cmd, "dim", "set a dimension's largest size, as `NAME=N`, a formula (total=past+seq) or a list (seq=32..256:32)")
	a.option(cmd, "shape", "set a shape, as `TENSOR=1x3x8x8`; * matches any text")
	a.option(cmd, "traffic", "the requests' sizes: mixed, up to those given (default); fixed; or a `FILE`.csv that lists them")
	a.option(cmd, "target", "the runtime to predict", all.Names(nil)...)
	a.addSetFlag(cmd)
	a.addEntryFlag(cmd)
	a.option(cmd, "streams", "run `N` requests at once (default 1)")
	a.option(cmd, "base", "the `SIZE` of your own program, which the limit includes (default: an idle Python, on servers)")
	a.switchOption(cmd, "static", "fix the sizes before compiling")
	a.option(cmd, "sockets", "keep a weights cache on each of `N` CPU sockets (default 1)")
	a.option(cmd, "precision", "the type to compute in", "f32", "f16", "bf16")
	a.option(cmd, "kv", "a KV cache's past and present buffers", "separate", "shared")
	a.option(cmd, "planner", "the planner in the managers", "runtime", "best")
	a.switchOption(cmd, "reorder", "search for an order of the nodes with a lower peak")
	a.option(cmd, "disable-pass", "leave out the pass `NAME` of memstat passes")
	var passes []string
	for _, r := range all.Runtimes {
		passes = append(passes, r.Passes...)
	}
	complete(cmd, "disable-pass", slices.Compact(slices.Sorted(slices.Values(passes))))
}

func (a *app) addEntryFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&a.entry, "entry", "", "take the signature, method or model called `NAME`")
}

// addSetFlag adds --set, which completes the settings of the target, or of all if none is named.
func (a *app) addSetFlag(cmd *cobra.Command) {
	a.option(cmd, "set", "change a setting of the target, as `NAME=VALUE`; see memstat targets")
	completeWith(cmd, "set", func() (words []string) {
		for _, t := range memstat.Targets() {
			if a.options.Target != "" && !strings.EqualFold(a.options.Target, t.Name) {
				continue
			}
			for _, s := range t.Settings {
				for _, value := range append(s.Values, s.Default) {
					words = append(words, s.Name+"="+value)
				}
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(words)))
	})
}

// open opens a model, and makes sure that no output would replace one of its files.
func (a *app) open(path, entry string) (*memstat.Model, error) {
	m, err := memstat.OpenEntry(path, entry)
	if err != nil && isSaved(path) {
		return nil, errors.New("this is a saved report or a dump, not a model: use memstat show or memstat diff")
	} else if err != nil {
		return nil, err
	}
	err = a.protect(m.Files()...)
	if debug := a.options.Debug; err == nil && debug.StatisticsLevel != debugcaps.LevelOff {
		err = a.checkOutputs(debug.StatisticsFile(m.Name()))
	}
	if err != nil {
		return nil, errors.Join(err, m.Close())
	}
	return m, nil
}

// withModel opens a file for work, and puts its name in front of any error.
func (a *app) withModel(path string, work func(*memstat.Model) error) error {
	return a.withModels([]string{path}, func(models []*memstat.Model) error { return work(models[0]) })
}

// withModels opens the files of one process for work.
func (a *app) withModels(paths []string, work func([]*memstat.Model) error) error {
	var models []*memstat.Model
	for _, path := range paths {
		m, err := a.open(path, a.entry)
		if err != nil {
			return fileError(path, err)
		}
		defer m.Close()
		models = append(models, m)
	}
	if len(paths) == 1 { // with several, the library says which an error is about
		return fileError(paths[0], work(models))
	}
	return work(models)
}

// withCompiled is withModel for work at the sizes that the flags give.
func (a *app) withCompiled(ctx context.Context, path string, work func(*memstat.Model, *memstat.Compiled) error) error {
	return a.withModel(path, func(m *memstat.Model) error {
		c, err := m.CompileContext(context.WithoutCancel(ctx), a.options) // an interrupted search still has a plan
		if err != nil {
			return memstat.Explain(ctx, err)
		}
		a.dumped = true
		return closing(c, work(m, c))
	})
}

// closing closes a model whose work gave an answer, which writes any dump, and returns the first error.
func closing(c *memstat.Compiled, err error) error {
	if _, answered := errors.AsType[refusal](err); err == nil || answered {
		return cmp.Or(c.Close(), err)
	}
	return err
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
