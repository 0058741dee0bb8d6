package stats

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

// Input is what [Build] makes a report from. The report keeps its steps and tensors.
type Input struct {
	Header
	Memory // every stream's blocks must have been resized to hold Needs

	Nodes           Nodes
	Weights         Weights
	Alignment       int64    // every region is rounded up to it; 0 means 1
	StateBytes      int64    // of one stream, outside Needs
	HeldBytes       int64    // the most that one stream held before its managers were last replaced
	CacheAccuracy   Accuracy // of the weights caches
	ScratchAccuracy Accuracy // of the scratchpads
	Extras          []Figure
	KVCache         *KVCache

	Needs   []Need // of one stream
	Steps   []Step
	Tensors []Tensor

	// Quick leaves out the search for the best plan, the peak's tensors and the advice.
	// The total is the same.
	Quick bool
}

// A Need is a region with its true lifetime and present size, not rounded.
type Need struct {
	pack.Region        // End may be [memplan.Forever]
	Name        string // the default is its first tensor's
	Accuracy    Accuracy
	Tensors     []int // indices in Input.Tensors; none for a kernel's scratch

	// ID is the region's number in the stream's control, counting on through any later
	// controls. It is Unmanaged for a buffer that the request owns.
	ID int
	// Held is the size of an Unmanaged buffer, if an earlier request left it larger than Size.
	Held int64
}

// Unmanaged is the ID of a region that bypasses the managers.
const Unmanaged = -1

// ErrTooLarge is the error for sizes whose sum an int64 cannot hold.
var ErrTooLarge = errors.New("the memory needed adds up to 8 EiB or more")

// Inspect reports on memory that is used without any graph. The regions are the
// first stream's, under the names that they were inserted with.
func Inspect(model string, memory Memory) (*Report, error) {
	_, _, layouts, err := memory.read()
	if err != nil {
		return nil, err
	}
	places, _ := placements(layouts[0], 1)
	in := Input{Header: Header{Model: model}, Memory: memory}
	for id, p := range places {
		region := pack.Region{Start: p.Start, End: p.End, Size: min(p.Bytes, p.room), Align: p.Align, Fixed: p.Fixed, Offset: p.Offset}
		in.Needs = append(in.Needs, Need{Region: region, Name: p.Name, ID: id})
	}
	return Build(in)
}

// Build reads the managers and derives every figure of a report.
func Build(in Input) (*Report, error) {
	streams, caches, layouts, err := in.read()
	if err != nil {
		return nil, err
	}
	r := &Report{Header: in.Header, Nodes: in.Nodes, Weights: in.Weights, Extras: in.Extras, KVCache: in.KVCache,
		Streams: streams, WeightsCache: caches, Steps: in.Steps, Tensors: in.Tensors,
		Activations: &Activations{Alignment: max(in.Alignment, 1)}}
	r.ownHeader()
	for i := range r.Tensors {
		if r.Tensors[i].Shape == nil {
			r.Tensors[i].Shape = []int64{} // a scalar's shape is [] in JSON, not null
		}
	}
	if err := cmp.Or(r.layOut(in.Needs, layouts[0]), r.CheckValid()); err != nil {
		return nil, err
	}
	r.Activations.RuntimeBytes = max(r.Activations.RuntimeBytes, in.HeldBytes)
	// Streams differ only if they have run different requests; each then counts at its own size.
	held, state := r.Activations.RuntimeBytes, in.StateBytes
	for i := 1; i < len(streams); i++ {
		beyondFirst := managed(layouts[i], r.Activations.Alignment) - managed(layouts[0], r.Activations.Alignment)
		held = add(held, addUnsigned(0, uint64(r.Activations.RuntimeBytes)+uint64(beyondFirst)))
		state = add(state, in.StateBytes)
	}
	r.setParts(
		Figure{PartWeights, in.Weights.InPlaceBytes, Exact},
		Figure{PartCache, r.cacheBytes(), in.CacheAccuracy},
		Figure{PartActivations, held, r.Activations.Accuracy},
		Figure{PartScratch, r.scratchBytes(), in.ScratchAccuracy},
		Figure{PartState, state, Exact})
	if r.TotalBytes == math.MaxInt64 {
		return nil, ErrTooLarge
	}
	return r, r.analyse(in.Needs, in.Quick)
}

// ownHeader keeps the report from sharing what its maker may change.
func (r *Report) ownHeader() {
	r.Notes = slices.Clone(r.Notes)
	if r.Dims = maps.Clone(r.Dims); r.Dims == nil {
		r.Dims = map[string]int64{}
	}
}

// analyse finds the bound, the best plan and the peak.
func (r *Report) analyse(needs []Need, quick bool) error {
	regions := make([]pack.Region, len(needs))
	for i, n := range needs {
		regions[i] = n.Region
		regions[i].End, regions[i].Size = r.Regions[i].End, r.Regions[i].Bytes
	}
	if err := pack.Check(regions); err != nil {
		return err
	}
	a, peak := r.Activations, pack.LowerBound(regions)
	a.LowerBoundBytes, a.BestBytes, a.Optimal = peak.Bytes, a.RuntimeBytes, peak.Bytes == a.RuntimeBytes
	if quick {
		return nil
	}
	if !a.Optimal {
		plan, err := pack.Best(regions)
		if err != nil {
			return fmt.Errorf("finding the best plan: %w", err)
		}
		if plan.Size <= a.RuntimeBytes {
			a.BestBytes, a.Optimal = plan.Size, plan.Status == pack.Optimal
			for i, offset := range plan.Offsets {
				r.Regions[i].BestOffset = offset
			}
		}
	}
	if peak.Bytes > 0 {
		r.Peak = r.peakAt(peak.Step)
		r.Advice = r.advise()
	}
	return nil
}
