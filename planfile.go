package memstat

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// FileOptions say what a plan inside a model's file may do, and when it is good enough.
type FileOptions struct {
	pack.Options
	// InPlace lets a result take the very bytes of an input that dies at its node.
	InPlace bool
	// Overlap includes InPlace, and lets a result grow into such an input.
	// That is safe only with one library of kernels, which the settings must name.
	Overlap bool
	// RAM, if set, ends the search once the copy's RAM limit is within it.
	RAM *int64
}

// FilePlan is a copy of a model's file with a new plan inside.
type FilePlan struct {
	Summary *stats.Plan // BestBytes is what the runtime will need with the plan, kernel scratch included
	model   *Model
	write   func(io.Writer) error
}

// WriteModel writes the copy. The model must still be open.
func (p *FilePlan) WriteModel(w io.Writer) error {
	return p.model.file.Use(func() error { return p.write(w) })
}

// PlanFile is [Compiled.Plan] for a runtime that follows a plan in the model's file. It puts the plan,
// and any new order of the nodes, in a copy, which never needs more memory than the original.
func (c *Compiled) PlanFile(ctx context.Context, o FileOptions) (*FilePlan, error) {
	planner, err := c.filePlanner()
	if err != nil {
		return nil, err
	}
	if len(c.options.Shapes) > 0 || c.options.SharedKV {
		return nil, errors.New("a plan inside a model must be for the tensors as the file has them; " +
			"give no shapes and share no cache, or write a CSV file")
	}
	if o.RAM != nil && c.options.Streams > 1 {
		return nil, fmt.Errorf("a copy's RAM is that of one stream; plan it for one, within the RAM divided by %d",
			c.options.Streams)
	}
	options := target.PlanOptions{Options: o.Options, InPlace: o.InPlace || o.Overlap, Overlap: o.Overlap, RAM: o.RAM}
	options.Original = c.model.file.Reader(*c.model.data)
	planned, err := using(c.model, func() (*target.PlannedFile, error) {
		return planner.PlanFile(ctx, *c.model.data, options)
	})
	if err != nil {
		return nil, err
	}
	if o.RAM != nil && planned.Summary.RAM != nil {
		planned.Summary.RAMBudget = stats.NewBudget(*o.RAM, planned.Summary.RAM.LimitBytes)
	}
	header := c.header(c.now)
	header.Notes = append(header.Notes, planned.Summary.Notes...)
	planned.Summary.Header = header
	planned.Summary.Loads = new(c.now.program.Rejected == "")
	return &FilePlan{Summary: planned.Summary, model: c.model, write: planned.Write}, nil
}

// filePlanner returns the runtime's planner, if it follows plans in files of the model's format.
func (c *Compiled) filePlanner() (target.FilePlanner, error) {
	format := c.model.format()
	follows := func(r *target.Runtime) bool { return r.FollowsPlans && slices.Contains(r.Reads, format) }
	others := all.Names(follows)
	if others == nil {
		return nil, errors.New("a file of this kind cannot hold its plan; write this one's to a CSV file")
	}
	planner, ok := c.now.program.Lowered.(target.FilePlanner)
	if !ok || !follows(c.now.how.Runtime) {
		return nil, fmt.Errorf("the %s target follows no plan inside this model; use the %s target, or write a CSV file",
			c.now.how.Runtime.Name, target.Or(others))
	}
	return planner, nil
}

// TFLitePlan is a TFLite model with an offline plan inside.
type TFLitePlan struct {
	Summary *stats.Plan // BestBytes is what TFLite Micro will need with the plan, kernel scratch included
	file    []byte
}

// WriteTFLite writes the model.
func (p *TFLitePlan) WriteTFLite(w io.Writer) error {
	_, err := w.Write(p.file)
	return err
}

// PlanTFLite is [Compiled.PlanFile] for a TFLite model, with no tensors overlapped. The copy outlives the model.
func (c *Compiled) PlanTFLite(ctx context.Context, o pack.Options) (*TFLitePlan, error) {
	if c.model.format() != graph.TFLite {
		return nil, errors.New("only a TFLite model can hold an offline plan; write this one's to a CSV file")
	}
	plan, err := c.PlanFile(ctx, FileOptions{Options: o})
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	if err := plan.WriteModel(&file); err != nil {
		return nil, err
	}
	return &TFLitePlan{Summary: plan.Summary, file: file.Bytes()}, nil
}

// Verify checks the plan that the file holds against a capacity, which may be [pack.NoCapacity].
// An invalid plan is a verdict, not an error.
func (m *Model) Verify(capacity int64) (*stats.Verdict, error) {
	return m.VerifyWith(nil, capacity)
}

// VerifyWith is [Model.Verify] for a runtime with these settings, in place of those that the file records.
func (m *Model) VerifyWith(settings map[string]string, capacity int64) (*stats.Verdict, error) {
	verdict, err := using(m, func() (*stats.Verdict, error) { return m.verify(settings, capacity) })
	if err != nil {
		return nil, err
	}
	header := m.header()
	header.Notes = verdict.Notes
	verdict.Header = header
	return verdict, nil
}

func (m *Model) verify(settings map[string]string, capacity int64) (*stats.Verdict, error) {
	options := Options{Settings: settings, Debug: &debugcaps.Config{}}
	how, err := options.settle(m)
	switch {
	case err != nil:
		return nil, err
	case m.list != nil:
		return target.VerifyList(m.list, capacity)
	case !how.Runtime.FollowsPlans:
		return nil, target.ErrNoPlan
	}
	ctx := context.Background()
	program, err := m.compile(ctx, how)
	if err != nil {
		return nil, err
	}
	planner, ok := program.Lowered.(target.FilePlanner)
	if !ok {
		return nil, target.ErrNoPlan
	}
	return planner.Verify(ctx, capacity)
}
