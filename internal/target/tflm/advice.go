package tflm

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// quickHead returns the head that a plan with this sharing is sure to reach, and whether that is below a given one.
func (p *interpreter) quickHead(share sharing, toBeat int64) (int64, bool) {
	if p.keepPlan || p.UnsafePlan {
		return 0, false
	}
	c := p.candidate(share)
	if c.bound >= toBeat || share != apart && c.pairs == nil {
		return 0, false
	}
	s, err := newPlanSearch(c, pack.Options{})
	if err == nil {
		err = s.tryQuickly([]*candidate{c})
	}
	return s.plan.Size, err == nil && s.plan.Size < toBeat
}

// advise says what a plan inside the file would save, with the tensors apart and then overlapped.
func (p *interpreter) advise(r target.Request) []string {
	asStored := p.Model.EntrySubgraph == 0 && len(p.Sizes.Shapes) == 0 && !p.SharedKV
	canHoldPlan := p.Model.Format == graph.TFLite && asStored
	if r.Quick || !canHoldPlan || p.Rejected != "" {
		return nil
	}
	var advice []string
	before := r.Report.Activations.RuntimeBytes
	least := before
	for _, share := range slices.Compact([]sharing{p.recordedSharing(), overlapping}) {
		head, ok := p.quickHead(share, least)
		// What the interpreter borrows while it starts may set the arena's size, whatever the plan.
		if !ok || p.arenaToDeclare(r.Binding, head) == p.arenaToDeclare(r.Binding, least) {
			continue
		}
		least = head
		how := "A plan inside the file would cut"
		if share == overlapping {
			const format = "Letting the %s kernels overwrite input that they have read " +
				"would save %s (%s of the head), and cut"
			saved := before - head
			how = fmt.Sprintf(format, p.build.library.name, bytesize.Format(saved), bytesize.Percent(saved, before))
		}
		arena := bytesize.Format(p.arenaToDeclare(r.Binding, head))
		advice = append(advice, how+" the arena to declare to "+arena+": "+p.planCommand(r.Report, share))
	}
	slices.Reverse(advice) // the larger saving first
	return advice
}

// planCommand returns the command that writes a plan with this sharing, for the model of a report.
func (p *interpreter) planCommand(r *stats.Report, share sharing) string {
	var flags []string
	if share == overlapping {
		flags = append(flags, "--overlap")
		if p.Given[kernelsSetting] == "" {
			flags = append(flags, "--set", kernelsSetting+"="+p.Settings[kernelsSetting])
		}
	}
	return p.PlanCommand(r, ".tflite", flags...)
}
