package executorch

import (
	"cmp"
	"fmt"
	"slices"
)

// DefaultAlign is what the exporter aligns tensors to, unless it is told otherwise.
const DefaultAlign = 16

// maxJoinPasses bounds the search for regions that overlap. Files from the exporter need one pass.
const maxJoinPasses = 8

// Lifetimes is what a method's stored plan implies: which tensors move together, and when they are needed.
type Lifetimes struct {
	Accesses []Access
	Arenas   []Arena   // one for each memory
	RegionOf []*Region // by value; nil for one that is not planned, or that nothing mentions
	InLoop   []bool    // by step
	Steps    int       // at least 1, since a method with no instruction still holds its inputs and outputs

	// Outside names a tensor that lies beyond its memory, for which the runtime would not load the method.
	Outside string
	// Collision names two tensors that the stored plan lets spoil each other.
	Collision string
}

// An Arena is the contents of one memory.
type Arena struct {
	*Memory
	Align   int64     // of the stored plan, up to DefaultAlign
	Regions []*Region // in the order of their first tensors
	Unused  []*Tensor // nothing mentions them, so they need only lie within the memory
}

// A Region is tensors that share bytes, and so must keep their distances. It is needed over the steps [Start, End).
type Region struct {
	Tensors      []*Tensor
	Offset, Size int64 // in the stored plan
	Start, End   int

	State, Input, Output bool
	// Aliased says that a move makes a tensor of another region point into this one.
	Aliased bool

	item int // any one of its own
}

// lifetimes works out the method's regions. Where the file leaves doubt, a tensor lives longer.
func (m *Method) lifetimes() Lifetimes {
	f := follow(m)
	l := Lifetimes{
		Accesses:  f.accesses,
		RegionOf:  make([]*Region, len(m.Values)),
		Steps:     max(len(m.Instructions), 1),
		Collision: f.fault,
	}
	loops := m.loops(l.Steps)
	for _, body := range loops.inner {
		l.InLoop = append(l.InLoop, body != noLoop)
	}
	spans, aliased := f.spans(l.Steps)

	members := make([][]int, len(m.Memories))
	for _, memory := range m.Memories {
		l.Arenas = append(l.Arenas, Arena{Memory: memory})
	}
	for i, it := range f.items {
		if !it.planned() {
			continue
		}
		arena := &l.Arenas[it.Memory-1]
		if it.end() > arena.Size && l.Outside == "" {
			l.Outside = fmt.Sprintf("tensor %s ends at byte %d of memory %d, which has only %d",
				it.Label(), it.end(), it.Memory, arena.Size)
		}
		if it.used() {
			members[it.Memory-1] = append(members[it.Memory-1], i)
		} else {
			arena.Unused = append(arena.Unused, it.Tensor)
		}
	}

	for id, items := range members {
		arena := &l.Arenas[id]
		arena.Align = f.alignment(items, arena.Size)
		for pass := 1; ; pass++ {
			arena.Regions = f.gather(items, spans, aliased, arena.Align)
			for _, r := range arena.Regions {
				life := loops.stretch(span{r.Start, r.End})
				r.Start = min(max(life.start, 0), l.Steps-1)
				r.End = max(min(life.end, l.Steps), 1)
			}
			if !f.joinOverlapping(arena.Regions) {
				break
			}
			if pass == maxJoinPasses { // the plan is so entangled that nothing may move
				for _, i := range items {
					f.tie(i, items[0])
				}
			}
		}
		for _, r := range arena.Regions {
			for _, t := range r.Tensors {
				if t.Index >= 0 {
					l.RegionOf[t.Index] = r
				}
			}
		}
	}
	return l
}

// A span is the steps [start, end).
type span struct{ start, end int }

func (s span) with(other span) span { return span{min(s.start, other.start), max(s.end, other.end)} }

