package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/stats"
)

func (a *app) diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Compare two models, saved reports or OpenVINO dumps",
		Long: `Compare two models, saved reports or OpenVINO dumps, and name the tensors responsible.

The flags apply to both models. A model that is compared with a saved report takes from
it every size and option that no flag sets.`,
		Example: `  memstat diff old.onnx new.onnx --dim batch=1
  memstat diff baseline.json model.onnx --max-ram-growth 2% --format markdown
  memstat diff before.log after.log`,
	}
	var limits memstat.GrowthLimits
	growthFlag(cmd, &limits.RAM, "max-ram-growth", "exit with 1 if the RAM grew by more than `LIMIT`, such as 2% or 64KiB")
	growthFlag(cmd, &limits.Total, "max-growth", "exit with 1 if the total grew by more than `LIMIT`")
	nth := addNthFlag(cmd)
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		// Saved sides come first, since they may say which entry to open.
		var sides [2]memstat.Side
		entry := a.entry
		for i, path := range files {
			saved, err := a.readUnlessModel(cmd, path, *nth)
			if err != nil {
				return fileError(path, err)
			}
			sides[i].Report = saved
			if saved != nil && saved.Options != nil && !cmd.Flags().Changed("entry") {
				entry = saved.Entry
			}
		}
		for i, path := range files {
			if sides[i].Report != nil {
				continue
			}
			m, err := a.open(path, entry)
			if err != nil {
				return fileError(path, err)
			}
			defer m.Close()
			sides[i].Model, a.dumped = m, true
		}
		d, err := memstat.Diff(cmd.Context(), sides[0], sides[1], a.options, limits)
		if err != nil {
			return err
		}
		return a.answer(d)
	})
}

// readUnlessModel returns the report that a file holds, or nil for a model.
func (a *app) readUnlessModel(cmd *cobra.Command, path string, nth int) (*stats.Report, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, nil
	}
	mayBeModel := false
	if isFile(path) {
		model, err := memstat.OpenEntry(path, a.entry)
		if err == nil {
			return nil, model.Close()
		}
		mayBeModel = !errors.Is(err, memstat.ErrNotModel) // it may lack an entry, which the other side can give
	}
	reports, err := readSaved(path, cmd.InOrStdin())
	switch {
	case errors.Is(err, dump.ErrNoReport) && mayBeModel:
		return nil, nil
	case errors.Is(err, dump.ErrNoReport) && isFile(path):
		return nil, fmt.Errorf("not a model, and %w", err)
	case err == nil && len(reports) > 1:
		reports, err = chooseOne(reports, nth)
	}
	if err != nil {
		return nil, err
	}
	reports[0].File = path
	return reports[0], nil
}
