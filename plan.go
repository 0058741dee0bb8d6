package memstat

import (
	"context"
	"io"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Plan is an offset in one arena for each region of a compiled model.
type Plan struct {
	Summary *stats.Plan
	List    *lifetimes.List
	Offsets []int64 // one for each of the list's regions
}

// Plan searches for the smallest arena, as [pack.Solve] does, with the target's alignment
// unless the options give one. When ctx ends it returns the best plan so far.
func (c *Compiled) Plan(ctx context.Context, o pack.Options) (*Plan, error) {
	if err := c.useManagers(ctx); err != nil {
		return nil, err
	}
	list, accuracy := c.lifetimes()
	if o.Align == 0 {
		var err error
		if o.Align, err = c.alignment(ctx); err != nil {
			return nil, err
		}
	}
	found, err := list.Gaps.Solve(ctx, list.Regions, o)
	if err != nil {
		return nil, list.Explain(err)
	}
	if err := c.now.Model.File.Changed(); err != nil {
		return nil, err
	}
	summary := target.SummarizePlan(len(list.Regions), found, o)
	summary.Header = c.now.Header()
	summary.Accuracy = accuracy
	if p := c.now.Program; p != nil && len(p.Overlaps) > 0 {
		summary.Notes = append(summary.Notes, "A CSV cannot say that two live buffers may overlap, so in this plan none do.")
	}
	if len(list.Regions) <= maxCompared {
		r, err := c.Totals(context.WithoutCancel(ctx))
		if err != nil {
			return nil, err
		}
		summary.RuntimeBytes = r.Activations.RuntimeBytes
	}
	if summary.Rejection != "" {
		summary.Loads = new(false)
	}
	stats.Limits{}.Check(summary)
	return &Plan{Summary: summary, List: list, Offsets: found.Offsets}, nil
}

// alignment returns that of the runtime's first pool.
func (c *Compiled) alignment(ctx context.Context) (int64, error) {
	program := c.now.Program
	if program == nil { // a long list need not become a program for this
		var err error
		program, err = target.FromList(context.WithoutCancel(ctx), &lifetimes.List{}, c.now.Options)
		if err != nil {
			return 0, err
		}
	}
	return program.Pools[0].Align, nil
}

// maxCompared is the most regions for which a plan's summary gives the runtime's size too.
// Beyond it, the runtime's own planner would eat into the time limit.
const maxCompared = 10_000

// lifetimes returns the regions at the present sizes. Each is named after its first tensor's id.
func (c *Compiled) lifetimes() (*lifetimes.List, stats.Accuracy) {
	if c.now.Model.List != nil {
		return c.now.Model.List, stats.Exact
	}
	list := &lifetimes.List{}
	accuracy := c.now.Program.Accuracy.Activations
	producers := lifetimes.Column{Name: "node"}
	taken := map[string]bool{"": true}
	for i, r := range c.now.Program.RegionsApart(c.now.Binding) {
		id, node := r.Name, ""
		if len(r.Members) > 0 {
			v := r.Members[0].Value
			id = page.Printable(v.Key)
			if v.Producer != nil {
				node = page.Printable(v.Producer.Label())
			}
		}
		for taken[id] {
			id += "#" + strconv.Itoa(i)
		}
		taken[id] = true
		accuracy = max(accuracy, r.Accuracy(c.now.Binding))
		list.IDs = append(list.IDs, id)
		producers.Cells = append(producers.Cells, node)
		list.Regions = append(list.Regions, r.Sized(c.now.Binding, target.BestPlanner))
	}
	if c.asked.Reorder { // lower is then the step of that node in the new order
		list.Extra = slices.Insert(list.Extra, 0, producers)
	}
	return list, accuracy
}

// WriteCSV writes the regions with their offsets. A lifetime list keeps its own columns.
func (p *Plan) WriteCSV(w io.Writer) error { return lifetimes.Write(w, p.List, p.Offsets) }
