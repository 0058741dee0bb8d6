package tflm

import (
	"cmp"
	"context"
	"fmt"
	"strings"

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
	if p.Model.Format != graph.TFLite || !asStored {
		return nil
	}
	original, err := p.inFileOrder(ctx)
	if err != nil || original.keepPlan || original.UnsafePlan || original.whyNoCopy() != "" {
		return nil
	}
	search, err := newPlanSearch(original, target.PlanOptions{Quick: true})
	if err != nil {
		return nil
	}
	search.forAdvice = true
	now := search.ceilings
	var advice []target.Advice
	offer := func(text string, declared int64, flags ...string) {
		saved := max(ram.LimitBytes-sat.Mul(declared, int64(r.Streams)), 0)
		advice = append(advice, target.Advice{Text: text, SavedBytes: saved, Verb: "plan", Output: ".tflite", Flags: flags})
	}

	// With no library named, a plan in place is as safe as a plain one, so only the better of the two is offered.
	best, flags := now, []string(nil)
	if plain := search.with(ctx, p, p.ownSharing()); improves(plain, best) {
		best = plain
	}
	if !p.isLibraryKnown() && p.ownSharing() == apart {
		if shared := search.with(ctx, p, inPlace); improves(shared, best) {
			best, flags = shared, []string{"--in-place"}
		}
	}
	if improves(best, now) {
		offer(p.describeSaving(now, best), largest(best), flags...)
	}

	overlapped := p.overlappedArena(ctx, original, p.ownSharing())
	if !improves(overlapped, best[:1]) {
		return advice
	}
	saved := now[0].used - overlapped[0].used
	saving := fmt.Sprintf("%s (%s of the head)", bytesize.Format(saved), bytesize.Percent(saved, now[0].head))
	if p.isLibraryKnown() {
		const format = "Letting the %s kernels overwrite input that they have read would save %s, and cut the arena to declare to %s"
		declared := overlapped[0].declared
		offer(fmt.Sprintf(format, p.build.library.name, saving, bytesize.Format(declared)), declared, p.overlapFlags()...)
	} else { // what it saves of the limit depends on the library
		const text = "If you name the firmware's kernel library, its kernels may overwrite input that they have read"
		offer(text+", which saves up to "+saving, ram.LimitBytes, p.overlapFlags()...)
	}
	return advice
}

// improves reports whether some arenas, which may be nil, are smaller to declare than others: the first or the largest.
// A smaller head may not be, since what the interpreter borrows while it starts can set the arena's size.
func improves(arenas, others []arena) bool {
	return arenas != nil && (arenas[0].declared < others[0].declared || largest(arenas) < largest(others))
}

func (p *interpreter) describeSaving(before, after []arena) string {
	var cuts []string
	if !p.isLibraryKnown() && after[0].used < before[0].used {
		cuts = append(cuts, "the RAM to "+bytesize.Format(after[0].used))
	}
	if largest(after) < largest(before) {
		cuts = append(cuts, "the arena to declare to "+bytesize.Format(largest(after)))
	}
	text := "A plan inside the file would cut " + strings.Join(cuts, " and ")
	if !p.isLibraryKnown() {
		text += ", and is safe with any kernel library"
	}
	return text
}

// overlapFlags returns the flags that ask for an overlapped plan, beside those that the user gave.
func (p *interpreter) overlapFlags() []string {
	if p.Given[kernelsSetting] != "" {
		return []string{"--overlap"}
	}
	return []string{"--overlap", "--set", kernelsSetting + "=" + cmp.Or(recordedKernels(p.Model), "LIBRARY")}
}

// offerNaming returns the note for a plan that missed the user's limit with only some of the libraries left open.
func (s *planSearch) offerNaming() []string {
	var fitting []string
	for i, a := range s.arenas {
		if a.declared <= *s.RAM {
			fitting = append(fitting, s.libraries[i].name)
		}
	}
	if fitting == nil || len(fitting) == len(s.arenas) {
		return nil
	}
	return []string{fmt.Sprintf("The arena fits if the firmware's kernel library is %s; say which with --set %s=LIBRARY.",
		target.Or(fitting), kernelsSetting)}
}

// offerOverlaps returns the note for a plan that missed the user's limit, if overlaps would bring it closer.
func (p *interpreter) offerOverlaps(ctx context.Context, original *interpreter, share sharing) []string {
	overlapped := p.overlappedArena(ctx, original, share)
	if overlapped == nil {
		return nil
	}
	verb := "would be"
	if !p.isLibraryKnown() {
		verb = "could be as small as"
	}
	return []string{fmt.Sprintf("With %s, the arena to declare %s %s.",
		strings.Join(p.overlapFlags(), " "), verb, bytesize.Full(overlapped[0].declared))}
}

// overlappedArena returns the arena of a quick plan with overlaps, for p's own library alone, unless a sharing has them already.
// If no library is named, that is the reference kernels, which allow the most.
func (p *interpreter) overlappedArena(ctx context.Context, original *interpreter, has sharing) []arena {
	if has == overlapping || original.keepPlan {
		return nil
	}
	search, err := newPlanSearch(original.withOwnLibrary(), target.PlanOptions{Quick: true})
	if err != nil {
		return nil
	}
	if p == original {
		return search.with(ctx, search.original[0], overlapping)
	}
	return search.with(ctx, p.withOwnLibrary(), overlapping)
}

// withOwnLibrary returns p as if the user had named its library.
func (p *interpreter) withOwnLibrary() *interpreter {
	named := *p
	named.Program = new(*p.Program)
	named.Given = map[string]string{kernelsSetting: p.build.library.name, pointerSetting: p.Settings[pointerSetting]}
	return &named
}

// with goes on with a search under some sharing, and returns the arenas of its best plan, or nil if none saves anything.
func (s *planSearch) with(ctx context.Context, p *interpreter, share sharing) []arena {
	orders, err := s.orders(ctx, p, share, false)
	if err != nil || s.run(ctx, orders) != nil || s.winner == nil {
		return nil
	}
	return s.arenas
}
