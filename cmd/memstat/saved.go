package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/stats"
)

func (a *app) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show DUMP",
		Short: "Print a saved JSON report or an OpenVINO dump in any format",
		Long: `Print a saved JSON report or an OpenVINO dump in any format.

A dump may be text or CSV, in the middle of a log, or saved again by a spreadsheet.
The name - stands for standard input.`,
		Example: `  memstat show benchmark_app.log
  memstat show mem_Model0.csv --format csv
  memstat show report.json -o report.html`,
	}
	a.addReportFlags(cmd)
	nth := addNthFlag(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		reports, err := readSaved(files[0], cmd.InOrStdin())
		if errors.Is(err, dump.ErrNoReport) {
			err = fmt.Errorf("%w; for a model, leave out the word show", err)
		}
		if err == nil && (*nth != 0 || !slices.Contains([]string{"table", "markdown", "openvino"}, a.format.Name)) {
			reports, err = chooseOne(reports, *nth)
		}
		if err != nil {
			return fileError(files[0], err)
		}
		var results []stats.Result
		var verdict error
		limits := stats.Limits{RAM: a.options.RAM, Flash: a.options.Flash}
		for _, r := range reports {
			r.Level = a.level
			results = append(results, r)
			verdict = cmp.Or(verdict, refusalOf(limits.Check(r)))
		}
		return cmp.Or(a.print(results...), fileError(files[0], verdict))
	}, reportFormats...)
}

func addNthFlag(cmd *cobra.Command) *int {
	return cmd.Flags().Int("nth", 0, "of several dumps in one log, take number `N`, counting from 1")
}

// readSaved reads the reports in a file.
func readSaved(path string, stdin io.Reader) ([]*stats.Report, error) {
	if path == "-" {
		return dump.Read(stdin)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	reports, err := dump.Read(f)
	for _, r := range reports {
		if r.Model == "" { // a CSV dump's is in its name: mem_Model0.csv
			stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
			r.Model = stem[strings.IndexByte(stem, '_')+1:]
		}
	}
	return reports, err
}

// isFile tells a file from a pipe, which can be read only once.
func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func isSaved(path string) bool {
	if path == "-" || !isFile(path) {
		return false
	}
	_, err := readSaved(path, nil)
	return err == nil
}

// chooseOne returns a list of the nth report, or of the only one.
func chooseOne(reports []*stats.Report, nth int) ([]*stats.Report, error) {
	switch {
	case len(reports) == 1 && nth <= 1 && nth >= 0:
		return reports, nil
	case 1 <= nth && nth <= len(reports):
		return reports[nth-1 : nth], nil
	}
	var names []string
	for i, r := range reports[:min(len(reports), 10)] {
		names = append(names, fmt.Sprintf("--nth %d for %s", i+1, r.Model))
	}
	return nil, fmt.Errorf("choose one of the %d dumps here: %s", len(reports), strings.Join(names, ", "))
}
