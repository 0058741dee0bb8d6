package memplan

// This file is the only one that knows about statistics. It reads the private
// fields of the managers and changes none.

import (
	"cmp"
	"errors"
	"math"

	"github.com/memstat/memstat/memplan/pack"
)

// The names of the managers in statistics. The first three are OpenVINO's.
const (
	StaticManager = "MemoryManagerStatic"
	SetsManager   = "MemoryManagerNonOverlappingSets"
	IOManager     = "MemoryManagerIO"
	RepackManager = "MemoryManagerRepackedArena"
)

// A Snapshot is the state of a control at one moment.
type Snapshot struct {
	ID       string
	Managers []ManagerSnapshot // static, dynamic and IO, even when they are empty; but see [Options.Arena]
}

// Statistics are the figures of one manager, as OpenVINO defines them.
type Statistics struct {
	Name         string
	TotalRegions int
	UniqueBlocks int
	// TotalSize is the sum of the blocks. The static arena counts as planned,
	// even while it is released.
	TotalSize int64
	// OptimalSize is the most Bytes that placements hold at one step, so no plan
	// could need less. Inputs and outputs count at every step.
	OptimalSize   int64
	MaxRegionSize int64
}

// A ManagerSnapshot is a manager's statistics and the placements behind them.
type ManagerSnapshot struct {
	Statistics
	Blocks  []int64     // the size of each block
	Regions []Placement // in the order of insertion
	// Planned says that the blocks have the size of a plan, which has rounded its regions already.
	Planned bool
}

// A Placement says where a region lies. Until the control is solved, Block and At are 0.
type Placement struct {
	Region     // as inserted
	ID     int // its number in the control
	Block  int // its index in the manager's Blocks
	// At is the offset in that block.
	At int64
	// Bytes is the size, not rounded: the declared one in the static arena, the
	// high-water mark in a set, the latest in a repacked arena, and the capacity
	// for an input or output.
	Bytes int64
	// HeldUntil is End, or later if a sync point extended it. It may be [Forever].
	HeldUntil int
}

// A CacheSnapshot is the state of a weights cache at one moment.
type CacheSnapshot struct {
	TotalSize int64 // each object counts once, however many use it
	Objects   int
}

var errTooLarge = errors.New("the sizes add up to more than 63 bits can hold")

// Inspect returns the statistics and placements of a control that was made with
// [Options.Statistics]. Nothing may use the control meanwhile.
func Inspect(c *Control) (Snapshot, error) {
	if !c.options.Statistics {
		return Snapshot{}, errors.New("the control keeps no statistics: set Options.Statistics")
	}
	snapshot := Snapshot{ID: c.id}
	for _, m := range c.managers() {
		var s ManagerSnapshot
		switch m := m.(type) {
		case *staticManager:
			s = inspectStatic(m)
			s.Name = cmp.Or(c.options.Arena, s.Name)
		case *setsManager:
			s = inspectSets(m)
		case *repackManager:
			s = inspectRepack(m)
		case *ioManager:
			s = inspectIO(m)
		}
		if c.options.Arena != "" && !s.Planned && len(s.Regions) == 0 {
			continue
		}
		if err := summarize(&s); err != nil {
			return Snapshot{}, err
		}
		snapshot.Managers = append(snapshot.Managers, s)
	}
	return snapshot, nil
}

func unplaced(name string, entries []*entry, blocks int) ManagerSnapshot {
	s := ManagerSnapshot{Blocks: make([]int64, blocks), Regions: make([]Placement, len(entries))}
	s.Name = name
	for i, e := range entries {
		s.Regions[i] = Placement{Region: e.Region, ID: e.id, Bytes: max(e.Size, 0), HeldUntil: e.End}
	}
	return s
}

func inspectStatic(m *staticManager) ManagerSnapshot {
	s := unplaced(StaticManager, m.entries, 1)
	s.Planned = true
	s.Blocks[0] = m.size
	for i, w := range m.windows {
		s.Regions[i].At = w.offset
	}
	return s
}

func inspectSets(m *setsManager) ManagerSnapshot {
	s := unplaced(SetsManager, m.entries, len(m.blocks))
	for i, b := range m.blocks {
		s.Blocks[i] = b.Size()
	}
	for i, set := range m.set {
		p := &s.Regions[i]
		p.Block, p.Bytes, p.HeldUntil = set, m.entries[i].block.(*proxy).highWater, m.ends[i]
	}
	return s
}

func inspectRepack(m *repackManager) ManagerSnapshot {
	s := unplaced(RepackManager, m.entries, 1)
	if m.arena != nil {
		s.Blocks[0] = m.arena.Size()
	}
	for i, slot := range m.slots {
		s.Regions[i].At, s.Regions[i].Bytes = slot.offset, min(slot.want, slot.size)
	}
	return s
}

func inspectIO(m *ioManager) ManagerSnapshot {
	s := unplaced(IOManager, m.entries, len(m.entries))
	for i, e := range m.entries {
		if e.block != nil {
			s.Blocks[i] = e.block.Size()
		}
		s.Regions[i].Block, s.Regions[i].Bytes = i, s.Blocks[i]
	}
	return s
}

// summarize derives a manager's statistics from its placements.
func summarize(s *ManagerSnapshot) error {
	s.TotalRegions, s.UniqueBlocks = len(s.Regions), len(s.Blocks)
	for _, size := range s.Blocks {
		if !add(&s.TotalSize, size) {
			return errTooLarge
		}
	}
	var sum int64
	last := horizon(len(s.Regions), func(i int) (int, int) { return s.Regions[i].Start, s.Regions[i].HeldUntil })
	held := make([]pack.Region, len(s.Regions))
	for i, p := range s.Regions {
		if !add(&sum, p.Bytes) {
			return errTooLarge
		}
		s.MaxRegionSize = max(s.MaxRegionSize, p.Bytes)
		held[i] = pack.Region{Start: p.Start, End: min(p.HeldUntil, last), Size: p.Bytes}
	}
	s.OptimalSize = sum
	if s.Name != IOManager {
		s.OptimalSize = pack.LowerBound(held).Bytes
	}
	if s.Planned && s.TotalSize > 0 { // a rule may overlap regions on purpose
		s.OptimalSize = min(s.OptimalSize, s.TotalSize)
	}
	return nil
}

// InspectCache returns the size of a weights cache. It is safe for concurrent use.
func InspectCache(c *WeightsCache) (CacheSnapshot, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := CacheSnapshot{Objects: len(c.objects)}
	for _, o := range c.objects {
		if !add(&s.TotalSize, o.size) {
			return CacheSnapshot{}, errTooLarge
		}
	}
	return s, nil
}

// add adds n to a sum, and reports whether that fits.
func add(sum *int64, n int64) bool {
	fits := n <= math.MaxInt64-*sum
	*sum += n
	return fits
}
