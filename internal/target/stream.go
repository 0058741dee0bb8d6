package target

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// MemoryOptions say how a stream holds a program's regions.
type MemoryOptions struct {
	Allocator memplan.Allocator
	Planner   Planner
	Nodes     int // NUMA nodes, each with a scratchpad
	Node      int // the one that this stream runs on
}

// Stream is the memory of one stream: its controls, the buffers that no manager sees, and scratchpads.
type Stream struct {
	Controls    []*memplan.Control // one for each pool that has a rule
	Blocks      []memplan.Block    // by region
	IDs         []int              // by region: its number, counting through the controls, or [stats.Unmanaged]
	Scratchpads []memplan.Block

	options MemoryOptions
	planned []memplan.Region // what Controls were made for
}

// NewStream returns a stream that holds nothing yet.
func NewStream(o MemoryOptions) *Stream {
	return &Stream{options: o, Scratchpads: memplan.NewScratchpads(o.Nodes, o.Allocator)}
}

// Scratchpad returns the one that this stream's kernels use.
func (s *Stream) Scratchpad() memplan.Block { return s.Scratchpads[s.options.Node] }

// Hold makes room for p's regions at the sizes b, as a runtime does before a request.
// Blocks keep what they have, unless the regions that were sized at compile time have changed.
func (s *Stream) Hold(p *Program, b dim.Binding) error {
	if !s.suits(p, b) {
		if err := s.plan(p, b); err != nil {
			return err
		}
	}
	for _, control := range s.Controls {
		if err := control.Allocate(); err != nil {
			return err
		}
	}
	for i := range p.Regions {
		if _, err := s.Blocks[i].Resize(b.Range(p.Regions[i].Size).Hi); err != nil {
			return fmt.Errorf("tensor %q: %w", p.Regions[i].Label(), err)
		}
	}
	for _, control := range s.Controls {
		if err := control.Commit(0); err != nil {
			return err
		}
	}
	return nil
}

// Release frees what the controls hold, and keeps their plans.
func (s *Stream) Release() {
	for _, control := range s.Controls {
		control.Release()
	}
}

// suits reports whether the controls were planned for regions like p's.
func (s *Stream) suits(p *Program, b dim.Binding) bool {
	same := func(old memplan.Region, r Region) bool { return old == s.declare(&r, b) }
	return s.planned != nil && slices.EqualFunc(s.planned, p.Regions, same)
}

// declare returns what a manager is told of a region.
func (s *Stream) declare(r *Region, b dim.Binding) memplan.Region {
	sized := r.Sized(b, s.options.Planner)
	if r.Dynamic {
		sized.Size = memplan.Unknown
	}
	return memplan.Region{
		Name: r.Label(), Start: sized.Start, End: sized.End, Size: sized.Size, Kind: r.Kind,
		Align: sized.Align, Fixed: sized.Fixed, Offset: sized.Offset,
	}
}

// plan makes a control for each pool, and gives each region its block.
func (s *Stream) plan(p *Program, b dim.Binding) error {
	defer stages.BeginNamed("Allocate").End()
	declared := make([]memplan.Region, len(p.Regions))
	blocks := make([]memplan.Block, len(p.Regions))
	ids := make([]int, len(p.Regions))
	members := make([][]int, len(p.Pools))      // the managed regions of each pool
	members[0] = make([]int, 0, len(p.Regions)) // which most often has them all
	for i := range p.Regions {
		r := &p.Regions[i]
		declared[i] = s.declare(r, b)
		if r.Unmanaged || p.Pools[r.Pool].Pack == nil {
			blocks[i] = s.options.Allocator(memplan.AnyNode)
			ids[i] = stats.Unmanaged
		} else {
			members[r.Pool] = append(members[r.Pool], i)
		}
	}

	var controls []*memplan.Control
	nextID := 0
	for i, pool := range p.Pools {
		if pool.Pack == nil {
			continue
		}
		regions := declared
		if len(members[i]) < len(declared) {
			regions = permuted(declared, members[i])
		}
		control := s.newControl(pool, p.Overlaps.Among(members[i]), p.Gaps, len(regions))
		if err := control.Insert(regions, p.SyncPoints...); err != nil {
			return err
		}
		solved, err := control.Solve()
		if err != nil {
			return err
		}
		for j, region := range members[i] {
			blocks[region] = solved[j]
			ids[region] = nextID
			nextID++
		}
		controls = append(controls, control)
	}
	s.Controls, s.Blocks, s.IDs, s.planned = controls, blocks, ids, declared
	return nil
}

// newControl returns the control for a pool of so many regions, of which these pairs may overlap.
func (s *Stream) newControl(pool Pool, pairs pack.Overlaps, gaps pack.Gaps, regions int) *memplan.Control {
	options := memplan.Options{
		Allocator:  s.options.Allocator,
		Pack:       pool.Pack,
		Unit:       pool.Align,
		Arena:      pool.Record,
		Statistics: true,
	}
	if s.options.Planner == BestPlanner {
		options.Pack = noWorseThan(pool, pairs, regions)
		options.Repack = pack.Best
	}
	if len(gaps) > 0 {
		options.Pack = withGaps(pool, gaps, s.options.Planner)
	}
	return memplan.NewControl(pool.ControlID(), options)
}

// withGaps returns the rule for a list with gaps. A runtime's rule ignores them, so it gives
// way to the best plan where that is asked for, or where fixed buffers lie in each other's gaps.
func withGaps(pool Pool, gaps pack.Gaps, planner Planner) pack.Rule {
	return func(regions []pack.Region) (pack.Plan, error) {
		own, ownErr := pool.Pack(regions)
		if ownErr == nil && planner == RuntimePlanner {
			return own, nil
		}
		best, err := gaps.Best(regions)
		best.Size = sat.Sum(best.Size, pool.Padding)
		if ownErr == nil && own.Size < best.Size {
			best = own
		}
		return best, err
	}
}

// noWorseThan returns the rule that takes the best plan found, or the runtime's if that is smaller.
// The pairs are among a pool of so many regions.
func noWorseThan(pool Pool, inPool pack.Overlaps, poolSize int) pack.Rule {
	return func(regions []pack.Region) (pack.Plan, error) {
		var pairs pack.Overlaps
		if len(regions) == poolSize { // or else other managers have some, and the indices do not hold
			pairs = inPool
		}
		own, err := pool.Pack(regions)
		if err != nil || own.Size == pairs.LowerBound(regions).Bytes {
			return own, err
		}
		best, err := pairs.Best(regions)
		best.Size = sat.Sum(best.Size, pool.Padding)
		if own.Size < best.Size {
			best = own
		}
		return best, err
	}
}
