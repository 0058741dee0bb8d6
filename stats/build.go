package stats

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// Input is what [Build] makes a report from. The report keeps its steps and tensors.
type Input struct {
	Header
	Memory // every stream's blocks must have been resized to hold Needs

	Nodes               Nodes
	Weights             Weights
	Alignment           int64    // every region is rounded up to it; 0 means 1
	Pools               []Pool   // with their names and alignments, if the runtime plans several apart
	InFlash             bool     // the model's file is not in RAM
	OwnPlanOnly         bool     // the runtime cannot be made to follow a better plan
	StateBytes          int64    // of one stream, outside Needs
	HeldBytes           int64    // the most that one stream held before its managers were last replaced
	WeightsAccuracy     Accuracy // of those used in place
	CacheAccuracy       Accuracy // of the weights caches
	ActivationsAccuracy Accuracy // beyond that of each need's size
	StateAccuracy       Accuracy
	ScratchAccuracy     Accuracy // of the scratchpads
	Extras              []Figure
	KVCache             *KVCache

	Needs    []Need        // of one stream
	Overlaps pack.Overlaps // the needs of one pool that may share bytes, in the runtime's plan and in the best
	Gaps     pack.Gaps     // for the bound and the best plan; only where there is one pool, and no Overlaps
	Steps    []Step
	Loops    []Loop
	Tensors  []Tensor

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

	Pool int // an index in Input.Pools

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
	_, _, snapshots, err := memory.read()
	if err != nil {
		return nil, err
	}
	places, _ := placements(snapshots[0], 1)
	in := Input{Header: Header{Model: model}, Memory: memory}
	for id, p := range places {
		region := pack.Region{Start: p.Start, End: p.End, Align: p.Align, Fixed: p.Fixed, Offset: p.Offset}
		region.Size = min(p.Bytes, p.room)
		in.Needs = append(in.Needs, Need{Region: region, Name: p.Name, ID: id})
	}
	return Build(in)
}

// Build reads the managers and derives every figure of a report.
func Build(in Input) (*Report, error) {
	streams, caches, snapshots, err := in.read()
	if err != nil {
		return nil, err
	}
	r := &Report{Header: in.Header, Nodes: in.Nodes, Weights: in.Weights, Extras: in.Extras, KVCache: in.KVCache,
		Streams: streams, WeightsCache: caches, Steps: in.Steps, Loops: in.Loops, Tensors: in.Tensors,
		InFlash: in.InFlash, OwnPlanOnly: in.OwnPlanOnly, Pools: in.pools(),
		Activations: &Activations{Alignment: max(in.Alignment, 1), Accuracy: in.ActivationsAccuracy}}
	r.ownHeader()
	r.listEmptyControls()
	for i := range r.Tensors {
		if r.Tensors[i].Shape == nil {
			r.Tensors[i].Shape = []int64{} // a scalar's shape is [] in JSON, not null
		}
	}
	if err := r.placeRegions(in.Needs, snapshots[0]); err != nil {
		return nil, err
	}
	r.stackBlocks()
	if err := r.CheckValid(); err != nil {
		return nil, err
	}
	r.keepHeld(in.HeldBytes)
	// Streams differ only if they have run different requests; each then counts at its own size.
	held, state := r.Activations.RuntimeBytes, in.StateBytes
	for i := 1; i < len(streams); i++ {
		beyondFirst := managed(snapshots[i], r.Activations.Alignment) - managed(snapshots[0], r.Activations.Alignment)
		held = sat.Sum(held, addUnsigned(0, uint64(r.Activations.RuntimeBytes)+uint64(beyondFirst)))
		state = sat.Sum(state, in.StateBytes)
	}
	r.setParts(
		Figure{PartWeights, in.Weights.InPlaceBytes, in.WeightsAccuracy},
		Figure{PartCache, r.cacheBytes(), in.CacheAccuracy},
		Figure{PartActivations, held, r.Activations.Accuracy},
		Figure{PartScratch, r.scratchBytes(), in.ScratchAccuracy},
		Figure{PartState, state, in.StateAccuracy})
	if r.TotalBytes == math.MaxInt64 {
		return nil, ErrTooLarge
	}
	err = r.analyse(&in)
	if len(r.Pools) == 1 { // it would only repeat the activations
		r.Pools = nil
	}
	return r, err
}

// pools returns the pools that a report starts from: at least one, each with an alignment.
func (in *Input) pools() []Pool {
	pools := make([]Pool, max(len(in.Pools), 1))
	copy(pools, in.Pools)
	for i, p := range pools {
		pools[i] = Pool{Control: p.Control, Name: p.Name, Alignment: max(cmp.Or(p.Alignment, in.Alignment), 1)}
		pools[i].PaddingBytes = p.PaddingBytes
	}
	return pools
}

// keepHeld raises the runtime's figure to what earlier requests left it holding. The last pool takes the difference.
func (r *Report) keepHeld(held int64) {
	if more := held - r.Activations.RuntimeBytes; more > 0 {
		r.Activations.RuntimeBytes = held
		r.Pools[len(r.Pools)-1].RuntimeBytes += more
	}
}

// ownHeader keeps the report from sharing what its maker may change.
func (r *Report) ownHeader() {
	r.Notes = slices.Clone(r.Notes)
	if r.Dims = maps.Clone(r.Dims); r.Dims == nil {
		r.Dims = map[string]int64{}
	}
}
