package target

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
)

// MemoryOptions say how a stream holds a program's regions.
type MemoryOptions struct {
	Allocator  memplan.Allocator
	Best       bool // plan with pack.Best in place of the runtime's planners
	Statistics bool
	Nodes      int // NUMA nodes, each with a scratchpad
	Node       int // the one that this stream runs on
}

// Stream is the memory of one stream: a control, the buffers that the request owns, and scratchpads.
type Stream struct {
	Control     *memplan.Control
	Blocks      []memplan.Block // by region
	Scratchpads []memplan.Block

	options MemoryOptions
	planned []memplan.Region // what Control was made for
}

// NewStream returns a stream that holds nothing yet.
func NewStream(o MemoryOptions) *Stream {
	return &Stream{options: o, Scratchpads: memplan.NewScratchpads(o.Nodes, o.Allocator)}
}

// Scratchpad returns the one that this stream's kernels use.
func (s *Stream) Scratchpad() memplan.Block { return s.Scratchpads[s.options.Node] }

// Hold makes room for p's regions at the sizes b, as a runtime does before a request.
// Blocks keep what they have, unless the regions that were fixed at compile time have changed.
func (s *Stream) Hold(p *Program, b dim.Binding) error {
	if !s.suits(p, b) {
		if err := s.plan(p, b); err != nil {
			return err
		}
	}
	if err := s.Control.Allocate(); err != nil {
		return err
	}
	for i := range p.Regions {
		if _, err := s.Blocks[i].Resize(b.Range(p.Regions[i].Size).Hi); err != nil {
			return fmt.Errorf("tensor %q: %w", p.Regions[i].Label(), err)
		}
	}
	return s.Control.Commit(0)
}

// suits reports whether the control was planned for regions like p's.
func (s *Stream) suits(p *Program, b dim.Binding) bool {
	return s.Control != nil && slices.EqualFunc(s.planned, p.Regions, func(old memplan.Region, r Region) bool { return old == s.managed(&r, b) })
}

func (s *Stream) managed(r *Region, b dim.Binding) memplan.Region {
	size := b.Range(r.Size).Hi
	if r.Dynamic {
		size = memplan.Unknown
	}
	fixed := r.Fixed && !(r.Movable && s.options.Best)
	return memplan.Region{Name: r.Label(), Start: r.Start, End: r.End, Size: size, Kind: r.Kind, Align: r.Align, Fixed: fixed, Offset: r.Offset}
}

func (s *Stream) plan(p *Program, b dim.Binding) error {
	defer stages.BeginNamed("Allocate").End()
	options := memplan.Options{Allocator: s.options.Allocator, Pack: p.Target.Pack, Unit: p.Target.Align, Statistics: s.options.Statistics}
	if s.options.Best {
		options.Pack, options.Repack = noWorseThan(p.Target.Pack), pack.Best
	}
	all := make([]memplan.Region, len(p.Regions))
	control, from := memplan.NewControl("main", options), 0
	for i := range all {
		if all[i] = s.managed(&p.Regions[i], b); p.Regions[i].Unmanaged {
			if err := control.Insert(all[from:i]); err != nil {
				return err
			}
			from = i + 1
		}
	}
	if err := control.Insert(all[from:], p.SyncPoints...); err != nil {
		return err
	}
	blocks, err := control.Solve()
	if err != nil {
		return err
	}
	s.Control, s.planned, s.Blocks = control, all, make([]memplan.Block, len(all))
	for i := range all {
		if p.Regions[i].Unmanaged {
			s.Blocks[i] = s.options.Allocator(memplan.AnyNode)
		} else {
			s.Blocks[i], blocks = blocks[0], blocks[1:]
		}
	}
	return nil
}

// noWorseThan returns the rule that takes the best plan found, or the runtime's if that is smaller.
func noWorseThan(runtime pack.Rule) pack.Rule {
	return func(regions []pack.Region) (pack.Plan, error) {
		own, err := runtime(regions)
		if err != nil || own.Size == own.Bound {
			return own, err
		}
		best, err := pack.Best(regions)
		return slices.MinFunc([]pack.Plan{best, own}, func(a, b pack.Plan) int { return cmp.Compare(a.Size, b.Size) }), err
	}
}

// Memory is all that a compiled model holds: its streams, and a weights cache for each socket.
type Memory struct {
	Streams []*Stream
	Caches  []*memplan.WeightsCache

	weights []*memplan.Weights
}

// NewMemory spreads streams over sockets in turn, for [Memory.Predict]. Each socket is taken to be one
// NUMA node. The streams on a socket will all hold the same, so one [Stream] stands for them.
func NewMemory(streams, sockets int, o MemoryOptions) *Memory {
	m := &Memory{}
	for socket := range sockets {
		m.Caches = append(m.Caches, memplan.NewWeightsCache(socket, o.Allocator))
	}
	for i := range streams {
		if i < sockets {
			o.Nodes, o.Node = sockets, i
			m.Streams = append(m.Streams, NewStream(o))
		} else {
			m.Streams = append(m.Streams, m.Streams[i%sockets])
		}
	}
	return m
}

// Predict makes every stream hold what one request at the sizes b would leave, without running it.
func (m *Memory) Predict(p *Program, b dim.Binding) error {
	used := min(len(m.Caches), len(m.Streams))
	for _, s := range m.Streams[:used] {
		if err := s.Hold(p, b); err != nil {
			return err
		}
		if _, err := s.Scratchpad().Resize(b.Range(p.Scratch).Hi); err != nil {
			return err
		}
	}
	for _, w := range m.weights {
		w.Release()
	}
	m.weights = m.weights[:0]
	for _, cache := range m.Caches[:used] {
		for _, c := range p.Cached {
			w, err := cache.FindOrCreate(c.Key, b.Range(c.Size).Hi, nil)
			if err != nil {
				return err
			}
			m.weights = append(m.weights, w)
		}
	}
	return nil
}
