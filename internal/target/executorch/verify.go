package executorch

import (
	"cmp"
	"context"
	"fmt"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Verify implements [target.FilePlanner].
func (p *program) Verify(_ context.Context, capacity int64) (*stats.Verdict, error) {
	verdict := &stats.Verdict{Regions: len(p.Regions), Fault: fault(p.file, p.chosen, p.align())}
	inPlace := 0
	for _, l := range p.layouts {
		inPlace += l.inPlace.count
		verdict.ArenaBytes += l.size()
		for _, a := range l.Arenas {
			var regions []pack.Region
			for _, r := range a.Regions {
				regions = append(regions, pack.Region{Start: r.Start, End: r.End, Size: r.Size})
			}
			verdict.LowerBoundBytes += pack.LowerBound(regions).Bytes
		}
	}
	if capacity != pack.NoCapacity {
		verdict.Budget = stats.NewBudget(capacity, verdict.ArenaBytes)
	}
	if verdict.Budget.Exceeded() && verdict.Fault == "" {
		verdict.Fault = fmt.Sprintf("the memories take %d bytes, beyond the capacity", verdict.ArenaBytes)
	}
	verdict.Valid = verdict.Fault == ""
	if inPlace > 0 {
		verdict.Notes = append(verdict.Notes, inPlaceNote(inPlace))
	}
	return verdict, nil
}

// fault returns the first reason that the stored plan of some methods of a file is not valid, or "".
func fault(file *pte.File, methods []*method, align int64) string {
	rewritten := file.Patched
	var exposed, onInput string
	for _, m := range methods {
		own := cmp.Or(m.Outside, m.Collision, m.inPlace.unsafe)
		for i := range m.Arenas {
			own = cmp.Or(own, m.misaligned(i, align))
		}
		if own != "" {
			return fmt.Sprintf("in method %q, %s", m.Name, own)
		}
		rewritten = rewritten || m.inPlace.count > 0
		exposed = cmp.Or(exposed, m.exposed)
		onInput = cmp.Or(onInput, m.inPlace.onInput)
	}
	// An export makes only the promises that it shows. A copy may have lost some, unless it was checked for that.
	if doubt := cmp.Or(exposed, onInput); rewritten && !file.Signed && doubt != "" {
		return doubt + "; the file is a copy, and its original may not have that fault"
	}
	return ""
}

// invalidPlan tells the user of a fault in the stored plan.
func invalidPlan(fault string) string {
	return "The stored plan is not valid: " + fault + ". Plan the exported file, or export the model again."
}

// checkCopy returns the first fault of a copy as it was read back, or promise of the original that it breaks, or "".
func (p *program) checkCopy(copied *pte.File, align int64) string {
	all, chosen := study(copied, p.align() > 0)
	if fault := fault(copied, chosen, align); fault != "" {
		return fault
	}
	for i, m := range all {
		kept := map[promise]bool{}
		for _, promise := range m.promises {
			kept[promise] = true
		}
		for _, promise := range p.methods[i].promises {
			if !kept[promise] {
				return promise.broken()
			}
		}
		for arena, was := range p.methods[i].aligns {
			if was > pte.DefaultAlign && m.aligns[arena] < was {
				return fmt.Sprintf("in method %q, memory %d would lose its alignment of %d", m.Name, arena+1, was)
			}
		}
	}
	return ""
}

// overwrites describes the kernels whose results a file puts in the bytes of an input.
type overwrites struct {
	count   int
	unsafe  string // the first that may compute wrong results
	onInput string // the first that overwrites an input of the method
}

func (m *method) storedInPlace() (found overwrites) {
	type place struct {
		memory int
		offset int64
	}
	isArgument := map[*pte.Tensor]bool{}
	for _, t := range m.planned(m.Arguments()) {
		isArgument[t] = true
	}
	results := map[place]*pte.Tensor{}
	for step, access := range m.Accesses {
		in := &m.Instructions[step]
		if !in.Computes() {
			continue
		}
		clear(results)
		for _, t := range m.planned(access.Writes) {
			results[place{t.Memory, t.Offset}] = t
		}
		overwrote := false
		for _, input := range m.planned(access.Reads) {
			result := results[place{input.Memory, input.Offset}]
			if result == nil || result == input {
				continue
			}
			overwrote = true
			rule := inPlaceKernels[in.Name]
			allowed := rule != nil && len(access.Reads) <= mostArguments && (rule.anyInput || input.Index == access.Reads[0])
			switch what := fmt.Sprintf("step %d writes tensor %s over its input %s", step, result.Label(), input.Label()); {
			case !allowed || result.Type != input.Type:
				found.unsafe = cmp.Or(found.unsafe, fmt.Sprintf("%s, which %s is not known to allow", what, in.Name))
			case !m.matches(step, input, result):
				found.unsafe = cmp.Or(found.unsafe, what+", which may be broadcast to a larger size")
			case isArgument[input]:
				found.onInput = cmp.Or(found.onInput,
					fmt.Sprintf("in method %q, %s, which must then be set again for every call", m.Name, what))
			}
		}
		if overwrote {
			found.count++
		}
	}
	return found
}

// wordBytes is the most alignment that an element needs on a 32-bit processor.
const wordBytes = 4

// misaligned names the first tensor of a memory that is not aligned for its elements, or as a setting above the default asks.
func (m *method) misaligned(arena int, wanted int64) string {
	for _, r := range m.Arenas[arena].Regions {
		for _, t := range r.Tensors {
			align := min(t.Type.Bits()/8, wordBytes)
			if wanted > pte.DefaultAlign && t.Offset == r.Offset {
				align = wanted
			}
			if t.Bytes > 0 && t.Offset%align != 0 {
				return fmt.Sprintf("tensor %s lies at offset %d, which is not a multiple of %d", t.Label(), t.Offset, align)
			}
		}
	}
	return ""
}
