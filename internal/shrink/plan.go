package shrink

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/target"
)

// planTime limits the search for a plan. Most end long before, with a proof.
const planTime = 5 * time.Second

// Plan is the [Rewrite] of a file whose operators stay as they are. The copy has the best order and offsets.
// No tensors share bytes while they are live, so it is safe with any kernels.
func Plan(ctx context.Context, job *Job) (Outcome, error) {
	o := job.Program.Options
	o.Reorder = true
	p, err := target.Compile(ctx, job.Program.Model, o)
	if err != nil {
		return Outcome{}, err
	}
	planner, plans := p.Lowered.(target.FilePlanner)
	if !plans {
		return Outcome{}, fmt.Errorf("the %s target follows no plan inside this model; leave out --target", o.Runtime.Name)
	}
	limited, stop := context.WithTimeout(ctx, planTime)
	defer stop()
	planned, err := planner.PlanFile(limited, job.File, target.PlanOptions{Original: job.Original})
	if err != nil {
		return Outcome{}, err
	}
	summary := planned.Summary
	const floor = "The tensors that are live at once take %s bytes, and no plan goes below that; " +
		"memstat plan --in-place may, if the kernels allow it."
	outcome := Outcome{Floor: fmt.Sprintf(floor, bytesize.Commas(summary.LowerBoundBytes))}
	if planned.Unchanged {
		return outcome, nil
	}

	// The copy's program may be larger than the original's, and lie in RAM, so the planner's own figure will not do.
	var file bytes.Buffer
	file.Grow(len(job.File) + len(job.File)/16)
	if err := planned.Write(&file); err != nil {
		return Outcome{}, err
	}
	m, err := job.Read(file.Bytes())
	if err != nil {
		return Outcome{}, err
	}
	_, ram, err := job.Judge(ctx, m)
	const change = "A new plan takes the planned memory from %s to %s bytes."
	outcome.Copies = []*Copy{{
		RAM: ram, Notes: summary.Notes, Write: planned.Write,
		Changes: []string{fmt.Sprintf(change, bytesize.Commas(summary.RuntimeBytes), bytesize.Commas(summary.BestBytes))},
	}}
	return outcome, err
}
