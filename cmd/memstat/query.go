package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/query"
	"github.com/memstat/memstat/stats"
)

func (a *app) sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep FILE",
		Short: "Show how memory grows with one or more dimensions",
		Long: `Show how memory grows with one or more dimensions.

Give --dim a list (128,256,512) or a range that includes both ends: 1..8, in steps as
128..512:64, or by a factor as 1..1024:x2. Several lists give every combination.`,
		Example: `  memstat sweep model.onnx --dim batch=1 --dim seq=128,256,512
  memstat sweep model.onnx --dim batch=1..16:x2 --dim seq=64..512:64 -o growth.html
  memstat sweep model.onnx --dim batch=1 --dim seq=32,512,64,384 --replay`,
	}
	replay := cmd.Flags().Bool("replay", false, "feed the points in order to one set of managers, as a server would")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		axes, err := a.model.axes()
		if err != nil {
			return usageError{cmd, err}
		}
		sweep := query.Sweep
		if *replay {
			sweep = query.Replay
		}
		return a.withModel(files[0], func(s *session) error {
			line := a.progress(300 * time.Millisecond)
			result, err := sweep(cmd.Context(), func(dims map[string]int64) (*stats.Report, error) {
				if err := s.resize(dims, *replay); err != nil {
					return nil, err
				}
				return s.report()
			}, axes, func(done, all int) { line.show("point %d of %d", done, all) })
			if line.clear(); err != nil {
				return err
			}
			return a.print(result)
		})
	}, "html")
}

// axes returns the dimensions that were given several values.
func (m *modelFlags) axes() (axes []query.Axis, err error) {
	if len(m.dimOrder) == 0 {
		return nil, errors.New("give a dimension several values, as in --dim seq=128,256,512")
	}
	for _, name := range m.dimOrder {
		if listOrRange.MatchString(m.dims[name]) {
			axis, err := query.ParseAxis(name, m.dims[name])
			if err != nil {
				return nil, fmt.Errorf("--dim %w", err)
			}
			axes = append(axes, axis)
		}
	}
	return axes, nil
}

func (a *app) fitCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fit FILE",
		Short: "Find the largest batch or context that fits a budget",
		Example: `  memstat fit model.onnx --budget 2GiB --solve batch --dim seq=128
  memstat fit llm.onnx --budget 24GiB --solve past --dim batch=1 --dim seq=1 --dim total=past+seq
  memstat fit model.xml --budget 1GiB --solve n --shape input=n,3,224,224`,
	}
	var budget *int64
	sizeFlag(cmd, &budget, "budget", "the most that the total may be, as a `SIZE` (required)")
	dim := cmd.Flags().String("solve", "", "the dimension `DIM` to make as large as possible (required)")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		if budget == nil || *dim == "" {
			return usageError{cmd, errors.New("fit needs a budget and a dimension, as in --budget 8GiB --solve batch")}
		}
		return a.withModel(files[0], func(s *session) error {
			fit, err := s.fit(cmd.Context(), *dim, *budget)
			if err != nil {
				return err
			}
			if err := a.print(fit); err != nil || fit.Fits {
				return err
			}
			return overBy(fmt.Sprintf("over the budget even at %s=%d", *dim, fit.Dims[*dim]), fit.TotalBytes,
				&stats.Budget{AllowedBytes: *budget, ExcessBytes: fit.TotalBytes - *budget})
		})
	})
}

// fit leaves the model at the size that it finds, for the dump at closing.
func (s *session) fit(ctx context.Context, dim string, budget int64) (*stats.Fit, error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	fit, err := query.Fit(ctx, func(dims map[string]int64) (*stats.Report, error) {
		err := s.resize(dims, false)
		if _, hopeless := errors.AsType[*memstat.UnboundError](err); hopeless {
			giveUp(err)
		}
		if err != nil {
			return nil, err
		}
		return s.withSizes(s.Totals())
	}, dim, budget)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	return fit, s.resize(map[string]int64{dim: fit.Dims[dim]}, false)
}
