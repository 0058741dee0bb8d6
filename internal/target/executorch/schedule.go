package executorch

import (
	"slices"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/memplan/pack"
)

// XNNPACK's kernels may read past the end of a tensor, so the exporter pads each memory of a method that uses it.
const (
	xnnpackBackend = "XnnpackBackend"
	xnnpackPadding = 64
)

// A method is one entry point, with what its stored plan implies.
type method struct {
	*pte.Method
	padding int64    // after the last region of each memory
	pinned  []string // by arena: why nothing in it may move, or ""

	work     int       // what a search for its order may take
	searched *schedule // the result of that search with nothing in place, once it has run
}

// chosenMethods finds what may move in the methods that were asked for. It looks at the others too, for shared state.
func chosenMethods(file *pte.File) []*method {
	type shape struct {
		id   int
		size int64
	}
	stateOnly := map[shape]bool{}
	var methods []*method
	for _, stored := range file.Methods {
		m := &method{Method: stored}
		if slices.ContainsFunc(m.Delegates, func(d pte.Delegate) bool { return d.Backend == xnnpackBackend }) {
			m.padding = xnnpackPadding
		}
		for _, a := range m.Arenas {
			if len(a.Regions) > 0 && onlyState(a.Regions) {
				stateOnly[shape{a.ID, a.Size}] = true
			}
		}
		methods = append(methods, m)
	}
	if len(file.Entries) < len(methods) {
		methods = slices.DeleteFunc(methods, func(m *method) bool { return !slices.Contains(file.Entries, m.Method) })
	}
	instructions := 1
	for _, m := range methods {
		instructions += len(m.Instructions)
	}
	for _, m := range methods {
		m.work = min(methodReorderWork, fileReorderWork/instructions*len(m.Instructions))
		m.pinned = make([]string, len(m.Arenas))
		for i, a := range m.Arenas {
			// The exporter puts shared state in a memory after the first, of one size in all methods.
			// A method that only writes that state gives no sign of it.
			shared := a.ID > 1 && stateOnly[shape{a.ID, a.Size}]
			switch {
			case !a.OnCPU:
				m.pinned[i] = "it is on another device"
			case shared || onlyState(a.Regions):
				m.pinned[i] = "it holds only state, which methods may share"
			}
		}
	}
	return methods
}

func onlyState(regions []*pte.Region) bool {
	return !slices.ContainsFunc(regions, func(r *pte.Region) bool { return !r.State })
}

// A schedule is a method with its instructions in some order.
type schedule struct {
	*method
	order []int // the stored index of the instruction at each step
	lives map[*pte.Region]life
}

// A life is the steps [start, end).
type life struct{ start, end int }

// asStored returns the method in the order of the file.
func (m *method) asStored() *schedule {
	s := &schedule{method: m, order: make([]int, len(m.Instructions)), lives: map[*pte.Region]life{}}
	for i := range s.order {
		s.order[i] = i
	}
	for _, a := range m.Arenas {
		for _, r := range a.Regions {
			s.lives[r] = life{r.Start, r.End}
		}
	}
	return s
}

func (s *schedule) reordered() bool { return !slices.IsSorted(s.order) }

// A problem is one memory of a schedule, as the solver takes it. Its regions are in the order of the arena's.
type problem struct {
	regions []pack.Region
	pairs   pack.Overlaps
}

// problems returns what a new plan must solve for each memory.
func (s *schedule) problems(align int64, inPlace bool) []problem {
	problems := make([]problem, len(s.Arenas))
	index := map[*pte.Region]int{}
	for i, a := range s.Arenas {
		for j, r := range a.Regions {
			index[r] = j
			region := pack.Region{Start: s.lives[r].start, End: s.lives[r].end, Size: r.Size}
			if s.pinned[i] != "" {
				region.Fixed = true
				region.Offset = r.Offset
			} else {
				region.Align = alignmentOf(r, a.Align, align)
				region.Size = pte.RoundUp(r.Size, region.Align)
			}
			problems[i].regions = append(problems[i].regions, region)
		}
	}
	if inPlace {
		for _, pair := range s.inPlacePairs() {
			p := &problems[pair.output.Tensors[0].Memory-1]
			p.pairs = append(p.pairs, pack.Overlap{Input: index[pair.input], Output: index[pair.output], InPlace: true})
		}
	}
	return problems
}

// alignmentOf returns what a region's new offset must be a multiple of. A model that was exported with less than
// the default keeps to that, though no element may then be worse aligned than it was.
func alignmentOf(r *pte.Region, stored, wanted int64) int64 {
	if wanted > pte.DefaultAlign {
		return wanted
	}
	align := stored
	for _, t := range r.Tensors {
		if width := t.Type.Bits() / 8; r.Offset%width == 0 && r.Size%width == 0 {
			align = max(align, width)
		}
	}
	return align
}
