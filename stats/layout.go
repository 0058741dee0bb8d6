package stats

import (
	"fmt"

	"github.com/memstat/memstat/memplan"
)

// A placement is where a control put a region, with the stream's blocks laid end to end.
type placement struct {
	*memplan.Placement
	block int   // in the stream
	room  int64 // from the region's start to its block's end
}

// placements returns a stream's regions by ID, and its blocks, not yet given offsets.
func placements(layout []memplan.Snapshot, alignment int64) (places []placement, blocks []Block) {
	for _, control := range layout {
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
			for _, size := range m.Blocks {
				blocks = append(blocks, Block{Manager: m.Name, Bytes: blockBytes(m.Name, size, alignment)})
			}
			if len(m.Blocks) == 0 && len(m.Regions) > 0 { // not solved yet
				blocks = append(blocks, Block{Manager: m.Name})
			}
		}
	}
	return places, blocks
}

func blockBytes(manager string, size, alignment int64) int64 {
	if manager == memplan.StaticManager { // which has rounded its regions already
		return size
	}
	return roundUp(size, alignment)
}

// managed returns what a stream's managers hold.
func managed(layout []memplan.Snapshot, alignment int64) (sum int64) {
	for _, control := range layout {
		for _, m := range control.Managers {
			for _, size := range m.Blocks {
				sum = add(sum, blockBytes(m.Name, size, alignment))
			}
		}
	}
	return sum
}

// layOut sets the regions, the blocks and the runtime's figure.
func (r *Report) layOut(needs []Need, layout []memplan.Snapshot) error {
	a := r.Activations
	places, blocks := placements(layout, a.Alignment)
	lastStep := len(r.Steps)
	for _, n := range needs {
		lastStep = max(lastStep, n.Start+1, n.End%memplan.Forever)
	}
	r.Regions = make([]Region, len(needs))
	for i, n := range needs {
		region := Region{Name: n.Name, Start: n.Start, End: min(n.End, lastStep), Accuracy: n.Accuracy, Tensors: n.Tensors}
		if region.Name == "" {
			region.Name = r.defaultName(i, n.Tensors)
		}
		switch {
		case n.Size < 0:
			return fmt.Errorf("region %q has no size", region.Name)
		case n.ID == Unmanaged:
			region.Block = len(blocks)
			blocks = append(blocks, Block{Bytes: roundUp(n.Held, a.Alignment)})
		case n.ID < 0 || n.ID >= len(places):
			return fmt.Errorf("region %q has the ID %d, but the controls hold %d regions", region.Name, n.ID, len(places))
		case n.Size > places[n.ID].room:
			return fmt.Errorf("region %q needs %d bytes, but its block has room for %d: resize it first", region.Name, n.Size, places[n.ID].room)
		default:
			region.Block, region.Offset = places[n.ID].block, places[n.ID].At
		}
		region.Bytes = roundUp(n.Size, a.Alignment)
		block := &blocks[region.Block]
		block.Bytes = max(block.Bytes, add(region.Offset, region.Bytes))
		block.Regions++
		a.Accuracy = max(a.Accuracy, n.Accuracy)
		r.Regions[i] = region
	}
	for i := range blocks {
		blocks[i].Offset = a.RuntimeBytes
		a.RuntimeBytes = add(a.RuntimeBytes, blocks[i].Bytes)
	}
	for i := range r.Regions {
		region := &r.Regions[i]
		region.Offset = add(region.Offset, blocks[region.Block].Offset)
		region.BestOffset = region.Offset
	}
	r.Blocks = blocks
	return nil
}

func (r *Report) defaultName(index int, tensors []int) string {
	if len(tensors) > 0 && 0 <= tensors[0] && tensors[0] < len(r.Tensors) {
		return r.Tensors[tensors[0]].Name
	}
	return fmt.Sprint("region ", index)
}
