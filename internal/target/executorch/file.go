package executorch

import (
	"context"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// inPlaceNote warns of so many results that take the bytes of an input.
func inPlaceNote(count int) string {
	return fmt.Sprintf("Results that overwrite an input: %d. ExecuTorch's portable and optimized kernels allow that, "+
		"but a vendor's may not: compare the outputs on your device.", count)
}

// PlanFile implements [target.FilePlanner].
func (p *program) PlanFile(ctx context.Context, _ []byte, o target.PlanOptions) (*target.PlannedFile, error) {
	if o.Overlap {
		return nil, errors.New("no ExecuTorch kernel is known to let a result grow into its input; use --in-place")
	}
	if o.InPlace && p.hasVendorKernels() {
		return nil, errors.New("the file is for Cadence's kernels, which are not known to work in place; leave out --in-place")
	}
	if o.Align&(o.Align-1) != 0 || o.Align < 0 {
		return nil, fmt.Errorf("an alignment of %d is not a power of two", o.Align)
	}
	align := max(p.align(), o.Align)
	if fault := fault(p.file, p.chosen, pte.DefaultAlign); fault != "" {
		return nil, &target.NoCopyError{Reason: invalidPlan(fault)}
	}

	// Find a quick plan for each method, and then search for as long as that helps.
	s := &search{options: o.Options}
	for _, shown := range p.layouts {
		l, err := shown.asStored().plan(align, o.InPlace)
		if p.Reorder && err == nil {
			l, err = shown.bestOrder(ctx, align, o.InPlace)
		}
		if err != nil {
			return nil, err
		}
		s.layouts = append(s.layouts, l)
	}
	if o.RAM != nil {
		if room := p.roomWithin(*o.RAM); o.Capacity == nil || room < *o.Capacity {
			s.options.Capacity = &room
		}
	}
	if !o.Quick {
		if err := s.run(ctx); err != nil {
			return nil, err
		}
	}

	// Make the copy, and judge it by its own bytes.
	out := p.file.NewCopy(o.Original)
	for _, l := range s.layouts {
		l.apply(out)
	}
	unchanged := !out.Changed()
	out.Sign()
	copied, err := out.Finish()
	if err != nil {
		return nil, err
	}
	if fault := p.checkCopy(copied, align); fault != "" {
		return nil, &target.NoCopyError{
			Reason: "It would not be safe: " + fault + ". Export the model again with the plan that you need.",
		}
	}
	return &target.PlannedFile{Summary: p.summarize(s, copied, o.Options), Unchanged: unchanged, Write: out.Stream}, nil
}

func (p *program) summarize(s *search, copied *pte.File, o pack.Options) *stats.Plan {
	total := s.total()
	if o.Capacity != nil && *o.Capacity < s.least() {
		total.Status = pack.Infeasible
	}
	summary := target.SummarizePlan(len(p.Regions), total, o)
	summary.RAM = new(process.RAMOf(p.bill(copied, total.Size), 1))

	inPlace := 0
	var kept int64 // the largest alignment that costs some bytes
	for _, l := range s.layouts {
		for i, a := range l.Arenas {
			plan := l.plans[i]
			summary.RuntimeBytes += a.Size
			inPlace += plan.inPlace()
			if p.align() == 0 && l.alignmentCosts(i) {
				kept = max(kept, l.aligns[i])
			}
			switch name := fmt.Sprintf("Memory %d of %q", a.ID, l.Name); {
			case a.Size == 0 || l.pinned[i] != "": // the report's own notes tell of the latter
			case !plan.moved:
				summary.Notes = append(summary.Notes, name+" would not shrink, so it stays as it is.")
			case plan.Size > a.Size:
				summary.Notes = append(summary.Notes, fmt.Sprintf("%s grows from %s to %s bytes, for the alignment.",
					name, bytesize.Commas(a.Size), bytesize.Commas(plan.Size)))
			case len(p.Pools) > 1:
				summary.Notes = append(summary.Notes, fmt.Sprintf("%s goes from %s to %s bytes.",
					name, bytesize.Commas(a.Size), bytesize.Commas(plan.Size)))
			}
		}
	}
	if kept > 0 {
		summary.Notes = append(summary.Notes, fmt.Sprintf("The stored offsets are multiples of %d, so the new ones are too. "+
			"If your hardware needs less, --set align=16 may save more.", kept))
	}
	if inPlace > 0 {
		summary.Notes = append(summary.Notes, inPlaceNote(inPlace))
	}
	return summary
}
