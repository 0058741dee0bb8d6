package main

import (
	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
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
		Short: "Find the runtime and the settings that need the lowest limit",
		Long: `Find the runtime and the settings that need the lowest limit.

Each option comes with the lines to paste into your program, and with what it costs.
--target and --set pin a choice.`,
		Example: `  memstat tune model.onnx --dim batch=8
  memstat tune model.onnx --dim batch=8 --target onnxruntime --ram 200MiB`,
	}
	a.option(cmd, "ram", "exit with 1 if no option's RAM limit is within `SIZE`")
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withModel(files[0], func(m *memstat.Model) error {
			done := a.searching("settings")
			tuning, err := m.Tune(cmd.Context(), a.options)
			done()
			if err != nil {
				return err
			}
			return a.answer(tuning)
		})
	})
}
