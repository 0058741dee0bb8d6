package memstat

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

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
	list, accuracy := c.lifetimes()
	if o.Align == 0 {
		o.Align = c.how.Target.Align
	}
	found, err := pack.Solve(ctx, list.Regions, o)
	if err != nil {
		return nil, list.Explain(err)
	}
	summary := planSummary(c.header(), len(list.Regions), found, o)
	summary.Accuracy = accuracy
	if len(list.Regions) <= maxCompared {
		r, err := c.Totals()
		if err != nil {
			return nil, err
		}
		summary.RuntimeBytes = r.Activations.RuntimeBytes
	}
	return &Plan{Summary: summary, List: list, Offsets: found.Offsets}, nil
}

func planSummary(header stats.Header, regions int, found pack.Plan, o pack.Options) *stats.Plan {
	summary := &stats.Plan{Header: header, Regions: regions, LowerBoundBytes: found.Bound, BestBytes: found.Size,
		Optimal: found.Status == pack.Optimal, Infeasible: found.Status == pack.Infeasible}
	if o.Capacity != nil {
		summary.Budget = &stats.Budget{AllowedBytes: *o.Capacity, ExcessBytes: max(found.Size-*o.Capacity, 0)}
	}
	return summary
}

// maxCompared is the most regions for which a plan's summary gives the runtime's size too.
// Beyond it, the runtime's own planner would eat into the time limit.
const maxCompared = 10_000

// lifetimes returns the regions at the present sizes. Each is named after its first tensor's id.
func (c *Compiled) lifetimes() (*lifetimes.List, stats.Accuracy) {
	if c.model.list != nil {
		return c.model.list, stats.Exact
	}
	list, accuracy := &lifetimes.List{}, stats.Exact
	producers := lifetimes.Column{Name: "node"}
	taken := map[string]bool{"": true}
	for i, r := range c.program.Regions {
		id, node := r.Name, ""
		if len(r.Members) > 0 {
			v := r.Members[0].Value
			if id = v.Key; v.Producer != nil {
				node = v.Producer.Label()
			}
		}
		for taken[id] {
			id += "#" + strconv.Itoa(i)
		}
		taken[id] = true
		size := c.binding.Range(r.Size)
		if !size.Exact() {
			accuracy = stats.UpperBound
		}
		list.IDs, producers.Cells = append(list.IDs, id), append(producers.Cells, node)
		list.Regions = append(list.Regions, r.ToPlan(size.Hi))
	}
	if c.options.Reorder { // lower is then the step of that node in the new order
		list.Extra = slices.Insert(list.Extra, 0, producers)
	}
	return list, accuracy
}

// WriteCSV writes the regions with their offsets. A lifetime list keeps its own columns.
func (p *Plan) WriteCSV(w io.Writer) error { return lifetimes.Write(w, p.List, p.Offsets) }

// Verify checks the plan that the file holds against a capacity, which may be [pack.NoCapacity].
// An invalid plan is a verdict, not an error.
func (m *Model) Verify(capacity int64) (*stats.Verdict, error) {
	if m.graph != nil && m.graph.Offsets != nil {
		return m.verifyTFLite(capacity)
	}
	if m.list == nil {
		return nil, errors.New("the file holds no plan; make one with memstat plan")
	}
	return m.verify(m.list, capacity)
}

func (m *Model) verify(list *lifetimes.List, capacity int64) (*stats.Verdict, error) {
	size, err := list.Verify(capacity)
	if _, invalid := errors.AsType[*pack.Violation](err); err != nil && !invalid {
		return nil, err
	}
	verdict := &stats.Verdict{Header: stats.Header{Model: m.Name(), File: m.path, Format: string(m.format()), Dims: map[string]int64{}},
		Valid: err == nil, Regions: len(list.Regions), LowerBoundBytes: pack.LowerBound(list.Regions).Bytes, ArenaBytes: size}
	if err != nil {
		verdict.Fault = err.Error()
	}
	if capacity != pack.NoCapacity {
		verdict.Budget = &stats.Budget{AllowedBytes: capacity, ExcessBytes: max(size-capacity, 0)}
	}
	return verdict, nil
}
