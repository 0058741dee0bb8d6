package openvino

import (
	"cmp"
	"context"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
)

// A block that a request outgrows is freed and allocated again. Its old place in glibc's heap is too small for the
// new size, and can serve again only if it merges with its neighbours. But the same request has made kernels,
// whose small objects settle between the blocks and stay. So the place may remain a resident hole:
//
//	tokens 1    [A1][B1]
//	tokens 2    [..]k[..]k[A2  ][B2  ]
//	tokens 3    [..]k[..]k[....]k[....]k[A3    ][B3    ]
//
// Under a decoder, whose blocks grow at every token, holes thus grow with the square of the tokens.
// They stop when the caches of kernels are full, since a new kernel then takes the place of an old one.

// Of the bytes that are outgrown, so many percent stay as holes. It varies widely between processes:
// the first figure is the median of the recorded rows, and the others are above the worst.
const (
	usualHolePercent = 14
	worstHolePercent = 30

	// A decoder's many blocks lie side by side, and most of their places merge. An encoder's few lie apart.
	loneBlocks      = 8  // the largest
	loneHolePercent = 65 // BERT's layers left 57, under requests sorted by their tokens

	mostMergedHoles = 2 // for each block, where nothing keeps them apart
)

// Blocks of at least glibc's threshold are mapped by themselves, and leave no hole.
const (
	highestThreshold = 32 << 20 // by default it rises to this, as large blocks are freed
	fixedThreshold   = 64 << 10 // what malloc=mmap sets
)

// A block is memory that grows to the largest of some sizes, and never shrinks.
type block []dim.Expr

// findBlocks returns the blocks of one stream that are sized at run time.
func findBlocks(p *target.Program) (blocks []block) {
	blocks = []block{{p.Scratch}}
	for _, v := range p.Graph.Inputs { // the request's own tensors
		blocks = append(blocks, block{v.Bytes()})
	}

	// The real manager says which regions share. Any other region has a block of its own.
	var shared []memplan.Region
	var sizes []dim.Expr
	for _, r := range p.Regions {
		if r.Dynamic && (r.Unmanaged || r.Kind != memplan.Variable) {
			blocks = append(blocks, block{r.Size})
		} else if r.Dynamic {
			shared = append(shared, memplan.Region{Start: r.Start, End: r.End, Size: memplan.Unknown})
			sizes = append(sizes, r.Size)
		}
	}
	control := memplan.NewControl("", memplan.Options{Allocator: memplan.Counting})
	if control.Insert(shared, p.SyncPoints...) != nil {
		return nil // the same error comes, with the region's name, when a stream holds the program
	}
	homes, _ := control.Solve() // regions of unknown size cannot fail to fit
	index := map[memplan.Block]int{}
	type member struct {
		block int
		size  dim.Expr
	}
	listed := map[member]bool{}
	for i, home := range homes {
		at, seen := index[home]
		if !seen {
			at = len(blocks)
			index[home] = at
			blocks = append(blocks, nil)
		}
		if m := (member{at, sizes[i]}); !listed[m] {
			listed[m] = true
			blocks[at] = append(blocks[at], sizes[i])
		}
	}
	return blocks
}

// at returns the least and the most that the block may hold at some sizes. They differ if data decides.
func (b block) at(sizes dim.Binding) (held dim.Range) {
	for _, size := range b {
		r := sizes.Range(size)
		held = dim.Range{Lo: max(held.Lo, r.Lo), Hi: max(held.Hi, r.Hi)}
	}
	return held
}

// A heap follows the blocks of one stream through its requests.
type heap struct {
	blocks    []block
	threshold int64
	sizes     []int64 // by block
	outgrown  []int64 // by block, the bytes of all the places that it has left
}

// holes are what the growth of one stream's blocks costs.
type holes struct {
	usual, most int64 // for the requests of a log
	open        int64 // at most, for the requests and the data that no log shows
	raised      int64 // what the blocks have come to, beyond what the managers hold already
}

