package main

import (
	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
)

func (a *app) passesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "passes FILE",
		Short: "Show what each compiler pass does to the nodes and the peak",
		Example: `  memstat passes model.onnx --dim batch=1
  memstat passes model.onnx --dim batch=1 --disable-pass fold-constants`,
	}
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withCompiled(cmd.Context(), files[0], func(_ *memstat.Model, c *memstat.Compiled) error {
			passes, err := c.Passes(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(passes)
		})
	})
}
