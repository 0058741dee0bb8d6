package executorch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/sat"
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
	// Skippable says, by step, that some calls jump over it.
	Skippable []bool
	Steps     int // at least 1, since a method with no instruction still holds its inputs and outputs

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

// A Region is tensors that share bytes, and so must keep their distances.
type Region struct {
	Tensors      []*Tensor
	Offset, Size int64 // in the stored plan
	Span

	State, Input, Output bool
	// Aliased says that a move or a view makes a tensor that is not its own point into it.
	Aliased bool

	item int // any one of its own
}

// lifetimes works out the method's regions. Where the file leaves doubt, a tensor lives longer.
func (m *Method) lifetimes() Lifetimes {
	// Follow the bytes through the instructions, which ties each view to its base and finds the state.
	f := follow(m)
	l := Lifetimes{
		Accesses:  f.accesses,
		Skippable: f.skippable,
		RegionOf:  make([]*Region, len(m.Values)),
		Steps:     max(len(m.Instructions), 1),
		Collision: f.fault,
		Outside:   f.outside(),
	}
	loops := m.loops(l.Steps)
	for _, body := range loops.inner {
		l.InLoop = append(l.InLoop, body != noLoop)
	}

	// Give each tensor a life of its own.
	f.liveWhileMentioned(l.Steps)
	f.liveWhilePointedAt(l.Steps)

	// Sort the tensors into their memories.
	members := make([][]int, len(m.Memories))
	for _, memory := range m.Memories {
		l.Arenas = append(l.Arenas, Arena{Memory: memory})
	}
	for i, it := range f.items {
		switch {
		case !it.planned():
		case it.used():
			members[it.Memory-1] = append(members[it.Memory-1], i)
		default:
			l.Arenas[it.Memory-1].Unused = append(l.Arenas[it.Memory-1].Unused, it.Tensor)
		}
	}

	// In each memory, those that share bytes become one region.
	for i, items := range members {
		arena := &l.Arenas[i]
		arena.Align = f.alignment(items, arena.Size)
		arena.Regions = f.regions(items, arena.Align, loops, l.Steps)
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

// outside names the first tensor that lies beyond its memory, or returns "".
func (f *flow) outside() string {
	for _, it := range f.items {
		if it.planned() && it.end() > f.Memories[it.Memory-1].Size {
			return fmt.Sprintf("tensor %s ends at byte %d of memory %d, which has only %d",
				it.Label(), it.end(), it.Memory, f.Memories[it.Memory-1].Size)
		}
	}
	return ""
}

// regions divides the items of one memory into regions, no two of which share bytes while both are alive.
func (f *flow) regions(items []int, align int64, loops *loops, steps int) []*Region {
	// To join two regions makes a larger and longer one, which may meet a third. So this repeats until none meet.
	for pass := 1; ; pass++ {
		regions := f.gather(items, align)
		for _, r := range regions {
			life := loops.stretch(r.Span)
			r.Start = min(max(life.Start, 0), steps-1)
			r.End = max(min(life.End, steps), 1)
		}
		if !f.joinOverlapping(regions) {
			return regions
		}
		if pass == maxJoinPasses { // the plan is so entangled that it all becomes one region
			for _, i := range items {
				f.tie(i, items[0])
			}
		}
	}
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

// gather makes a region of each set of tied items. It covers the bytes and the lives of them all.
func (f *flow) gather(items []int, align int64) []*Region {
	var regions []*Region
	bySet := map[int]*Region{}
	for _, i := range items {
		it := &f.items[i]
		lo := it.Offset / align * align
		hi := sat.RoundUp(it.end(), align)
		r := bySet[f.find(i)]
		if r == nil {
			r = &Region{Offset: lo, Span: it.life, item: i}
			bySet[f.find(i)] = r
			regions = append(regions, r)
		}
		hi = max(hi, r.Offset+r.Size)
		r.Offset = min(r.Offset, lo)
		r.Size = hi - r.Offset
		r.Span = r.With(it.life)
		r.Tensors = append(r.Tensors, it.Tensor)
		r.State = r.State || it.state
		r.Input = r.Input || it.input
		r.Output = r.Output || it.output
		r.Aliased = r.Aliased || it.aliased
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
