package tflm

import (
	"context"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/memplan/pack"
)

// runtimePlan returns where TFLite Micro puts each of the requests.
func (p *interpreter) runtimePlan() (pack.Plan, error) {
	plan, err := pack.TFLiteMicro(p.Packable(p.requests, p.Env.Binding()))
	if err == nil && p.keepPlan {
		plan.Bound, plan.Status = min(p.Peak(), plan.Size), pack.Unproved
	}
	if plan.Size == plan.Bound {
		plan.Status = pack.Optimal
	}
	return plan, err
}

// offlinePlan returns the best plan for the requests that TFLite Micro will follow. An offline plan can place only
// tensors, and the runtime puts scratch greedily in the gaps, so each candidate is judged by running that planner.
func (p *interpreter) offlinePlan(ctx context.Context, o pack.Options) (pack.Plan, error) {
	best, err := p.runtimePlan()
	settled := func() bool { return best.Status == pack.Optimal || o.Capacity != nil && best.Size <= *o.Capacity }
	if err != nil || settled() || p.keepPlan {
		return withCapacity(best, o), err
	}
	free := p.Packable(p.requests, p.Env.Binding())
	for i := range free {
		free[i].Fixed, free[i].Offset = false, 0
	}
	offer := func(found pack.Plan, proves bool) {
		if plan := p.follow(free, found.Offsets); plan.Size < best.Size {
			best = plan
		}
		if proves && found.Status == pack.Optimal && found.Size == best.Size {
			best.Status = pack.Optimal
		}
	}
	pooled := p.poolScratch(free)
	if len(pooled) < len(free) {
		quick, err := pack.Best(free)
		if err != nil {
			return quick, err
		}
		if offer(quick, true); settled() {
			return withCapacity(best, o), nil
		}
	}
	found, err := pack.Solve(ctx, pooled, o)
	if err != nil {
		return found, err
	}
	if offer(found, len(pooled) == len(free)); found.Status == pack.Infeasible && len(pooled) == len(free) {
		best.Status = pack.Infeasible
	}
	return withCapacity(best, o), nil
}

func withCapacity(plan pack.Plan, o pack.Options) pack.Plan {
	if o.Capacity != nil && (plan.Bound > *o.Capacity || plan.Status == pack.Optimal && plan.Size > *o.Capacity) {
		plan.Status = pack.Infeasible
	}
	return plan
}

// poolScratch makes one region of each operator's scratch buffers, which come last.
// In a gap of that size, the greedy planner cannot fail to fit them.
func (p *interpreter) poolScratch(requests []pack.Region) []pack.Region {
	var pooled []pack.Region
	for i, r := range requests {
		if last := len(pooled) - 1; i > 0 && p.requests[i-1].Members == nil && pooled[last].Start == r.Start && pooled[last].End == r.End {
			pooled[last].Size += r.Size
		} else {
			pooled = append(pooled, r)
		}
	}
	return pooled
}

// follow returns the runtime's plan once the tensors have these offsets.
func (p *interpreter) follow(free []pack.Region, offsets []int64) pack.Plan {
	requests, placed := slices.Clone(free), p.tensorOffsets(pack.Plan{Offsets: offsets})
	for i, r := range p.requests {
		if r.Members != nil {
			requests[i].Offset, requests[i].Fixed = placed[graph.Original(r.Members[0].Value.Key)]
		}
	}
	plan, _ := pack.TFLiteMicro(requests) // they have been checked, and the offsets are a solver's
	return plan
}

// tensorOffsets returns the offline plan, by tensor key, that stands for a plan of the requests.
func (p *interpreter) tensorOffsets(plan pack.Plan) map[string]int64 {
	if p.keepPlan {
		return p.Model.Offsets
	}
	offsets := map[string]int64{}
	for i, r := range p.requests {
		if r.Members != nil {
			offsets[graph.Original(r.Members[0].Value.Key)] = plan.Offsets[i]
		}
	}
	// To decide on a variable of any subgraph, the runtime looks its index up at the start of the plan, where
	// subgraph 0 is. If it finds an offset, the variable gets no memory at all.
	var keys []string
	for _, v := range p.Values {
		if graph.Original(v.Key) == v.Key {
			keys = append(keys, v.Key)
		}
	}
	slices.SortFunc(keys, tflite.CompareKeys)
	for _, v := range p.Values {
		if _, planned := offsets[v.Key]; v.Kind == graph.State && !planned {
			delete(offsets, keys[tflite.Index(v.Key)])
		}
	}
	return offsets
}
