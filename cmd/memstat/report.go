package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"
)

// reportFormats are those that only a report has.
var reportFormats = []string{"html", "pprof", "openvino", "openvino-csv"}

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "memstat FILE",
		Long: `memstat tells how much RAM a neural network will take on its runtime, why, and how to
lower it. It reads only the model's structure, and runs nothing.

FILE is an ONNX, OpenVINO IR, TFLite or ExecuTorch model, a folder or bundle that holds one, a
C array, or a CSV of lifetimes with the columns id,lower,upper,size. A SIZE is bytes, or has a
unit: 256KiB, 8GB.

Exit status: 0 fine; 1 the answer is no, such as over the RAM; 2 bad input or usage.`,
		Example: `  memstat model.onnx --target onnxruntime --dim batch=1 --dim seq=128
  memstat model.tflite --ram 256KiB --flash 1MiB
  memstat model.xml --shape input=1x3x224x224 --streams 4 -o report.html
  OV_CPU_MEMORY_STATISTICS_PATH=cout memstat model.onnx     # OpenVINO's own dump`,
	}
	a.addModelFlags(cmd)
	gates := a.addReportFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withCompiled(files[0], func(s *session) error { return a.report(cmd.Context(), s, gates) })
	}, reportFormats...)
}

func (a *app) addReportFlags(cmd *cobra.Command) *gates {
	g := addGateFlags(cmd)
	cmd.Flags().IntVar(&a.level, "level", 1,
		"print `N` levels of detail: 2 adds the managers, the blocks and the whole peak, 3 every region")
	return g
}

// report prints a model's report, with as much advice as the format has room for, and applies the gates.
func (a *app) report(ctx context.Context, s *session, g *gates) error {
	if g.ram != nil {
		if err := s.requireTarget(ctx); err != nil {
			return err
		}
	}
	r, err := s.report()
	if err != nil {
		return err
	}
	if err := g.check(r); err != nil {
		return err
	}
	r.Level = a.level
	forPeople := slices.Contains([]string{"table", "markdown", "html"}, a.format.Name) && !a.dumpReplace
	if forPeople || a.format.Name == "json" {
		if err := s.leadWithTuning(ctx, r); err != nil {
			return err
		}
	}
	if forPeople && s.options.Target == "" {
		s.addOtherRuntimes(ctx, r)
	}
	verdict := a.applyGates(g, r)
	return cmp.Or(a.print(r), verdict)
}

func (a *app) tensorsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tensors FILE",
		Short: "List every tensor, with its shape, size and lifetime",
		Example: `  memstat tensors model.onnx --dim batch=1 --at-peak
  memstat tensors model.tflite -o tensors.csv`,
	}
	atPeak := cmd.Flags().Bool("at-peak", false, "list only the tensors that make the peak, the largest first")
	a.addModelFlags(cmd)
	return a.command(cmd, func(_ *cobra.Command, files []string) error {
		return a.withCompiled(files[0], func(s *session) error {
			r, err := s.report()
			if err != nil {
				return err
			}
			return a.print(r.ListTensors(*atPeak))
		})
	})
}