// spans returns the steps over which each item is needed, and whether a move points another at it. Inputs and
// outputs reach one step beyond the method, so that they cross the end of a loop that begins or ends it.
func (f *flow) spans(steps int) (spans []span, aliased []bool) {
	spans = make([]span, len(f.items))
	for i, it := range f.items {
		s := span{steps, 0}
		if len(it.steps) > 0 {
			s = span{it.steps[0], it.steps[len(it.steps)-1] + 1}
		}
		if it.input || it.state {
			s = s.with(span{beforeStart, 0})
		}
		if it.output || it.state {
			s = s.with(span{steps, steps + 1})
		}
		spans[i] = s
	}

	// A source lives as long as anything that points at it is used. A pointer stays until it is set again,
	// so one that is used before it is set reaches the source in the next call.
	sources := map[int][]int{}
	aliased = make([]bool, len(f.items))
	var pointers []int
	for step, a := range f.accesses {
		if !a.Aliases {
			continue
		}
		source, pointer := a.Reads[0], a.Writes[0]
		if sources[pointer] == nil {
			pointers = append(pointers, pointer)
			if spans[pointer].start < step {
				spans[pointer] = span{0, steps}
				spans[source] = span{0, steps}
			}
		}
		sources[pointer] = append(sources[pointer], source)
		aliased[source] = aliased[source] || f.Instructions[step].Kind == MoveCall
	}
	// Taken from the longest-lived on, each item is reached first by the pointer that matters most.
	slices.SortStableFunc(pointers, func(a, b int) int { return spans[b].end - spans[a].end })
	reached := make([]bool, len(f.items))
	for _, pointer := range pointers {
		for todo := []int{pointer}; len(todo) > 0; todo = todo[1:] {
			if i := todo[0]; !reached[i] {
				reached[i] = true
				spans[i].end = max(spans[i].end, spans[pointer].end)
				todo = append(todo, sources[i]...)
			}
		}
	}
	return spans, aliased
}

// alignment returns the largest power of two, up to the default, that the stored plan keeps to.
func (f *flow) alignment(items []int, size int64) int64 {
	all := size | DefaultAlign
	for _, i := range items {
		if it := &f.items[i]; it.written {
			all |= it.Offset
		}
	}
	return lowestBit(all)
}

// gather makes a region of each set of tied items.
func (f *flow) gather(items []int, spans []span, aliased []bool, align int64) []*Region {
	var regions []*Region
	bySet := map[int]*Region{}
	for _, i := range items {
		it := &f.items[i]
		lo := it.Offset / align * align
		hi := RoundUp(it.end(), align)
		r := bySet[f.find(i)]
		if r == nil {
			r = &Region{Offset: lo, Start: spans[i].start, item: i}
			bySet[f.find(i)] = r
			regions = append(regions, r)
		}
		hi = max(hi, r.Offset+r.Size)
		r.Offset = min(r.Offset, lo)
		r.Size = hi - r.Offset
		r.Start = min(r.Start, spans[i].start)
		r.End = max(r.End, spans[i].end)
		r.Tensors = append(r.Tensors, it.Tensor)
		r.State = r.State || it.state
		r.Input = r.Input || it.input
		r.Output = r.Output || it.output
		r.Aliased = r.Aliased || aliased[i]
	}
	return regions
}

// joinOverlapping ties the regions that share bytes while both are alive, and reports whether there were any.
func (f *flow) joinOverlapping(regions []*Region) bool {
	byStart := slices.Clone(regions)
	slices.SortStableFunc(byStart, func(a, b *Region) int { return cmp.Compare(a.Start, b.Start) })
	var latest ranges // the region that was last given each byte; a piece's step is where its life ends
	joined := false
	for _, r := range byStart {
		own := piece{r.Offset, r.Offset + r.Size, r.item, r.End}
		for _, p := range latest.cut(own.lo, own.hi) {
			if p.step > r.Start {
				f.tie(r.item, p.holder)
				own.step = max(own.step, p.step)
				joined = true
			}
		}
		latest.put(own)
	}
	return joined
}
