package memstat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/shrink"
	"github.com/memstat/memstat/internal/shrink/onnx"
	"github.com/memstat/memstat/internal/shrink/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// A shrinker is how files of one format are made smaller.
type shrinker struct {
	rewrite shrink.Rewrite
	// advise, if set, says quickly whether that would pay for a program with some RAM.
	advise func(context.Context, *target.Program, stats.RAM) []target.Advice
	// planned says that the copy holds a plan, and so is for the runtime that follows one.
	planned bool
	// lossy says that the options which change a model's results apply.
	lossy bool
}

var shrinkers = map[graph.Format]shrinker{
	graph.ONNX:   {rewrite: onnx.Shrink, advise: onnx.Advise, lossy: true},
	graph.TFLite: {rewrite: tflite.Shrink, advise: tflite.Advise, planned: true},
	graph.PTE:    {rewrite: shrink.Plan, planned: true},
}

// DefaultMaxExtraWork is the cap on what a copy may add to a model's arithmetic, in percent, unless another is given.
const DefaultMaxExtraWork = shrink.DefaultMaxExtraWork

// ShrinkOptions say where a copy will be, and what it may do.
type ShrinkOptions struct {
	// Output is the copy's path. Any files of weights that it needs go beside it.
	Output string
	// MaxExtraWork caps what the copy adds to the arithmetic, in percent. If it is nil, [DefaultMaxExtraWork] does.
	MaxExtraWork *float64
	// LastLogits makes a language model give the logits of each row's last token alone.
	LastLogits bool
	// Inexact lets dynamic quantization take its scales from each item of a batch, which changes the results.
	Inexact bool
	// Reports gives the summary a report of the original and of the copy, for a page that maps their memory.
	Reports bool
}

// Shrunk is a copy of a model that takes less RAM.
type Shrunk struct {
	Summary *stats.Shrink // its Output is left for whoever writes the files
	// Files are the copy itself, and then any that it needs beside it. There are none if the Summary has a Gate
	// that is not yes: no copy saves anything, or none is within the RAM. The model must still be open to write them.
	Files []OutputFile
}

// An OutputFile is a file that is ready to be written.
type OutputFile struct {
	Path  string
	Write func(io.Writer) error
}

// Shrink rewrites the model to take less RAM on the same, unmodified runtime. The copy has the same inputs and outputs,
// and unless the options say otherwise gives the same results. It is the one with the lowest limit within the cap
// on extra work or, given a RAM, the cheapest that fits.
func (m *Model) Shrink(ctx context.Context, o Options, how ShrinkOptions) (*Shrunk, error) {
	format, known := shrinkers[m.loaded.Format()]
	options := shrink.Options{RAM: o.RAM, MaxExtraWork: DefaultMaxExtraWork, LastLogits: how.LastLogits, Inexact: how.Inexact}
	if how.MaxExtraWork != nil {
		options.MaxExtraWork = *how.MaxExtraWork
	}
	switch {
	case !known:
		return nil, fmt.Errorf("a file of the format %s cannot be shrunk; give the model as ONNX, TFLite or ExecuTorch", m.Format())
	case how.Output == "":
		return nil, errors.New("a copy needs a path")
	case !(options.MaxExtraWork >= 0):
		return nil, errors.New("the cap on extra work cannot be negative")
	case (how.LastLogits || how.Inexact) && !format.lossy:
		return nil, errors.New("only an ONNX model can keep its last logits alone, or be shrunk inexactly")
	}
	o.Managers = format.planned
	c, err := m.CompileContext(ctx, o)
	if err != nil {
		return nil, Explain(ctx, err)
	}
	if o.RAM != nil {
		if err := c.requireTarget(ctx); err != nil {
			return nil, err
		}
	}
	return load.Use(m.loaded, func() (*Shrunk, error) { return shrinkWith(ctx, format.rewrite, c.now.Fresh(), options, how) })
}

