package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

// A growthLimit returns how many bytes a figure may grow by.
type growthLimit func(old int64) int64

func growthFlag(cmd *cobra.Command, limit *growthLimit, name, usage string) {
	cmd.Flags().Var(setter(func(text string) (err error) {
		*limit, err = parseGrowth(text)
		return err
	}), name, usage)
}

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
	var total, ram growthLimit
	growthFlag(cmd, &ram, "max-ram-growth", "exit with 1 if the RAM grew by more than `LIMIT`, such as 2% or 64KiB")
	growthFlag(cmd, &total, "max-growth", "exit with 1 if the total grew by more than `LIMIT`")
	nth := addNthFlag(cmd)
	a.addModelFlags(cmd)
	return a.command(cmd, func(cmd *cobra.Command, files []string) error {
		sides := []*side{{path: files[0]}, {path: files[1]}}
		for _, s := range sides {
			if err := a.readUnlessModel(cmd, s, *nth); err != nil {
				return fileError(s.path, err)
			}
			if ram != nil && s.report != nil && s.report.RAM == nil {
				return fmt.Errorf("%s: there is no RAM for --max-ram-growth to compare: %w", s.path, errSaveAgain)
			}
		}
		if err := a.compileSides(cmd, sides, ram != nil); err != nil {
			return err
		}
		d := stats.Compare(sides[0].report, sides[1].report)
		verdict := a.gateDiff(d, total, ram)
		if ram != nil {
			verdict = cmp.Or(rejection(&sides[1].report.Header, sides[1].report.Loads), verdict)
		}
		return cmp.Or(a.print(d), verdict)
	})
}

// gateDiff applies the limits, which may be nil, and returns the answer if it is no.
func (a *app) gateDiff(d *stats.Diff, total, ram growthLimit) error {
	var answers []error
	if total != nil {
		within := d.LimitGrowth(total(d.Total.OldBytes))
		if !within {
			answers = append(answers, overBy("grew too much", d.Total.NewBytes, d.Budget))
		}
		if d.RAM != nil && within != (d.RAM.Growth() <= total(d.RAM.OldBytes)) {
			a.warn("warning: --max-growth would give the other verdict on the RAM, which went from %s to %s; "+
				"gate on that with --max-ram-growth, or on its size with --ram",
				bytesize.Format(d.RAM.OldBytes), bytesize.Format(d.RAM.NewBytes))
		}
	}
	if ram != nil {
		d.RAMBudget = stats.NewBudget(sat.Sum(d.RAM.OldBytes, ram(d.RAM.OldBytes)), d.RAM.NewBytes)
		if d.RAMBudget.Exceeded() {
			answers = append(answers, overBy("the RAM grew too much", d.RAM.NewBytes, d.RAMBudget))
		}
	}
	return cmp.Or(answers...)
}

// A side is one of the two files of a diff.
type side struct {
	path   string
	report *stats.Report // nil for a model, until it is compiled
	dims   []string      // of a model
}

// readUnlessModel gives a side the report that its file holds, if it holds one.
func (a *app) readUnlessModel(cmd *cobra.Command, s *side, nth int) error {
	info, err := os.Stat(s.path)
	if err == nil && info.IsDir() {
		return nil
	}
	mayBeModel := false
	if isFile(s.path) {
		model, err := memstat.OpenEntry(s.path, a.model.entry)
		if err == nil {
			return model.Close()
		}
		mayBeModel = !errors.Is(err, memstat.ErrNotModel) // it may lack an entry, which the other side can give
	}
	reports, err := readSaved(s.path, cmd.InOrStdin())
	switch {
	case errors.Is(err, dump.ErrNoReport) && mayBeModel:
		return nil
	case errors.Is(err, dump.ErrNoReport) && isFile(s.path):
		return fmt.Errorf("not a model, and %w", err)
	case err == nil && len(reports) > 1:
		reports, err = chooseOne(reports, nth)
	}
	if err != nil {
		return err
	}
	s.report = reports[0]
	s.report.File = s.path
	return nil
}

// compileSides reports on the sides that are models, in the way of a side that was saved.
func (a *app) compileSides(cmd *cobra.Command, sides []*side, gatesRAM bool) error {
	var savedDims map[string]int64
	for _, s := range sides {
		if s.report != nil {
			a.model.adopt(cmd, s.report)
			savedDims = s.report.Dims
		}
	}
	for _, s := range sides {
		if s.report == nil {
			model, err := memstat.OpenEntry(s.path, a.model.entry)
			if err != nil {
				return fileError(s.path, err)
			}
			s.dims = model.Dims()
			model.Close()
		}
	}
	for i, own := range sides {
		if own.report != nil {
			continue
		}
		err := a.withModel(own.path, func(s *session) (err error) {
			s.settleDims(own.dims, sides[1-i].dims, savedDims)
			if gatesRAM {
				if err := s.requireTarget(cmd.Context()); err != nil {
					return err
				}
			}
			if err := s.resize(nil, false); err != nil {
				return err
			}
			own.report, err = s.report()
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// settleDims drops the dimensions that are meant for the other model, and adds the saved ones that no flag sets.
func (s *session) settleDims(own, others []string, saved map[string]int64) {
	helpers := s.helpers()
	for _, name := range others {
		if !slices.Contains(own, name) && !helpers[name] {
			delete(s.formulas, name)
		}
	}
	for name, size := range saved {
		_, isSet := s.formulas[name]
		wanted := slices.Contains(own, name) && !s.flags.shapesGiven || helpers[name]
		if !isSet && wanted {
			s.formulas[name] = strconv.FormatInt(size, 10)
		}
	}
}

// adopt takes each option that no flag sets from a saved report, as far as the report knows it.
func (m *modelFlags) adopt(cmd *cobra.Command, saved *stats.Report) {
	m.shapesGiven = len(m.shapes) > 0
	if saved.Activations == nil { // a dump says nothing of how its model was compiled
		return
	}
	o := &m.options
	o.Target = cmp.Or(o.Target, saved.Target)
	o.Planner = cmp.Or(o.Planner, saved.Planner)
	o.Streams = cmp.Or(o.Streams, len(saved.Streams))
	o.Sockets = cmp.Or(o.Sockets, len(saved.WeightsCache))
	if saved.Options == nil {
		return
	}
	given := cmd.Flags().Changed
	if !given("static") {
		o.Static = saved.Static
	}
	if !given("reorder") {
		o.Reorder = saved.Reorder
	}
	if !given("entry") {
		m.entry = saved.Entry
	}
	m.kv = cmp.Or(m.kv, saved.KV)
	var shapes []shapeFlag
	for _, shape := range saved.Shapes {
		shapes = append(shapes, fixedShape(shape.Tensor, shape.Sizes))
	}
	m.shapes = append(shapes, m.shapes...) // a later one wins

	if !strings.EqualFold(o.Target, saved.Target) { // the rest belongs to one runtime
		return
	}
	if !given("disable-pass") {
		o.DisablePasses = saved.DisabledPasses
	}
	o.Precision = cmp.Or(o.Precision, saved.Precision)
	for name, value := range saved.Settings {
		// What the old file said of itself is no option: the new file speaks for itself.
		if _, isSet := o.Settings[name]; !isSet && !slices.Contains(saved.SettingsFromFile, name) {
			o.Settings[name] = value
		}
	}
}
