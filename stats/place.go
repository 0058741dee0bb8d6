package stats

import (
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan"
)

// A placement is where a control put a region, among all the blocks of its stream.
type placement struct {
	*memplan.Placement
	block int   // in the stream
	room  int64 // from the region's start to its block's end
}

// placements returns a stream's regions by ID, and its blocks, not yet given offsets.
func placements(controls []memplan.Snapshot, alignment int64) (places []placement, blocks []Block) {
	for _, control := range controls {
		first := len(places)
		for _, m := range control.Managers {
			places = append(places, make([]placement, len(m.Regions))...)
		}
		for _, m := range control.Managers {
			for i, p := range m.Regions {
				place := placement{Placement: &m.Regions[i], block: len(blocks) + p.Block}
				if p.Block < len(m.Blocks) {
					place.room = m.Blocks[p.Block] - p.At
				}
				places[first+p.ID] = place
			}
			for i := range m.Blocks {
				blocks = append(blocks, Block{Manager: m.Name, Bytes: roundedBlock(&m, i, alignment)})
			}
			if len(m.Blocks) == 0 && len(m.Regions) > 0 { // not solved yet
				blocks = append(blocks, Block{Manager: m.Name})
			}
		}
	}
	return places, blocks
}

func roundedBlock(m *memplan.ManagerSnapshot, block int, alignment int64) int64 {
	if m.Planned {
		return m.Blocks[block]
	}
	return sat.RoundUp(m.Blocks[block], alignment)
}

// managed returns what a stream's managers hold.
func managed(controls []memplan.Snapshot, alignment int64) (sum int64) {
	for _, control := range controls {
		for _, m := range control.Managers {
			for i := range m.Blocks {
				sum = sat.Sum(sum, roundedBlock(&m, i, alignment))
			}
		}
	}
	return sum
}

// placeRegions makes a region of each need, and puts it in its block at an offset from the block's start.
func (r *Report) placeRegions(needs []Need, controls []memplan.Snapshot) error {
	var places []placement
	places, r.Blocks = placements(controls, r.Activations.Alignment)

	lastStep := len(r.Steps)
	for _, n := range needs {
		lastStep = max(lastStep, n.Start+1)
		if n.End != memplan.Forever {
			lastStep = max(lastStep, n.End)
		}
	}
	r.Regions = make([]Region, len(needs))
	for i, n := range needs {
		region := &r.Regions[i]
		*region = Region{Name: n.Name, Start: n.Start, Accuracy: n.Accuracy, Tensors: n.Tensors}
		region.End = min(n.End, lastStep)
		if region.Name == "" {
			region.Name = r.defaultName(i, n.Tensors)
		}
		if err := r.place(region, n, places); err != nil {
			return fmt.Errorf("region %q %w", region.Name, err)
		}
		r.Activations.Accuracy = max(r.Activations.Accuracy, n.Accuracy)
	}
	return nil
}

// place gives a region its pool, its size and its block, which grows to hold it.
func (r *Report) place(region *Region, n Need, places []placement) error {
	if n.Pool < 0 || n.Pool >= len(r.Pools) {
		return fmt.Errorf("is in pool %d, but there are %d pools", n.Pool, len(r.Pools))
	}
	alignment := r.Pools[n.Pool].Alignment
	switch {
	case n.Size < 0:
		return errors.New("has no size")
	case n.ID == Unmanaged:
		region.Block = len(r.Blocks)
		r.Blocks = append(r.Blocks, Block{Bytes: sat.RoundUp(n.Held, alignment)})
	case n.ID < 0 || n.ID >= len(places):
		return fmt.Errorf("has the ID %d, but the controls hold %d regions", n.ID, len(places))
	case n.Size > places[n.ID].room:
		return fmt.Errorf("needs %d bytes, but its block has room for %d: resize it first", n.Size, places[n.ID].room)
	default:
		region.Block = places[n.ID].block
		region.Offset = places[n.ID].At
	}
	region.Bytes = sat.RoundUp(n.Size, alignment)

	block := &r.Blocks[region.Block]
	block.Bytes = max(block.Bytes, sat.Sum(region.Offset, region.Bytes))
	block.Pool = n.Pool
	block.Regions++
	return nil
}

// stackBlocks lays the blocks end to end, pool by pool.
// That gives the runtime's figure, and each region's offset in it.
func (r *Report) stackBlocks() {
	for i := range r.Blocks {
		block := &r.Blocks[i]
		pool := &r.Pools[block.Pool]
		block.Offset = pool.RuntimeBytes
		pool.RuntimeBytes = sat.Sum(pool.RuntimeBytes, block.Bytes)
	}
	a := r.Activations
	for i := range r.Pools {
		r.Pools[i].Offset = a.RuntimeBytes
		a.RuntimeBytes = sat.Sum(a.RuntimeBytes, r.Pools[i].RuntimeBytes)
	}
	for i := range r.Blocks {
		block := &r.Blocks[i]
		block.Offset = sat.Sum(block.Offset, r.Pools[block.Pool].Offset)
	}
	for i := range r.Regions {
		region := &r.Regions[i]
		region.Offset = sat.Sum(region.Offset, r.Blocks[region.Block].Offset)
	}
}

func (r *Report) defaultName(index int, tensors []int) string {
	if len(tensors) > 0 && 0 <= tensors[0] && tensors[0] < len(r.Tensors) {
		return r.Tensors[tensors[0]].Name
	}
	return fmt.Sprint("region ", index)
}