func shrinkWith(ctx context.Context, rewrite shrink.Rewrite, s *report.Scenario, o shrink.Options, how ShrinkOptions) (*Shrunk, error) {
	output := how.Output
	job, err := newJob(ctx, s, o, output)
	if err != nil {
		return nil, err
	}
	outcome, err := rewrite(ctx, job)
	if err != nil {
		return nil, err
	}
	summary := &stats.Shrink{Header: s.Header(), Before: job.Before, After: job.Before, Changes: []string{}, Floor: outcome.Floor}
	best := job.Choose(outcome.Copies)
	if best != nil {
		summary.After, summary.ExtraWorkPercent, summary.Changes = best.RAM, best.ExtraWork, best.Changes
		if best.Floor != "" {
			summary.Floor = best.Floor
		}
		if summary.Advice, err = settingsFor(ctx, s, best, output); err != nil {
			return nil, err
		}
	}
	if how.Reports {
		if err := addReports(ctx, summary, s, best, output); err != nil {
			return nil, err
		}
	}
	if summary.NeedsTarget() {
		const note = "The figures are for %s, the default. What pays there may not on another runtime, so name yours as the target."
		summary.Notes = append(summary.Notes, fmt.Sprintf(note, summary.Target))
	}
	shrunk := &Shrunk{Summary: summary}
	if gate := (stats.Limits{RAM: o.RAM}).Check(summary); gate != nil && gate.Answer != stats.Yes {
		return shrunk, nil
	}
	summary.Notes = append(summary.Notes, best.Notes...)
	for _, f := range slices.Insert(best.Beside, 0, shrink.File{Path: output, Write: best.Write}) {
		write := func(w io.Writer) error { return s.Model.File.Use(func() error { return f.Write(w) }) }
		shrunk.Files = append(shrunk.Files, OutputFile{f.Path, write})
	}
	return shrunk, nil
}

func newJob(ctx context.Context, s *report.Scenario, o shrink.Options, output string) (_ *shrink.Job, err error) {
	if why := s.Program.Rejected; why != "" {
		return nil, &target.NoCopyError{Reason: why}
	}
	m := s.Model
	job := &shrink.Job{
		Options: o, File: m.Data, Original: m.File.Reader(m.Data), Path: m.Path, Output: output, Program: s.Program,
		Read: m.ReadCopy, Measure: s.RAMOf,
	}
	// A scenario may have kept a program that was compiled for other sizes, as it does among the requests of a log.
	if how := s.CompileOptions(); !maps.Equal(how.Sizes.Dims, s.Program.Sizes.Dims) {
		if job.Program, err = target.Compile(ctx, m.Graph, how); err != nil {
			return nil, err
		}
	}
	job.Before, err = s.RAM(ctx)
	return job, err
}

// settingsFor returns the settings of the runtime that would lower a copy's limit further.
func settingsFor(ctx context.Context, s *report.Scenario, c *shrink.Copy, output string) ([]stats.Advice, error) {
	if c.Model == nil {
		return nil, nil
	}
	scenario, err := scenarioOf(ctx, s, c, output)
	if err != nil {
		return nil, err
	}
	return tune.Lead(ctx, scenario)
}

// scenarioOf returns s with a copy in place of its model.
func scenarioOf(ctx context.Context, s *report.Scenario, c *shrink.Copy, output string) (_ *report.Scenario, err error) {
	copied := *s.Model
	copied.Path, copied.Graph, copied.DeclaredArena = output, c.Model, 0
	if c.Model == nil {
		var file bytes.Buffer
		if err := c.Write(&file); err != nil {
			return nil, err
		}
		copied.Data, copied.FileBytes = file.Bytes(), int64(file.Len())
		if copied.Graph, err = s.Model.ReadCopy(copied.Data); err != nil {
			return nil, err
		}
	}
	return report.New(ctx, &copied, s.Setup, s.Spec)
}

// addReports gives a summary the report of the original, and that of the copy unless c is nil.
func addReports(ctx context.Context, summary *stats.Shrink, s *report.Scenario, c *shrink.Copy, output string) (err error) {
	if summary.Original, err = s.Write(ctx, report.Figures, report.Findings{}); err != nil || c == nil {
		return err
	}
	copied, err := scenarioOf(ctx, s, c, output)
	if err != nil {
		return err
	}
	summary.Copy, err = copied.Write(ctx, report.Figures, report.Findings{})
	return err
}

// shrinkAdvice offers to shrink a scenario's model, where that would pay.
func shrinkAdvice(ctx context.Context, s *report.Scenario) ([]stats.Advice, error) {
	s = s.Fresh()
	advise := shrinkers[s.Model.Format()].advise
	if advise == nil {
		return nil, nil
	}
	ram, err := s.RAM(ctx)
	if err != nil {
		return nil, err
	}
	p := *s.Program
	p.Sizes.Dims = s.CompileOptions().Sizes.Dims
	return s.Advise(func() ([]target.Advice, error) { return advise(ctx, &p, ram), nil })
}

// tuneOrShrink is [tune.All], with any advice to shrink the model first.
func tuneOrShrink(ctx context.Context, s *report.Scenario) (*stats.Tuning, error) {
	tuning, err := tune.All(ctx, s)
	if err != nil {
		return nil, err
	}
	advice, err := shrinkAdvice(ctx, s)
	tuning.Advice = append(advice, tuning.Advice...)
	return tuning, err
}
