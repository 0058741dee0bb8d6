package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/stats"
)

// reportFormats are those that only a report has.
var reportFormats = []string{"baseline", "html", "pprof", "openvino", "openvino-csv"}

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "memstat FILE...",
		Long: `memstat tells how much RAM a neural network will take on its runtime, why, and how to
lower it. It reads only the model's structure, and runs nothing.

FILE is an ONNX, OpenVINO IR, TFLite or ExecuTorch model, a folder or bundle that holds one, a
C array, or a CSV of lifetimes with the columns id,lower,upper,size. Several files are one
process; --dim and --shape then take a file's name as a prefix, as in det:height=736. A SIZE is
bytes, or has a unit: 256KiB, 8GB.

Exit status: 0 fine; 1 the answer is no, such as over the RAM; 2 bad input, or it cannot tell.`,
		Example: `  memstat model.onnx --target onnxruntime --dim batch=1 --dim seq=128
  memstat encoder.onnx decoder.onnx --traffic requests.csv --base 200MiB
  memstat model.tflite --ram 256KiB --flash 1MiB
  memstat model.xml --shape input=1x3x224x224 --streams 4 -o report.html
  OV_CPU_MEMORY_STATISTICS_PATH=cout memstat model.onnx     # OpenVINO's own dump`,
	}
	a.addModelFlags(cmd)
	a.addReportFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		// A format gets as much advice as it has room for.
		forPeople := slices.Contains([]string{"table", "markdown", "html"}, a.format.Name) && !a.dumpReplace
		a.options.OtherRuntimes = forPeople || a.also != nil
		a.options.SkipAdvice = !a.options.OtherRuntimes && a.format.Name != "json"
		a.options.Managers = strings.HasPrefix(a.format.Name, "openvino")
		a.dumped = true
		if len(files) > 1 && slices.Contains([]string{"pprof", "openvino", "openvino-csv"}, a.format.Name) {
			return fmt.Errorf("the %s format shows one model; give one file, or choose another format", a.format.Name)
		}
		// Only people get guesses, and only if nothing is gated or dumped.
		mayGuess := forPeople && a.options.RAM == nil && a.options.Flash == nil && a.options.Debug.StatisticsLevel == debugcaps.LevelOff
		return a.withModels(files, func(models []*memstat.Model) error {
			r, err := a.reportOn(cmd.Context(), models)
			if err == nil || !mayGuess || memstat.Describe(err).Kind != memstat.KindMissingSizes {
				return a.report(r, err)
			}
			usual, err := memstat.Usual(cmd.Context(), models, a.options)
			if err != nil {
				return err
			}
			return a.print(usual)
		})
	}, reportFormats...)
}

func (a *app) addReportFlags(cmd *cobra.Command) {
	a.option(cmd, "ram", "exit with 1 if the RAM limit, or the arena to declare, is more than `SIZE`")
	a.option(cmd, "flash", "exit with 1 if the model's files are more than `SIZE`")
	cmd.Flags().IntVar(&a.level, "level", 1,
		"print `N` levels of detail: 2 adds the total, the plans, the managers and the whole peak, 3 every region")
}

func (a *app) reportOn(ctx context.Context, models []*memstat.Model) (*stats.Report, error) {
	if len(models) == 1 {
		return models[0].Report(ctx, a.options)
	}
	return memstat.Report(ctx, models, a.options)
}

func (a *app) report(r *stats.Report, err error) error {
	if err != nil {
		return err
	}
	r.Level = a.level
	return a.answer(r)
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
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		a.options.SkipAdvice, a.dumped = true, true
		return a.withModel(files[0], func(m *memstat.Model) error {
			r, err := m.Report(cmd.Context(), a.options)
			if err != nil {
				return err
			}
			return a.print(r.ListTensors(*atPeak))
		})
	})
}
