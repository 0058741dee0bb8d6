package stats

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan/pack"
)

// analyse finds each pool's bound and best plan, and then the peak.
func (r *Report) analyse(in *Input) error {
	regions := make([]pack.Region, len(in.Needs))
	members := make([][]int, len(r.Pools))
	members[0] = make([]int, 0, len(in.Needs)) // which most often has them all
	for i, n := range in.Needs {
		regions[i] = n.Region
		regions[i].End = r.Regions[i].End
		regions[i].Size = r.Regions[i].Bytes
		members[n.Pool] = append(members[n.Pool], i)
	}
	if len(in.Gaps) > 0 && (len(r.Pools) > 1 || len(in.Overlaps) > 0) {
		return errors.New("gaps cannot go together with overlaps, or with several pools")
	}
	if err := cmp.Or(in.Overlaps.Check(regions), in.Gaps.Check(regions)); err != nil {
		return err
	}
	a := r.Activations
	a.Optimal = true
	a.Overlapped = len(in.Overlaps) > 0
	var peak pack.Peak
	for i := range r.Pools {
		pool := &r.Pools[i]
		own := pick(regions, members[i])
		pairs := in.Overlaps.Among(members[i])
		bound, best := pairs.LowerBound, pairs.Best
		if len(in.Gaps) > 0 {
			bound, best = in.Gaps.LowerBound, in.Gaps.Best
		}
		peak = bound(own)
		pool.LowerBoundBytes = peak.Bytes
		pool.BestOffset = a.BestBytes
		if err := r.planPool(pool, own, best, members[i], in.Quick); err != nil {
			return fmt.Errorf("finding the best plan: %w", err)
		}
		a.LowerBoundBytes = sat.Sum(a.LowerBoundBytes, pool.LowerBoundBytes)
		a.BestBytes = sat.Sum(a.BestBytes, pool.BestBytes)
		a.Optimal = a.Optimal && pool.Optimal
	}
	if in.Quick {
		return nil
	}
	if len(r.Pools) > 1 {
		peak = in.Overlaps.LowerBound(regions)
	}
	if peak.Bytes > 0 {
		r.Peak = r.peakAt(peak.Step, in.Overlaps, in.Gaps)
		r.Advice = r.advise()
	}
	for _, gap := range in.Gaps {
		r.Gaps = append(r.Gaps, Gap{gap.Region, gap.Start, gap.End, gap.Size})
	}
	return nil
}

// pick returns the regions with these indices, which ascend.
func pick(regions []pack.Region, indices []int) []pack.Region {
	if len(indices) == len(regions) {
		return regions
	}
	picked := make([]pack.Region, len(indices))
	for i, index := range indices {
		picked[i] = regions[index]
	}
	return picked
}

// planPool gives a pool and its members their best plan: the runtime's own, unless a search does as well.
func (r *Report) planPool(pool *Pool, regions []pack.Region, best pack.Rule, members []int, quick bool) error {
	pool.BestBytes = pool.RuntimeBytes
	least := pool.LowerBoundBytes
	for _, region := range regions {
		if region.Fixed {
			least = max(least, region.Offset+region.Size)
		}
	}
	pool.Optimal = sat.Sum(least, pool.PaddingBytes) == pool.RuntimeBytes
	for _, i := range members {
		r.Regions[i].BestOffset = sat.Sum(pool.BestOffset, r.Regions[i].Offset-pool.Offset)
	}
	if quick || pool.Optimal {
		return nil
	}
	plan, err := best(regions)
	plan.Size = sat.Sum(plan.Size, pool.PaddingBytes)
	if err != nil || plan.Size > pool.RuntimeBytes {
		return err
	}
	pool.BestBytes = plan.Size
	pool.Optimal = plan.Status == pack.Optimal
	for i, offset := range plan.Offsets {
		r.Regions[members[i]].BestOffset = sat.Sum(pool.BestOffset, offset)
	}
	return nil
}
