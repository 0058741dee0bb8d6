// Memstat tells how much RAM a neural network will take on its runtime, why, and how to lower it.
//
// Usage:
//
//	memstat FILE... [flags]
//	memstat COMMAND FILE [flags]
//
// Run "memstat --help" for the commands and for examples.
package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/trace"
)

// The exit statuses.
const (
	exitOK          = 0
	exitNo          = 1 // over a limit, grown too much, a model that would not load, an invalid plan
	exitBadInput    = 2
	exitInterrupted = 130 // as a shell reports Ctrl-C
)

// version is set by the linker in a release.
var version string

func main() {
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
	os.Exit(run(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}

// run is the whole command. Ending ctx acts as Ctrl-C does.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	out := &checkedWriter{Writer: stdout}
	a := &app{stdout: out, stderr: stderr, stdoutIsTerminal: isTerminal(stdout)}
	a.options.Stdout = out
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(out)
	root.SetErr(stderr)
	err := root.ExecuteContext(ctx)
	if err = cmp.Or(out.err, err); err == nil {
		return exitOK
	}
	return a.fail(err, args)
}

// app is the state of one run of the command.
type app struct {
	stdout, stderr   io.Writer
	stdoutIsTerminal bool

	output      // where the result goes, and in which format
	options     memstat.Options
	entry       string
	level       int
	tracePath   string
	dumpReplace bool // OpenVINO's dump on standard output stands in for the table
}

// warn prints a message on standard error.
func (a *app) warn(format string, args ...any) {
	fmt.Fprintf(a.stderr, "memstat: %s\n", page.Printable(fmt.Sprintf(format, args...)))
}

func (a *app) rootCommand() *cobra.Command {
	root := a.reportCommand()
	root.Version = buildVersion()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SuggestionsMinimumDistance = 2
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError{cmd, err} })
	root.AddCommand(a.tuneCommand(), a.shrinkCommand(), a.fitCommand(), a.sweepCommand(), a.diffCommand(), a.planCommand(),
		a.verifyCommand(), a.showCommand(), a.tensorsCommand(), a.targetsCommand(), a.passesCommand(), a.runCommand(),
		measureCommand(), a.workloadCommand())
	return root
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(version, info.Main.Version, "(devel)")
	}
	return cmp.Or(version, "(devel)")
}

// An action is what a command does with the files that it is given.
type action func(cmd *cobra.Command, files []string) error

// command completes a command that takes the files named in its Use and prints one result, in
// the formats that every result has or in one of the others given. Whatever can be
// checked before the work is checked first.
func (a *app) command(cmd *cobra.Command, work action, otherFormats ...string) *cobra.Command {
	formats := append([]string{"table", "json", "csv", "markdown"}, otherFormats...)
	flags := cmd.Flags()
	flags.SortFlags = false
	choice(cmd, &a.formatName, "format", "how to print the result", formats...)
	if flags.Lookup("output") == nil {
		flags.StringVarP(&a.path, "output", "o", "", "write the result to `FILE`, in the format of its extension")
	}
	flags.Var(setter(a.addAlso), "also", "write the result to `FILE` too, in the format of its extension")
	flags.StringVar(&a.tracePath, "trace", "", "write a timeline of memstat's own work to `FILE.json`, for Perfetto")
	cmd.Args = checkArgs
	cmd.RunE = func(cmd *cobra.Command, files []string) (err error) {
		if a.options.Debug, err = debugcaps.FromEnv(); err != nil {
			return err
		}
		if err := a.protect(append(slices.Clip(files), a.options.Traffic)...); err != nil {
			return err
		}
		if err := cmp.Or(a.chooseFormat(formats), checkExtension(a.tracePath, ".json")); err != nil {
			return usageError{cmd, err}
		}
		if err := cmp.Or(a.applyLevel(cmd), a.checkOutputs("")); err != nil {
			return err
		}
		return a.traced(func() error { return work(cmd, files) })
	}
	return cmd
}

// checkArgs expects a file for each word of the command's Use after its name, and any more after one that ends in dots.
func checkArgs(cmd *cobra.Command, args []string) error {
	want := strings.Fields(strings.TrimSuffix(cmd.Use, "..."))[1:]
	if len(args) > 0 && !cmd.HasParent() {
		if _, err := os.Stat(args[0]); err != nil && len(args) > 1 && filepath.Ext(args[0]) == "" {
			message := fmt.Sprintf("unknown command %q", args[0])
			if similar := cmd.SuggestionsFor(args[0]); len(similar) > 0 {
				message += fmt.Sprintf("; did you mean %q?", similar[0])
			}
			return usageError{cmd, errors.New(message)}
		}
	}
	switch {
	case len(args) < len(want):
		return usageError{cmd, fmt.Errorf("%s is missing: %s", want[len(args)], cmd.UseLine())}
	case len(args) > len(want) && !strings.HasSuffix(cmd.Use, "..."):
		return usageError{cmd, fmt.Errorf("unexpected argument %q: %s", args[len(want)], cmd.UseLine())}
	}
	return nil
}

// applyLevel settles --level and --format against the statistics variables.
func (a *app) applyLevel(cmd *cobra.Command) error {
	if a.level < debugcaps.LevelOff || a.level > debugcaps.LevelRegions {
		return usageError{cmd, fmt.Errorf("--level is %d; choose 0 to %d", a.level, debugcaps.LevelRegions)}
	}
	if !cmd.Flags().Changed("level") {
		a.level = a.options.Debug.StatisticsLevel
	} else if a.options.Debug.StatisticsPath != "" || os.Getenv(debugcaps.LevelVariable) != "" {
		a.options.Debug.StatisticsLevel = a.level
	}
	if a.options.Debug.StatisticsLevel != debugcaps.LevelOff && a.options.Debug.StatisticsFile("") == "" && a.path == "" {
		if a.dumpReplace = a.formatName == ""; !a.dumpReplace {
			a.options.Debug.StatisticsLevel = debugcaps.LevelOff
		}
	}
	return a.options.Debug.Check()
}

// traced runs work, and writes its trace if one is wanted, even if it fails.
func (a *app) traced(work func() error) error {
	if a.tracePath == "" {
		return work()
	}
	var events bytes.Buffer
	if err := trace.Start(&events); err != nil {
		return err
	}
	workErr := work()
	if err := trace.Stop(); err != nil || errors.Is(workErr, errOverInput) {
		return cmp.Or(workErr, err)
	}
	return cmp.Or(writeFile(a.tracePath, func(w io.Writer) error {
		_, err := events.WriteTo(w)
		return err
	}), workErr)
}
