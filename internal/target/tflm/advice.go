package tflm

import (
	"context"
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

// Advise implements [target.Adviser]. It says what a plan inside the file would save, with the tensors apart and then overlapped.
func (p *interpreter) Advise(_ context.Context, r target.Request, ram stats.RAM, _ int64) []target.Advice {
	asStored := p.Model.EntrySubgraph == 0 && len(p.Sizes.Shapes) == 0 && !p.SharedKV
	canHoldPlan := p.Model.Format == graph.TFLite && asStored
	if !canHoldPlan {
		return nil
	}
	var advice []target.Advice
	before := r.Held.Activations.Bytes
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
		arena := p.arenaToDeclare(r.Binding, head)
		advice = append(advice, target.Advice{
			Text:       how + " the arena to declare to " + bytesize.Format(arena),
			SavedBytes: ram.LimitBytes - arena*int64(r.Streams),
			Verb:       "plan", Output: ".tflite", Flags: p.planFlags(share),
		})
	}
	slices.Reverse(advice) // the larger saving first
	return advice
}

// planFlags returns the flags that ask for a plan with this sharing.
func (p *interpreter) planFlags(share sharing) (flags []string) {
	if share == overlapping {
		flags = append(flags, "--overlap")
		if p.Given[kernelsSetting] == "" {
			flags = append(flags, "--set", kernelsSetting+"="+p.Settings[kernelsSetting])
		}
	}
	return flags
}
