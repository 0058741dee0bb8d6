package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

func (a *app) planCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Search for the smallest arena, and write each buffer's offset",
		Long: `Search for the smallest arena, and write each buffer's offset.

The search ends at a proved optimum, at the first plan within --capacity, or at the time
limit. Ctrl-C keeps the best plan so far. Without -o, the plan goes to standard output as CSV.`,
		Example: `  memstat plan lifetimes.csv -o plan.csv --capacity 1MiB
  memstat plan model.onnx --dim batch=1 -o plan.csv --time-limit 1m
  memstat plan model.tflite -o planned.tflite --reorder`,
	}
	var options memstat.FileOptions
	var source sourceFlags
	limit := 10 * time.Second
	f := cmd.Flags()
	f.StringVarP(&a.planPath, "output", "o", "",
		"write the plan to `FILE`: a CSV, or a copy of the model with the plan inside (as a C array if .h or .cc)")
	f.BoolVar(&options.InPlace, "in-place", false,
		"in a copy, let a result take the bytes of an input that dies at its node")
	f.BoolVar(&options.Overlap, "overlap", false,
		"as --in-place, and let a result grow into its input; needs --set kernels=")
	a.option(cmd, "ram",
		"stop once the copy's RAM limit is within `SIZE`, and exit with 1 if it never is")
	sizeFlag(cmd, &options.Capacity, "capacity",
		"stop at the first plan within `SIZE`, and exit with 1 if none is found")
	f.Var(setter(func(text string) (err error) {
		limit, err = parseDuration(text)
		return err
	}), "time-limit", "end within `TIME`, reading and writing included (default 10s)")
	f.IntVar(&options.Threads, "threads", 0, "use `N` cores (default all)")
	source.add(cmd)
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		start := time.Now()
		if options.Threads < 0 {
			return usageError{cmd, errors.New("--threads cannot be negative")}
		}
		if err := checkExtension(a.planPath, slices.Concat(planExtensions, carray.Extensions)...); err != nil {
			return usageError{cmd, err}
		}
		a.options.Managers = true
		if a.planTakesStdout() && a.dumpReplace {
			a.options.Debug.StatisticsLevel = debugcaps.LevelOff
		}
		return a.withCompiled(cmd.Context(), files[0], func(m *memstat.Model, c *memstat.Compiled) error {
			if err := a.checkSource(a.planPath, source); err != nil {
				return err
			}
			// Writing takes about as long as reading did.
			ctx, cancel := context.WithDeadline(cmd.Context(), start.Add(limit-limit/50-time.Since(start)))
			defer cancel()
			plan, interrupted, err := a.search(ctx, m, c, options)
			if err != nil {
				return err
			}
			return a.deliver(ctx, plan, source, interrupted)
		})
	})
}

// search plans until ctx ends or Ctrl-C comes, and shows its progress.
func (a *app) search(ctx context.Context, m *memstat.Model, c *memstat.Compiled, options memstat.FileOptions) (plan found, interrupted bool, err error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	line := a.progress(0)
	defer line.clear()
	options.Progress = func(size, bound int64) {
		line.next = time.Time{} // the next plan may be long in coming
		over := bytesize.Percent(size-bound, max(bound, 1))
		line.show("best so far: %s bytes, %s over the bound (Ctrl-C keeps it)", bytesize.Commas(size), over)
	}
	plan, err = a.find(ctx, m, c, options)
	return plan, errors.Is(ctx.Err(), context.Canceled), err
}

// found is a plan, ready to be written.
type found struct {
	summary *stats.Plan
	write   func(io.Writer) error
}

// copyFormats holds, for each extension that asks for a copy of the model, the format that the model must have.
var copyFormats = map[string]string{".pte": "executorch", ".tflite": "tflite", ".lite": "tflite"}

// planExtensions are those of the files that a plan may go in, besides C source.
var planExtensions = []string{".csv", ".txt", ".tflite", ".lite", ".pte"}

