package tflm

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
)

// applyOfflinePlan fixes the requests that the file's own plan places, and joins those that it overlaps.
func (p *interpreter) applyOfflinePlan() {
	if len(p.Model.Offsets) == 0 || p.Reordered() {
		return
	}
	if len(p.Sizes.Shapes) > 0 && slices.ContainsFunc(p.Values, resized) {
		p.Notes = append(p.Notes, "The file's offline plan is for its stored shapes, so it is left out.")
		return
	}
	var fixed []*group
	for i := range p.requests {
		if r := &p.requests[i]; r.Members != nil {
			if r.Offset, r.Fixed = p.Model.Offsets[graph.Original(r.Members[0].Value.Key)]; r.Fixed {
				top := dim.Of(r.Offset).Add(aligned(r.Size))
				fixed = append(fixed, &group{r.Start, r.End, r.Offset, p.Env.Binding().Range(top).Hi, []int{i}})
			}
		}
	}
	joined := joinOverlapping(fixed)
	// A variable in the plan must outlive its last step, which only the plan's author has seen to.
	p.keepPlan = len(joined) < len(fixed) || slices.ContainsFunc(p.requests, func(r target.Region) bool { return r.Fixed && r.Members[0].Value.Kind == graph.State })
	if p.keepPlan {
		p.KeepOrder = "The nodes keep their order, on which the file's offline plan relies."
	}
	if len(joined) == len(fixed) {
		for i := range p.requests {
			p.requests[i].Movable = p.requests[i].Fixed && !p.keepPlan
		}
		p.Notes = append(p.Notes, fmt.Sprintf("The runtime takes the offsets of %d tensors from the file's offline plan.", len(fixed)))
		return
	}
	p.Regions = slices.Clone(p.requests)
	for _, c := range joined {
		p.join(c)
	}
	p.Regions = slices.DeleteFunc(p.Regions, func(r target.Region) bool { return r.End == 0 })
	p.Notes = append(p.Notes, "The file's offline plan overlaps tensors that are live together. Each such group counts as one region, and the plan's offsets stay as they are.")
}

func resized(v *graph.Value) bool {
	return v.Kind == graph.Input && !slices.EqualFunc(v.Shape, v.Declared, func(e dim.Expr, a graph.Axis) bool { return e == dim.Of(a.Size) })
}

// join replaces the first of a group's regions by one that covers them all, and empties the others.
func (p *interpreter) join(c *group) {
	if len(c.requests) == 1 {
		return
	}
	slices.Sort(c.requests)
	whole := target.Region{Start: c.start, End: c.end, Size: dim.Of(c.top - c.bottom), Fixed: true, Offset: c.bottom, Entangled: true}
	for _, i := range c.requests {
		for _, m := range p.Regions[i].Members {
			whole.Members = append(whole.Members, target.Member{Value: m.Value, Offset: dim.Of(p.Regions[i].Offset - c.bottom), Why: "overlapped by the offline plan"})
		}
		p.Regions[i].End = 0
	}
	p.Regions[c.requests[0]] = whole
}

// A group is the steps and the bytes that some fixed requests cover.
type group struct {
	start, end  int
	bottom, top int64
	requests    []int
}

func (c *group) absorb(d *group) {
	if len(d.requests) > len(c.requests) {
		c.requests, d.requests = d.requests, c.requests
	}
	*c = group{min(c.start, d.start), max(c.end, d.end), min(c.bottom, d.bottom), max(c.top, d.top), append(c.requests, d.requests...)}
	d.requests = nil
}

// joinOverlapping merges groups until none overlap. One that has grown may reach others that it had missed,
// so it sweeps again; a plan that keeps this up for long becomes a single group.
func joinOverlapping(all []*group) []*group {
	const mostSweeps = 32
	all = slices.Clone(all)
	for range mostSweeps {
		before := len(all)
		sweepGroups(all)
		if all = slices.DeleteFunc(all, func(c *group) bool { return c.requests == nil }); len(all) == before {
			return all
		}
	}
	for _, c := range all[1:] {
		all[0].absorb(c)
	}
	return all[:1]
}

func sweepGroups(all []*group) {
	slices.SortStableFunc(all, func(a, b *group) int { return a.start - b.start })
	var latest []*group // the last to start at each offset, from the lowest up
	for _, c := range all {
		from, _ := slices.BinarySearchFunc(latest, c.bottom+1, func(d *group, at int64) int { return cmp.Compare(d.top, at) })
		to := from
		for ; to < len(latest) && latest[to].bottom < c.top; to++ {
			if latest[to].end > c.start {
				c.absorb(latest[to])
			}
		}
		latest = slices.Replace(latest, from, to, c)
	}
}
