package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/stats"
)

func (a *app) targetsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "targets",
		Short:   "List the runtimes, the files that they read, and their settings",
		Example: "  memstat targets",
	}
	return a.command(cmd, func(*cobra.Command, []string) error {
		list := &stats.TargetList{Targets: memstat.Targets()}
		list.Dims = map[string]int64{}
		return a.print(list)
	})
}

func (a *app) tuneCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tune FILE",
		Short: "Find the runtime and the settings that take the least RAM",
		Long: `Find the runtime and the settings that take the least RAM.

Each option comes with the lines to paste into your program, and with what it costs.
--target and --set pin a choice.`,
		Example: `  memstat tune model.onnx --dim batch=8
  memstat tune model.onnx --dim batch=8 --target onnxruntime --ram 200MiB`,
	}
	var ram *int64
	sizeFlag(cmd, &ram, "ram", "exit with 1 if no option's RAM limit is within `SIZE`")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withModel(files[0], func(s *session) error {
			options, err := s.sizedOptions()
			if err != nil {
				return err
			}
			tuning, err := s.model.Tune(cmd.Context(), options)
			if err != nil {
				return err
			}
			maps.Copy(tuning.Dims, s.sizes)
			verdict := gateTuning(tuning, ram)
			return cmp.Or(a.print(tuning), verdict)
		})
	})
}

// gateTuning holds the option with the least limit to a size, which may be nil.
func gateTuning(tuning *stats.Tuning, ram *int64) error {
	if len(tuning.Options) == 0 {
		return answerNo("no runtime would load the model")
	}
	if ram == nil {
		return nil
	}
	least := slices.MinFunc(tuning.Options, func(a, b stats.Option) int {
		return cmp.Compare(a.RAM.LimitBytes, b.RAM.LimitBytes)
	})
	tuning.Budget = stats.NewBudget(*ram, least.RAM.LimitBytes)
	return ramAnswer(&least.RAM, tuning.Budget)
}

// leadWithTuning puts the best of the target's own options before a report's other advice.
func (s *session) leadWithTuning(ctx context.Context, r *stats.Report) error {
	if r.Format == string(graph.Lifetimes) {
		return nil
	}
	tuning, err := s.Tune(ctx)
	if err != nil || len(tuning.Options) < 2 {
		return err
	}
	best := tuning.Options[0]
	var settings []string
	for _, name := range slices.Sorted(maps.Keys(best.Settings)) {
		if best.Settings[name] != r.Settings[name] {
			settings = append(settings, "--set "+name+"="+best.Settings[name])
		}
	}
	var code []string
	for _, line := range best.How {
		statement, _, _ := strings.Cut(line, "  # ")
		code = append(code, statement)
	}
	const format = "With %s the RAM falls by %s, to %s. In Python, that is %s. See memstat tune for what it costs."
	share := bytesize.Percent(best.SavedBytes, r.RAM.Bytes)
	lowered := bytesize.Format(best.RAM.Bytes)
	sentence := fmt.Sprintf(format, strings.Join(settings, " "), share, lowered, strings.Join(code, " and "))
	r.Advice = slices.Insert(r.Advice, 0, stats.Advice{Text: sentence})
	return nil
}

// readers returns the targets whose runtimes read the model's format.
func (s *session) readers() (names []string) {
	for _, t := range memstat.Targets() {
		if slices.Contains(t.Reads, s.model.Format()) {
			names = append(names, t.Name)
		}
	}
	return names
}

// onTarget returns the model's totals on another target, without the options that belong to this one.
func (s *session) onTarget(ctx context.Context, name string) (*stats.Report, error) {
	o, err := s.sizedOptions()
	if err != nil {
		return nil, err
	}
	other, err := s.model.CompileContext(ctx, memstat.Options{
		Target: name, Dims: o.Dims, Shapes: o.Shapes, Static: o.Static, Streams: o.Streams, SharedKV: o.SharedKV,
		Debug: o.Debug,
	})
	if err != nil {
		return nil, err
	}
	return other.Totals()
}

// addOtherRuntimes gives a report the RAM on each other runtime that reads the model and has a figure for it.
func (s *session) addOtherRuntimes(ctx context.Context, r *stats.Report) {
	for _, name := range s.readers() {
		if name == r.Target {
			continue
		}
		if other, err := s.onTarget(ctx, name); err == nil {
			r.Others = append(r.Others, stats.OtherRuntime{Target: name, RAM: *other.RAM, Loads: *other.Loads})
		}
	}
}
