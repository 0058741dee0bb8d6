package openvino

import (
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

// Of the bytes that are outgrown, so many percent stay as holes. It varies widely between processes:
// the first figure is the median of the recorded rows, and the second is above the worst.
const (
	usualHolePercent = 14
	worstHolePercent = 30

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
	outgrown  int64   // the bytes of all the places that blocks have left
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
	*h = heap{blocks: c.blocks, threshold: highestThreshold, sizes: slices.Clone(before), outgrown: h.outgrown}
	if c.settings[mallocSetting] == "mmap" {
		h.threshold = fixedThreshold
	}
	if c.isWarm() || m.Log == nil {
		h.serve(m.whole.high)
	}
	if err := h.replay(ctx, m); err != nil {
		return holes{}, err
	}
	open := h.worstData(m.whole.high)
	if m.Log == nil && !c.isWarm() {
		open = sat.Sum(open, h.worstOrder(m))
	}

	cost := holes{usual: sat.Percent(h.outgrown, usualHolePercent)}
	var once int64 // a hole for each block
	for i, b := range h.blocks {
		cost.raised = sat.Sum(cost.raised, h.sizes[i]-min(max(before[i], b.at(m.largest).Hi), h.sizes[i]))
		once = sat.Sum(once, min(h.sizes[i], h.threshold))
	}
	// The share is of many places. Of a few, all may stay.
	worst := func(outgrown int64) int64 { return max(sat.Percent(outgrown, worstHolePercent), min(outgrown, once)) }
	cost.most, cost.open = worst(h.outgrown), worst(open)

	// With no new kernels between them, the places merge and serve again.
	makesKernels := func(k kernel) bool { return m.shapes(k.sizes) > 1 || h.outgrown > 0 && !k.sizes.Static() }
	if !c.caches() || !slices.ContainsFunc(c.shaped.kernels, makesKernels) {
		cost.usual = min(cost.usual, once)
		cost.most = min(cost.most, mostMergedHoles*once)
		cost.open = min(cost.open, mostMergedHoles*once)
	}
	return cost, nil
}

// serve grows the blocks for one request.
func (h *heap) serve(sizes dim.Binding) {
	for i, b := range h.blocks {
		if need := b.at(sizes).Hi; need > h.sizes[i] {
			if h.sizes[i] < h.threshold {
				h.outgrown = sat.Sum(h.outgrown, h.sizes[i])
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

// ascentSamples is at how many values of a dimension the worst order is evaluated.
const ascentSamples = 16

// worstOrder returns the most bytes that any order of requests can make the blocks leave.
// In that order, each request raises one dimension to its next value.
func (h *heap) worstOrder(m mix) (outgrown int64) {
	for d, varying := range m.Dims {
		// A step of this dimension can only grow a block through those of its sizes that depend on it.
		var growing []block
		isIndifferent := func(size dim.Expr) bool { return m.without[d].Range(size) == m.whole.high.Range(size) }
		for _, b := range h.blocks {
			if b = slices.DeleteFunc(slices.Clone(b), isIndifferent); len(b) > 0 {
				growing = append(growing, b)
			}
		}
		steps := varying.Count() - 1
		stride := max(sat.RoundUp(steps, ascentSamples)/ascentSamples, 1)
		for from := int64(0); from < steps; from += stride {
			// These steps leave at most the last one's sizes, and those are largest when the other dimensions are.
			taken := min(stride, steps-from)
			low := m.with(m.least, d, valueAt(varying, from))
			high := m.with(m.most, d, valueAt(varying, from+taken-1))
			for _, b := range growing {
				if b.at(low).Lo < h.threshold {
					outgrown = sat.Sum(outgrown, sat.Mul(min(b.at(high).Hi, h.threshold), taken))
				}
			}
		}
	}
	return outgrown
}

// dataRecords is how often a size that data decides is taken to set a new record. In a random order,
// n requests set about ln n records, so this is for some millions.
const dataRecords = 16

// worstData returns the bytes that the blocks leave because data decides their sizes.
func (h *heap) worstData(sizes dim.Binding) (outgrown int64) {
	for _, b := range h.blocks {
		if held := b.at(sizes); !held.Exact() && held.Lo < h.threshold {
			outgrown = sat.Sum(outgrown, min(held.Hi, h.threshold)*dataRecords)
		}
	}
	return outgrown
}
