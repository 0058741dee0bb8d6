package executorch

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	pte "github.com/memstat/memstat/internal/graph/executorch"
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
	align := p.Settings.Int(alignSetting)
	if o.Align&(o.Align-1) != 0 || o.Align < 0 {
		return nil, fmt.Errorf("an alignment of %d is not a power of two", o.Align)
	}
	align = max(align, o.Align)

	s := &search{options: o.Options}
	for _, shown := range p.layouts {
		if fault := shown.fault(); fault != "" {
			return nil, fmt.Errorf("the stored plan is damaged: %s; export the model again", fault)
		}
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
		room := *o.RAM - p.ram(0).LimitBytes
		if o.Capacity == nil || room < *o.Capacity {
			s.options.Capacity = &room
		}
	}
	if err := s.run(ctx); err != nil {
		return nil, err
	}

	out := p.file.NewCopy(o.Original)
	for _, l := range s.layouts {
		l.apply(out)
	}
	if err := out.Finish(); err != nil {
		return nil, err
	}
	return &target.PlannedFile{Summary: p.summarize(s, o.Options), Write: out.Stream}, nil
}

func (p *program) summarize(s *search, o pack.Options) *stats.Plan {
	total := s.total()
	if o.Capacity != nil && *o.Capacity < s.least() {
		total.Status = pack.Infeasible
	}
	summary := target.SummarizePlan(len(p.Regions), total, o)
	summary.RAM = new(p.ram(total.Size))

	inPlace := 0
	for _, l := range s.layouts {
		for i, a := range l.Arenas {
			plan := l.plans[i]
			summary.RuntimeBytes += a.Size
			inPlace += plan.inPlace()
			switch name := fmt.Sprintf("Memory %d of %q", a.ID, l.Name); {
			case a.Size == 0 || l.pinned[i] != "": // the report's own notes tell of the latter
			case !plan.moved:
				summary.Notes = append(summary.Notes, name+" would not shrink, so it stays as it is.")
			case len(p.Pools) > 1:
				summary.Notes = append(summary.Notes, fmt.Sprintf("%s goes from %s to %s bytes.",
					name, bytesize.Commas(a.Size), bytesize.Commas(plan.Size)))
			}
		}
	}
	if inPlace > 0 {
		summary.Notes = append(summary.Notes, inPlaceNote(inPlace))
	}
	return summary
}

// fault returns the first reason that a method's stored plan is not valid, or "".
func (m *method) fault() string {
	for _, fault := range []string{m.Outside, m.Collision} {
		if fault != "" {
			return fmt.Sprintf("in method %q, %s", m.Name, fault)
		}
	}
	return ""
}

// Verify implements [target.FilePlanner].
func (p *program) Verify(_ context.Context, capacity int64) (*stats.Verdict, error) {
	verdict := &stats.Verdict{Regions: len(p.Regions)}
	var faults []string
	inPlace := 0
	for _, l := range p.layouts {
		count, unsafe := l.storedInPlace()
		inPlace += count
		faults = append(faults, l.fault(), unsafe, l.misaligned(p.Settings.Int(alignSetting)))
		verdict.ArenaBytes += l.size()
		for _, problem := range l.problems(0, false) {
			verdict.LowerBoundBytes += pack.LowerBound(problem.regions).Bytes
		}
	}
	if capacity != pack.NoCapacity {
		verdict.Budget = stats.NewBudget(capacity, verdict.ArenaBytes)
	}
	if verdict.Budget.Exceeded() {
		faults = append(faults, fmt.Sprintf("the memories take %d bytes, beyond the capacity", verdict.ArenaBytes))
	}
	verdict.Fault = cmp.Or(faults...)
	verdict.Valid = verdict.Fault == ""
	if inPlace > 0 {
		verdict.Notes = append(verdict.Notes, inPlaceNote(inPlace))
	}
	return verdict, nil
}

// misaligned names the first tensor that is not aligned for its elements, or as a setting above the default asks.
func (m *method) misaligned(wanted int64) string {
	for _, a := range m.Arenas {
		for _, r := range a.Regions {
			for _, t := range r.Tensors {
				align := min(t.Type.Bits()/8, wordBytes)
				if wanted > pte.DefaultAlign && t.Offset == r.Offset {
					align = wanted
				}
				if t.Bytes > 0 && t.Offset%align != 0 {
					return fmt.Sprintf("in method %q, tensor %s lies at offset %d, which is not a multiple of %d",
						m.Name, t.Label(), t.Offset, align)
				}
			}
		}
	}
	return ""
}

// wordBytes is the most alignment that an element needs on a 32-bit processor.
const wordBytes = 4
