package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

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
			line.clear()
			if err != nil {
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
