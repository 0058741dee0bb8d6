package litert

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// A label tells a region from others, wherever it is among them: by its name, or else by its first value.
type label struct {
	name  string
	value *graph.Value
}

func labelOf(r *target.Region) label {
	if len(r.Members) == 0 {
		return label{name: r.Name}
	}
	return label{value: r.Members[0].Value}
}

// A block is what one pool makes resident. That differs from its size in two ways. Pages that no kernel writes never are.
// And a block that is planned in stages grows by moving, so that for a moment it is there twice:
//
//	stage 0    [████████]                  8
//	moving     [████████] [████████    ]   16: the peak
//	stage 1               [██████████  ]   10 of 12, as a temporary at the top is never used
type block struct {
	touched  int64 // in the end
	outgrown int64 // the size that it had before it last grew, or 0
}

// whileMoving returns how much more than in the end an arena holds while it is copied.
func (b block) whileMoving() int64 { return max(b.outgrown-(b.touched-b.outgrown), 0) }

// leftInHeap returns how much of a freed block may stay resident. glibc always returns a larger one to the system.
func leftInHeap(size int64) int64 {
	const largestKept = 32 << 20
	if size > largestKept {
		return 0
	}
	return size
}

// blocks returns what each pool makes resident at the sizes b, and the size of the tensors that lie on the heap by themselves.
func (h *held) blocks(b dim.Binding) (blocks [numPools]block, loose int64, err error) {
	p := h.program
	var regions [numPools][]pack.Region
	var untouched [numPools][]bool
	for i, sized := range p.Packable(p.Regions, b) {
		r := &p.Regions[i]
		if r.Unmanaged {
			loose = sat.Sum(loose, sized.Size)
			continue
		}
		regions[r.Pool] = append(regions[r.Pool], sized)
		untouched[r.Pool] = append(untouched[r.Pool], h.untouched[labelOf(r)])
	}

	stages := h.pauses
	stages[workspacePool] = h.partitions
	for i, pool := range p.Pools {
		plan, err := pool.Pack(regions[i])
		if err != nil {
			return blocks, 0, err
		}
		outgrown := outgrownSize(regions[i], plan, stages[i])
		blocks[i] = block{touched: plan.Size, outgrown: outgrown}
		if slices.Contains(untouched[i], true) {
			blocks[i].touched = touchedBytes(regions[i], plan, untouched[i], outgrown)
		}
	}
	return blocks, loose, nil
}

// outgrownSize returns the top of the regions that are placed before the first stage that reaches the plan's own top.
func outgrownSize(regions []pack.Region, plan pack.Plan, stages []int) (outgrown int64) {
	tops := make([]int64, len(stages)+1)
	for i, r := range regions {
		stage := stageOf(r, stages)
		tops[stage] = max(tops[stage], sat.Sum(plan.Offsets[i], r.Size))
	}
	for _, top := range tops[:slices.Index(tops, slices.Max(tops))] {
		outgrown = max(outgrown, top)
	}
	return outgrown
}

// touchedBytes returns how much of a plan lies under some region that is used, or among the first bytes, which were copied.
func touchedBytes(regions []pack.Region, plan pack.Plan, untouched []bool, copied int64) int64 {
	var used []int
	for i := range regions {
		if !untouched[i] {
			used = append(used, i)
		}
	}
	slices.SortFunc(used, func(i, j int) int { return cmp.Compare(plan.Offsets[i], plan.Offsets[j]) })
	touched, top := copied, copied
	for _, i := range used {
		end := max(top, sat.Sum(plan.Offsets[i], regions[i].Size))
		touched += end - max(top, plan.Offsets[i])
		top = end
	}
	return touched
}

// packingBytes returns the most that ruy's buffer makes resident, for products that need so much each, in their order.
// A product that does not fit gets a block of its own, beside the buffer. A new buffer then takes the place of both.
func packingBytes(products []dim.Expr, b dim.Binding) (peak int64) {
	var size, touched int64
	for _, product := range products {
		need := b.Range(product).Hi
		if need <= size {
			touched = max(touched, need)
			peak = max(peak, touched)
			continue
		}
		peak = max(peak, sat.Sum(touched, need))
		size = sat.Sum(size, need)
		touched = 0
	}
	return peak
}
