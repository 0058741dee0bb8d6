package main

import "github.com/spf13/cobra"

func (a *app) passesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "passes FILE",
		Short: "Show what each compiler pass does to the nodes and the peak",
		Example: `  memstat passes model.onnx --dim batch=1
  memstat passes model.onnx --dim batch=1 --disable-pass fold-constants`,
	}
	a.addModelFlags(cmd)
	return a.command(cmd, func(_ *cobra.Command, files []string) error {
		return a.withCompiled(files[0], func(s *session) error {
			passes, err := s.Passes()
			if err != nil {
				return err
			}
			return a.print(passes)
		})
	})
}
