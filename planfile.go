package memstat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/report"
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
	// RAM, if set, ends the search once the copy's RAM limit is within it. The default is that of the model's options.
	RAM *int64
}

// FilePlan is a copy of a model's file with a new plan inside.
type FilePlan struct {
	Summary *stats.Plan // BestBytes is what the runtime will need with the plan, kernel scratch included
	model   *load.Model
	write   func(io.Writer) error
}

// WriteModel writes the copy. The model must still be open.
func (p *FilePlan) WriteModel(w io.Writer) error {
	return p.model.File.Use(func() error { return p.write(w) })
}

// PlanFile is [Compiled.Plan] for a runtime that follows a plan in the model's file. It puts the plan,
// and any new order of the nodes, in a copy, which never needs more memory than an original that is safe.
// The copy has passed [Model.Verify]. A model that does not load gets none.
func (c *Compiled) PlanFile(ctx context.Context, o FileOptions) (*FilePlan, error) {
	if err := c.useManagers(ctx); err != nil {
		return nil, err
	}
	planner, err := c.filePlanner()
	if err != nil {
		return nil, err
	}
	o.RAM = cmp.Or(o.RAM, c.asked.RAM)
	if o.RAM != nil && c.asked.Base != nil {
		return nil, errors.New("a copy's RAM has no base; take that off the RAM to plan within")
	}
	if len(c.asked.Shapes) > 0 || c.asked.SharedKV {
		return nil, errors.New("a plan inside a model must be for the tensors as the file has them; " +
			"give no shapes and share no cache, or write a CSV file")
	}
	if o.RAM != nil && c.asked.Streams > 1 {
		return nil, fmt.Errorf("a copy's RAM is that of one stream; plan it for one, within the RAM divided by %d",
			c.asked.Streams)
	}
	options := target.PlanOptions{Options: o.Options, InPlace: o.InPlace || o.Overlap, Overlap: o.Overlap, RAM: o.RAM}
	options.Original = c.now.Model.File.Reader(c.now.Model.Data)
	planned, err := load.Use(c.now.Model, func() (*target.PlannedFile, error) {
		return planner.PlanFile(ctx, c.now.Model.Data, options)
	})
	if err != nil {
		return nil, err
	}
	header := c.now.Header()
	header.Notes = slices.DeleteFunc(header.Notes, func(note string) bool { return slices.Contains(planned.Outdated, note) })
	header.Notes = append(header.Notes, planned.Summary.Notes...)
	planned.Summary.Header = header
	planned.Summary.Loads = new(true)
	stats.Limits{RAM: o.RAM}.Check(planned.Summary)
	return &FilePlan{Summary: planned.Summary, model: c.now.Model, write: planned.Write}, nil
}

// filePlanner returns the runtime's planner, if it follows plans in files of the model's format.
func (c *Compiled) filePlanner() (target.FilePlanner, error) {
	format := c.now.Model.Format()
	follows := func(r *target.Runtime) bool { return r.FollowsPlans && slices.Contains(r.Reads, format) }
	others := all.Names(follows)
	if others == nil {
		return nil, errors.New("a file of this kind cannot hold its plan; write this one's to a CSV file")
	}
	planner, ok := c.now.Program.Lowered.(target.FilePlanner)
	if !ok || !follows(c.now.Runtime) {
		return nil, fmt.Errorf("the %s target follows no plan inside this model; use the %s target, or write a CSV file",
			c.now.Runtime.Name, target.Or(others))
	}
	return planner, nil
}

// Verify checks the plan that the file holds against a capacity, which may be [pack.NoCapacity]. Settings in the
// options take the place of those that the file records. An invalid plan is a verdict, not an error.
func (m *Model) Verify(ctx context.Context, o Options, capacity int64) (*stats.Verdict, error) {
	o.Managers = true
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	verdict, err := load.Use(q.model, func() (*stats.Verdict, error) { return q.verify(ctx, capacity) })
	if err != nil {
		return nil, err
	}
	header := report.HeaderOf(q.model)
	header.Notes = verdict.Notes
	verdict.Header = header
	return verdict, nil
}

func (q *question) verify(ctx context.Context, capacity int64) (*stats.Verdict, error) {
	setups, err := q.setups()
	switch {
	case err != nil:
		return nil, err
	case q.model.List != nil:
		return target.VerifyList(q.model.List, capacity)
	case !setups[0].Runtime.FollowsPlans:
		return nil, target.ErrNoPlan
	}
	s, err := q.scenario(ctx, q.spec)
	if err != nil {
		return nil, err
	}
	planner, ok := s.Program.Lowered.(target.FilePlanner)
	if !ok {
		return nil, target.ErrNoPlan
	}
	return planner.Verify(ctx, capacity)
}
