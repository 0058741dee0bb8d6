package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/stats"
)

// reportFormats are those that only a report has.
var reportFormats = []string{"html", "pprof", "openvino", "openvino-csv"}

func (a *app) reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "memstat FILE",
		Long: `memstat tells how much memory a neural network needs, which tensors make the peak, how
much its runtime wastes, and what the best plan is. It reads only the model's structure.

FILE is an ONNX, OpenVINO IR or TFLite model, an OpenVINO execution graph, or a CSV of
lifetimes with the columns id,lower,upper,size. A SIZE is bytes, or has a unit: 256KiB, 8GB.

Exit status: 0 fine; 1 the answer is no, such as over the budget; 2 bad input or usage.`,
		Example: `  memstat model.onnx --dim batch=1 --dim seq=128
  memstat model.tflite --budget 256KiB
  memstat model.xml --shape input=1x3x224x224 --streams 4 -o report.html
  OV_CPU_MEMORY_STATISTICS_PATH=cout memstat model.onnx     # OpenVINO's own dump`,
	}
	a.addModelFlags(cmd)
	budget := a.addReportFlags(cmd)
	return a.command(cmd, func(_ *cobra.Command, files []string) error {
		return a.withCompiled(files[0], func(s *session) error {
			r, err := s.report()
			if err != nil {
				return err
			}
			verdict := a.settle(r, *budget)
			return cmp.Or(a.print(r), verdict)
		})
	}, reportFormats...)
}

func (a *app) addReportFlags(cmd *cobra.Command) (budget **int64) {
	budget = new(*int64)
	sizeFlag(cmd, budget, "budget", "exit with 1 if the total is more than `SIZE`")
	cmd.Flags().IntVar(&a.level, "level", 1, "print `N` levels of detail: 2 adds the blocks and the whole peak, 3 every region")
	return budget
}

// settle applies the level and the budget, which may be nil, and returns the answer if it is no.
func (a *app) settle(r *stats.Report, budget *int64) error {
	if r.Level = a.level; budget == nil || r.SetBudget(*budget) {
		return nil
	}
	return overBy("over the budget", r.TotalBytes, r.Budget)
}

func overBy(what string, needed int64, b *stats.Budget) answerNo {
	return answerNo(fmt.Sprintf("%s: needed %d bytes, allowed %d, excess %d (%s)", what, needed, b.AllowedBytes, b.ExcessBytes, bytesize.Format(b.ExcessBytes)))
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