// growHeap takes h through the known requests of a mix, and returns what its holes cost.
func (c *compiled) growHeap(ctx context.Context, h *heap, m mix) (holes, error) {
	// The earlier requests may have had another program. Its blocks are then taken for these, in order.
	before := make([]int64, len(c.blocks))
	copy(before, h.sizes)
	outgrown := make([]int64, len(c.blocks))
	copy(outgrown, h.outgrown)
	*h = heap{blocks: c.blocks, threshold: highestThreshold, sizes: slices.Clone(before), outgrown: outgrown}
	if c.settings[mallocSetting] == "mmap" {
		h.threshold = fixedThreshold
	}
	if c.isWarm() || m.Log == nil {
		h.serve(m.whole.high)
	}
	if err := h.replay(ctx, m); err != nil {
		return holes{}, err
	}

	// Each block's places count until the caches are full.
	steps := max(c.shaped.shapesToFill(m.whole), c.shaped.inBFloat16().shapesToFill(m.whole))
	known := make([]int64, len(h.blocks))
	open := h.worstData(m.whole.high)
	if m.Log == nil && !c.isWarm() {
		for i, bytes := range h.worstOrder(m, steps) {
			open[i] = sat.Sum(open[i], bytes)
		}
	}
	var cost holes
	var once int64 // a hole for each block
	for i, b := range h.blocks {
		place := min(h.sizes[i], h.threshold)
		known[i] = min(h.outgrown[i], sat.Mul(place, steps))
		once = sat.Sum(once, place)
		cost.raised = sat.Sum(cost.raised, h.sizes[i]-min(max(before[i], b.at(m.largest).Hi), h.sizes[i]))
	}
	cost.usual = sat.Percent(sat.Sum(known...), usualHolePercent)
	cost.most, cost.open = worstHoles(known, once), worstHoles(open, once)

	// With no new kernels between them, the places merge and serve again.
	grew := sat.Sum(known...) > 0
	makesKernels := func(k kernel) bool { return m.shapes(k.sizes) > 1 || grew && !k.sizes.Static() }
	if !c.caches() || !slices.ContainsFunc(c.shaped.kernels, makesKernels) {
		cost.usual = min(cost.usual, once)
		cost.most = min(cost.most, mostMergedHoles*once)
		cost.open = min(cost.open, mostMergedHoles*once)
	}
	return cost, nil
}

// worstHoles returns the most that stays of what each block has outgrown, if one place of each comes to once.
func worstHoles(outgrown []int64, once int64) int64 {
	sorted := slices.SortedFunc(slices.Values(outgrown), func(a, b int64) int { return cmp.Compare(b, a) })
	few := min(len(sorted), loneBlocks)
	lone, others := sat.Sum(sorted[:few]...), sat.Sum(sorted[few:]...)
	share := sat.Sum(sat.Percent(lone, loneHolePercent), sat.Percent(others, worstHolePercent))
	// The shares are of many places. Of a few, all may stay.
	return max(share, min(sat.Sum(lone, others), once))
}

// serve grows the blocks for one request.
func (h *heap) serve(sizes dim.Binding) {
	for i, b := range h.blocks {
		if need := b.at(sizes).Hi; need > h.sizes[i] {
			if h.sizes[i] < h.threshold {
				h.outgrown[i] = sat.Sum(h.outgrown[i], h.sizes[i])
			}
			h.sizes[i] = need
		}
	}
}

// replay serves the requests of a log, in their order.
func (h *heap) replay(ctx context.Context, m mix) error {
	// A request can only grow a block if no earlier one was as large in every dimension.
	const remembered = 32 // of the latest that did, which most others fit under
	var records [][]int64
	for _, request := range m.requests {
		if slices.ContainsFunc(records, func(record []int64) bool { return isAtLeast(record, request) }) {
			continue
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
		records = slices.DeleteFunc(records, func(record []int64) bool { return isAtLeast(request, record) })
		records = append(records[max(len(records)-remembered, 0):], request)
		h.serve(m.Bind(request))
	}
	return nil
}

func isAtLeast(a, b []int64) bool {
	for i := range a {
		if a[i] < b[i] {
			return false
		}
	}
	return true
}

// dataRecords is how often a size that data decides is taken to set a new record. In a random order,
// n requests set about ln n records, so this is for some millions.
const dataRecords = 16

// worstData returns the bytes that each block leaves because data decides its size.
func (h *heap) worstData(sizes dim.Binding) []int64 {
	outgrown := make([]int64, len(h.blocks))
	for i, b := range h.blocks {
		if held := b.at(sizes); !held.Exact() && held.Lo < h.threshold {
			outgrown[i] = min(held.Hi, h.threshold) * dataRecords
		}
	}
	return outgrown
}
