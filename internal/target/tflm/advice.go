package tflm

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Advise implements [target.Adviser]. It says what a plan inside the file would save.
// What holds with any kernels comes first, and no advice names a library that the user has not.
func (p *interpreter) Advise(ctx context.Context, r target.Request, ram stats.RAM, _ int64) []target.Advice {
	asStored := p.Model.EntrySubgraph == 0 && len(p.Sizes.Shapes) == 0 && !p.SharedKV
	if p.Model.Format != graph.TFLite || !asStored || p.keepPlan || p.UnsafePlan || p.whyNoCopy() != "" {
		return nil
	}
	original, err := p.inFileOrder(ctx)
	if err != nil {
		return nil
	}
	best, err := arenasFor(original.firmwares(p.open()), p.Model.Offsets)
	if err != nil {
		return nil
	}
	now := best[0]
	plan := func(text string, arenas []arena, flags ...string) target.Advice {
		saved := max(ram.LimitBytes-sat.Mul(largest(arenas), int64(r.Streams)), 0)
		return target.Advice{Text: text, SavedBytes: saved, Verb: "plan", Output: ".tflite", Flags: flags}
	}

	// Without a library, a plan in place is as safe as one with the tensors apart, so only the better is worth a word.
	var advice []target.Advice
	for share := p.ownSharing(); share == p.ownSharing() || share == inPlace && !p.isLibraryKnown(); share++ {
		arenas := p.quickArenas(ctx, original, share)
		if !improves(arenas, best) {
			continue
		}
		text := fmt.Sprintf("A plan inside the file would cut the RAM by %s", bytesize.Format(now.used-arenas[0].used))
		if largest(arenas) < largest(best) {
			text = "A plan inside the file would cut the arena to declare to " + bytesize.Format(largest(arenas))
		}
		if !p.isLibraryKnown() {
			text += ", with any kernel library"
		}
		advice, best = []target.Advice{plan(text, arenas)}, arenas
		if share != p.ownSharing() {
			advice[0].Flags = []string{"--in-place"}
		}
	}
	if p.ownSharing() == overlapping {
		return advice
	}

	// The reference kernels allow the most overlaps, so they give the most that naming a library could save.
	arenas := p.withOwnLibrary().quickArenas(ctx, original.withOwnLibrary(), overlapping)
	if !improves(arenas, best[:1]) {
		return advice
	}
	saved := now.used - arenas[0].used
	saving := fmt.Sprintf("%s (%s of the head)", bytesize.Format(saved), bytesize.Percent(saved, now.head))
	if !p.isLibraryKnown() {
		text := "If you name the firmware's kernel library, its kernels may overwrite input that they have read, " +
			"which saves up to " + saving
		flags := []string{"--overlap", "--set", kernelsSetting + "=LIBRARY"}
		return append(advice, target.Advice{Text: text, Verb: "plan", Output: ".tflite", Flags: flags})
	}
	text := fmt.Sprintf("Letting the %s kernels overwrite input that they have read would save %s, "+
		"and cut the arena to declare to %s", p.build.library.name, saving, bytesize.Format(arenas[0].declared))
	flags := []string{"--overlap"}
	if p.Given[kernelsSetting] == "" { // the file records it
		flags = append(flags, "--set", kernelsSetting+"="+p.build.library.name)
	}
	return append(advice, plan(text, arenas, flags...))
}

// improves reports whether some arenas, which may be nil, are smaller to declare than others: the first or the largest.
// A smaller head may not be, since what the interpreter borrows while it starts can set the arena's size.
func improves(arenas, others []arena) bool {
	return arenas != nil && (arenas[0].declared < others[0].declared || largest(arenas) < largest(others))
}

// withOwnLibrary returns p as if the user had named its library.
func (p *interpreter) withOwnLibrary() *interpreter {
	named := *p
	named.Program = new(*p.Program)
	named.Given = map[string]string{kernelsSetting: p.build.library.name, pointerSetting: p.Settings[pointerSetting]}
	return &named
}

// quickArenas returns, by library, the arenas that a plan with this sharing is sure to reach, or nil if it saves nothing.
func (p *interpreter) quickArenas(ctx context.Context, original *interpreter, share sharing) []arena {
	search, err := newPlanSearch(original, target.PlanOptions{Quick: true})
	if err != nil {
		return nil
	}
	// The order that a report was compiled in is tried too, but no other is searched for.
	inOwnOrder := *p
	inOwnOrder.Program = new(*p.Program)
	inOwnOrder.Reorder = false
	if !p.Reordered() {
		original = &inOwnOrder
	}
	orders, err := inOwnOrder.orders(ctx, original, share)
	if err != nil || search.run(ctx, orders) != nil || search.winner == nil {
		return nil
	}
	return search.arenas
}
