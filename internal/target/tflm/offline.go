package tflm

import (
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// A filePlan is what an interpreter knows of the offline plan that its file has, or could have.
type filePlan struct {
	loops        []*whileLoop
	placeholders map[*graph.Value]*whileLoop
	// keepPlan says that the plan is safe, and that someone may rely on its very offsets, so that it may not be changed.
	keepPlan bool
	// planFault says why the plan is not safe, as a phrase. It is "" if it is.
	planFault string
	planNote  string // what a report says of the plan
}

// runtimePlan returns where TFLite Micro puts each of the requests. A report's managers run the same rule on them.
func (p *interpreter) runtimePlan() (pack.Plan, error) {
	return p.greedy.place(p.Packable(p.requests, p.Env.Binding()))
}

// pinned returns the requests as the runtime's planner gets them from a file with this offline plan.
func (p *interpreter) pinned(offsets map[string]int64) []pack.Region {
	requests := p.Packable(p.requests, p.Env.Binding())
	for i, r := range p.requests {
		if r.Members != nil {
			requests[i].Offset, requests[i].Fixed = offsets[graph.Original(p.tensorOf(i).Key)]
		}
	}
	return requests
}

// applyOfflinePlan fixes the requests that the file's own plan places, and gives the program its regions and overlaps.
func (p *interpreter) applyOfflinePlan() error {
	p.loops = p.whileLoops()
	p.placeholders = findPlaceholders(p.loops)
	resized := func(v *graph.Value) bool { return v.Kind == graph.Input && !hasStoredShape(v) }
	switch {
	case p.Model.Offsets == nil && p.recordedSharing() == apart:
		return nil
	case len(p.Sizes.Shapes) > 0 && slices.ContainsFunc(p.Values, resized), p.SharedKV && len(p.KV) > 0:
		p.Notes = append(p.Notes, "The file's offline plan is for its stored shapes, so it is left out.")
		return nil
	}

	// A draft has the permissions of a plan, and no offsets yet. Its regions are what the search has to place.
	l := p.layoutFor(p.ownSharing(), true)
	if p.isDraft() {
		p.Regions, p.Overlaps = l.regions(p), l.pairs
		return nil
	}
	// A real plan is shown by its buffers only if it does give each of them one offset.
	if l.isJoined() && !l.isFollowed() {
		l = p.layoutFor(p.ownSharing(), false)
	}
	p.Overlaps = l.pairs
	if len(p.Model.Offsets) == 0 || p.Reordered() {
		return nil
	}
	placed := 0
	for i := range l.bufferOf {
		r := &p.requests[i]
		r.Offset, r.Fixed = p.Model.Offsets[graph.Original(p.tensorOf(i).Key)]
		if r.Fixed {
			placed++
		}
	}
	if l.isJoined() {
		if err := p.showBuffers(l); err != nil {
			return err
		}
	}
	if err := p.judgePlan(l); err != nil {
		return err
	}
	p.planNote = p.describeOfflinePlan(placed, l)
	p.Notes = append(p.Notes, p.planNote)
	return nil
}

// draft returns the model as a search for a new plan sees it: with that plan's record, and with no offsets
// but for the placeholders. Those would otherwise lie in the tail, whatever their offset.
func (p *interpreter) draft(share sharing) *graph.Model {
	model := *p.Model
	model.Offsets, model.Record = nil, p.record(share)
	left := p.leftToRuntime()
	for v := range p.placeholders {
		if left[v.Key] {
			continue
		}
		if model.Offsets == nil {
			model.Offsets = map[string]int64{}
		}
		model.Offsets[v.Key] = draftOffset
	}
	return &model
}

// draftOffset is one that no file can hold.
const draftOffset = -1

func (p *interpreter) isDraft() bool {
	for _, offset := range p.Model.Offsets {
		return offset == draftOffset
	}
	return p.Model.Offsets == nil
}

// isFollowed reports whether the file's plan gives all the tensors of each buffer one offset.
func (l *layout) isFollowed() bool {
	for _, b := range l.buffers {
		first := l.Model.Offsets[l.tensorOf(b.requests[0]).Key]
		differs := func(request int) bool {
			offset, placed := l.Model.Offsets[l.tensorOf(request).Key]
			return !placed || offset != first
		}
		if len(b.requests) > 1 && slices.ContainsFunc(b.requests, differs) {
			return false
		}
	}
	return true
}

// showBuffers makes the program's regions the buffers of a layout. The runtime goes by the lifetimes
// of the single tensors when it places the scratch, so every region is fixed where that puts it.
func (p *interpreter) showBuffers(l *layout) error {
	plan, err := p.runtimePlan()
	if err != nil {
		return err
	}
	p.Regions = l.regions(p)
	for i := range p.Regions {
		request := i - len(l.buffers) + len(l.bufferOf)
		if i < len(l.buffers) {
			request = l.buffers[i].requests[0]
		}
		p.Regions[i].Fixed, p.Regions[i].Offset = true, plan.Offsets[request]
	}
	return nil
}

// judgePlan decides whether the file's plan is safe, and whether a new one may take its place.
func (p *interpreter) judgePlan(l *layout) error {
	unexplained, err := p.unexplainedOverlaps()
	if err != nil {
		return err
	}
	// The planner never places a variable that has contents, nor makes a workspace.
	placesState := func(r target.Region) bool {
		return r.Fixed && r.Members[0].Value.Kind == graph.State && p.placeholders[r.Members[0].Value] == nil
	}
	knowsMore := slices.ContainsFunc(p.requests, placesState) || p.hasWorkspace()
	// Nor does it leave a placeholder out of its loop's buffers. Any plan that it could not have made is verified.
	isForeign := knowsMore || unexplained != nil || len(p.placeholders) > 0 && !l.isJoined()
	if isForeign {
		p.planFault, err = p.findFault()
		if err != nil {
			p.planFault = err.Error()
		}
		p.UnsafePlan = p.planFault != ""
		p.keepPlan = knowsMore && !p.UnsafePlan
	}
	if p.keepPlan || l.isJoined() {
		p.KeepOrder = "The nodes keep their order, on which the file's offline plan relies."
	}

	// The report's bound and best plan must cover the plan as it is. A dry run cannot follow a carried value.
	for i := range p.Regions {
		r := &p.Regions[i]
		r.Movable = r.Fixed && !isForeign
		r.Entangled = i < len(l.buffers) && len(l.buffers[i].requests) > 1
	}
	for _, pair := range unexplained {
		for _, i := range []int{pair.Input, pair.Output} {
			p.Regions[i].Entangled = true
			if members := p.Regions[i].Members; members != nil {
				members[0].Why = "overlapped by the offline plan"
			}
		}
	}
	p.Overlaps = append(p.Overlaps, unexplained...)
	return nil
}

func (p *interpreter) describeOfflinePlan(tensors int, l *layout) string {
	taken := fmt.Sprintf("The runtime takes the offsets of %d tensors from the file's offline plan.", tensors)
	switch {
	case p.keepPlan && len(p.Overlaps) > len(l.pairs):
		return "The file's offline plan overlaps tensors that are live together, so its offsets stay as they are."
	case p.UnsafePlan || len(p.Overlaps) == 0:
		return taken
	case p.isLibraryKnown():
		return fmt.Sprintf("%s It lets outputs overwrite inputs that the %s kernels have finished reading; "+
			"with other kernels the results may be wrong.", taken, p.build.library.name)
	}
	return taken + " It lets outputs overwrite inputs only where that is safe with any kernel library."
}

// mostCollisions limits the pairs of live tensors that a plan may overlap. Vela's have a few for each operator.
const mostCollisions = 1 << 20

var errTooEntangled = errors.New("the file's offline plan overlaps too many tensors that are live together " +
	"(the limit is about a million pairs); plan the original model again")

// unexplainedOverlaps returns the pairs of fixed regions that share bytes without permission, as they lie.
func (p *interpreter) unexplainedOverlaps() (pack.Overlaps, error) {
	regions := p.Packable(p.Regions, p.Env.Binding())
	if pack.Check(regions) != nil {
		return nil, nil // the report will say that the sizes are too large
	}
	offsets := make([]int64, len(regions))
	for i, r := range regions {
		offsets[i] = r.Offset
		if !r.Fixed {
			regions[i].Size = 0
		}
	}
	var found pack.Overlaps
	for collision := range p.Overlaps.Collisions(regions, offsets) {
		below, above := collision.Index, collision.Other
		if offsets[above] < offsets[below] {
			below, above = above, below
		}
		found = append(found, pack.Overlap{Input: above, Output: below, Lead: offsets[above] - offsets[below]})
		if len(found) > mostCollisions {
			return nil, errTooEntangled
		}
	}
	return found, nil
}
