package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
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
	budget, nth := a.addReportFlags(cmd), addNthFlag(cmd)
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
		for _, r := range reports {
			results, verdict = append(results, r), cmp.Or(verdict, a.settle(r, *budget))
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

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare two models, saved reports or OpenVINO dumps",
		Long: `Compare two models, saved reports or OpenVINO dumps, and name the tensors responsible.

The flags apply to both models. A model that is compared with a saved report takes from
it any dimension that no flag sets.`,
		Example: `  memstat diff old.onnx new.onnx --dim batch=1
  memstat diff baseline.json model.onnx --max-growth 2% --format markdown
  memstat diff before.log after.log`,
	}
	var growth func(total int64) int64
	cmd.Flags().Var(setter(func(text string) (err error) {
		growth, err = parseGrowth(text)
		return err
	}), "max-growth", "exit with 1 if the total grew by more than `LIMIT`, such as 2% or 64KiB")
	nth := addNthFlag(cmd)
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		reports, err := a.readPair([2]string(files), cmd.InOrStdin(), *nth)
		if err != nil {
			return err
		}
		d := stats.Compare(reports[0], reports[1])
		within := growth == nil || d.LimitGrowth(growth(d.Total.OldBytes))
		if err := a.print(d); err != nil || within {
			return err
		}
		return overBy("grew too much", d.Total.NewBytes, d.Budget)
	})
}

// readPair reads the saved reports first, and then compiles the models.
func (a *app) readPair(paths [2]string, stdin io.Reader, nth int) (reports [2]*stats.Report, err error) {
	var dims [2][]string
	saved := map[string]int64{}
	for i, path := range paths {
		if reports[i], dims[i], err = readUnlessModel(path, stdin, nth); err != nil {
			return reports, fileError(path, err)
		} else if reports[i] != nil {
			maps.Copy(saved, reports[i].Dims)
		}
	}
	for i, path := range paths {
		if reports[i] != nil {
			continue
		}
		err := a.withModel(path, func(s *session) (err error) {
			for _, name := range dims[1-i] {
				if !slices.Contains(dims[i], name) && !s.isHelper(name) {
					delete(s.formulas, name) // meant for the other model
				}
			}
			for name, size := range saved {
				if _, set := s.formulas[name]; !set && (slices.Contains(dims[i], name) && len(a.model.shapes) == 0 || s.isHelper(name)) {
					s.formulas[name] = strconv.FormatInt(size, 10)
				}
			}
			if err = s.resize(nil, false); err == nil {
				reports[i], err = s.report()
			}
			return err
		})
		if err != nil {
			return reports, err
		}
	}
	return reports, nil
}

// readUnlessModel returns the report that a file holds, or else the dimensions of its model.
func readUnlessModel(path string, stdin io.Reader, nth int) (*stats.Report, []string, error) {
	var modelErr error
	if isFile(path) {
		var model *memstat.Model
		if model, modelErr = memstat.Open(path); modelErr == nil {
			defer model.Close()
			return nil, model.Dims(), nil
		}
	}
	reports, err := readSaved(path, stdin)
	if errors.Is(err, dump.ErrNoReport) && errors.Is(modelErr, memstat.ErrNotModel) {
		err = fmt.Errorf("not a model, and %w", err)
	} else if errors.Is(err, dump.ErrNoReport) {
		err = cmp.Or(modelErr, err)
	}
	if err == nil && len(reports) > 1 {
		reports, err = chooseOne(reports, nth)
	}
	if err != nil {
		return nil, nil, err
	}
	reports[0].File = path
	return reports[0], nil, nil
}