// find makes the kind of plan that the output's name asks for.
func (a *app) find(ctx context.Context, m *memstat.Model, c *memstat.Compiled, options memstat.FileOptions) (found, error) {
	extension := strings.ToLower(filepath.Ext(a.planPath))
	format, isCopy := copyFormats[extension]
	if isSource(a.planPath) {
		format, isCopy = copyFormats[".tflite"]
	}
	if isCopy {
		if got := m.Format(); got != format {
			return found{}, fmt.Errorf("only a %s model can be written to a %s file, and this one is %s; write its plan to a CSV file",
				format, extension, got)
		}
		plan, err := c.PlanFile(ctx, options)
		if err != nil {
			return found{}, err
		}
		return found{plan.Summary, plan.WriteModel}, nil
	}
	if options.InPlace || options.Overlap || a.options.RAM != nil {
		return found{}, errors.New("--in-place, --overlap and --ram are for a plan inside a copy of the model: add -o with its extension")
	}
	plan, err := c.Plan(ctx, options.Options)
	if err != nil {
		return found{}, err
	}
	return found{plan.Summary, plan.WriteCSV}, nil
}

// planTakesStdout reports whether the plan's CSV goes to standard output, in place of its summary.
func (a *app) planTakesStdout() bool {
	return (a.planPath == "" || a.planPath == "-") && (a.formatName == "" || a.formatName == "csv")
}

// deliver writes a plan and its summary. A plan over the capacity is kept only after Ctrl-C.
func (a *app) deliver(ctx context.Context, plan found, source sourceFlags, interrupted bool) error {
	summary := plan.summary
	verdict := refusalOf(summary.Gate)
	if interrupted {
		a.warn("interrupted: keeping the best plan so far")
	}
	keep := verdict == nil || interrupted
	switch {
	case a.planPath != "" && a.planPath != "-":
		if keep {
			notes, err := a.writeOutput(ctx, a.planPath, source, plan.write)
			if err != nil {
				return err
			}
			summary.Notes = append(summary.Notes, notes...)
			summary.Output = a.planPath
		}
	case a.planTakesStdout():
		a.warnNotes(summary)
		if !keep {
			return verdict
		}
		best, bound := bytesize.Full(summary.BestBytes), bytesize.Full(summary.LowerBoundBytes)
		a.warn("the plan takes %s; the lower bound is %s", best, bound)
		return cmp.Or(a.printPlan(plan), verdict)
	}
	return cmp.Or(a.print(summary), verdict)
}

// printPlan writes a plan's CSV to standard output. A lifetime list keeps
// its ids as they are, except on a terminal, which they could steer.
func (a *app) printPlan(plan found) error {
	if !a.stdoutIsTerminal {
		return plan.write(a.stdout)
	}
	var text strings.Builder
	err := plan.write(&text)
	for line := range strings.Lines(text.String()) {
		fmt.Fprintln(a.stdout, page.Printable(strings.TrimSuffix(line, "\n")))
	}
	return err
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify PLAN",
		Short: "Check anyone's plan, and name the two buffers that collide",
		Long: `Check anyone's plan, and name the two buffers that collide.

PLAN is a CSV with the columns id,lower,upper,size,offset, or a TFLite model with an offline plan.`,
		Example: `  memstat verify plan.csv --capacity 1MiB
  memstat verify planned.tflite`,
	}
	capacity := new(pack.NoCapacity)
	sizeFlag(cmd, &capacity, "capacity", "the arena's `SIZE`")
	a.addSetFlag(cmd)
	a.addEntryFlag(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		return a.withModel(files[0], func(m *memstat.Model) error {
			verdict, err := m.Verify(cmd.Context(), a.options, *capacity)
			if err != nil {
				return err
			}
			if err := a.print(verdict); err != nil || verdict.Valid {
				return err
			}
			return refusal{stats.No, "the plan is not valid: " + verdict.Fault}
		})
	})
}
