package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
)

func (a *app) sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep FILE",
		Short: "Show how memory grows with one or more dimensions",
		Long: `Show how memory grows with one or more dimensions.

Give --dim a list (128,256,512) or a range that includes both ends: 1..8, in steps as
128..512:64, or by a factor as 1..1024:x2. Several lists give every combination.
With no list, the points are the requests of --traffic FILE.csv.`,
		Example: `  memstat sweep model.onnx --dim batch=1 --dim seq=128,256,512
  memstat sweep model.onnx --dim batch=1..16:x2 --dim seq=64..512:64 -o growth.html
  memstat sweep model.onnx --dim batch=1 --dim seq=32,512,64,384 --replay`,
	}
	replay := cmd.Flags().Bool("replay", false, "feed the points in order to one set of managers, as a server would")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withModel(files[0], func(m *memstat.Model) error {
			line := a.progress(300 * time.Millisecond)
			how := memstat.SweepOptions{Replay: *replay}
			how.Progress = func(done, all int) { line.show("point %d of %d", done, all) }
			sweep, err := m.Sweep(cmd.Context(), a.options, how)
			line.clear()
			if err != nil {
				return err
			}
			a.dumped = true
			return a.print(sweep)
		})
	}, "html")
}
