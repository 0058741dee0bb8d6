package tflm

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/memplan/pack"
)

// applyOfflinePlan fixes the requests that the file's own plan places, and lists the overlaps that it may have.
func (p *interpreter) applyOfflinePlan() error {
	resized := func(v *graph.Value) bool { return v.Kind == graph.Input && !hasStoredShape(v) }
	switch {
	case p.Model.Offsets == nil && p.Model.Record.Sharing == "":
		return nil
	case len(p.Sizes.Shapes) > 0 && slices.ContainsFunc(p.Values, resized), p.SharedKV && len(p.KV) > 0:
		p.Notes = append(p.Notes, "The file's offline plan is for its stored shapes, so it is left out.")
		return nil
	}
	p.Overlaps = p.permittedPairs(p.recordedSharing())
	if len(p.Model.Offsets) == 0 || p.Reordered() {
		return nil
	}
	var fixed []int
	placesVariable := false
	for i := range p.requests {
		r := &p.requests[i]
		if r.Members == nil {
			continue
		}
		r.Offset, r.Fixed = p.Model.Offsets[graph.Original(p.tensorOf(i).Key)]
		if r.Fixed {
			fixed = append(fixed, i)
			placesVariable = placesVariable || p.tensorOf(i).Kind == graph.State
		}
	}
	unexplained, err := p.unexplainedOverlaps(fixed)
	if err != nil {
		return err
	}
	p.Overlaps = append(p.Overlaps, unexplained...)
	// A plan with a record has no secret reasons: it is wrong, at least for these kernels.
	p.UnsafePlan = unexplained != nil && p.recordedSharing() != apart
	// A variable in the plan must outlive its last step, which only the plan's author has seen to.
	p.keepPlan = placesVariable || unexplained != nil && !p.UnsafePlan
	if p.keepPlan {
		p.KeepOrder = "The nodes keep their order, on which the file's offline plan relies."
	}
	for _, i := range fixed {
		p.requests[i].Movable = !placesVariable && unexplained == nil
	}
	for _, pair := range unexplained {
		for _, i := range []int{pair.Input, pair.Output} {
			p.requests[i].Entangled = true
			p.requests[i].Members[0].Why = "overlapped by the offline plan"
		}
	}
	p.Notes = append(p.Notes, p.describeOfflinePlan(len(fixed), unexplained != nil))
	return nil
}

func (p *interpreter) describeOfflinePlan(tensors int, entangled bool) string {
	taken := fmt.Sprintf("The runtime takes the offsets of %d tensors from the file's offline plan.", tensors)
	switch {
	case entangled && p.keepPlan:
		return "The file's offline plan overlaps tensors that are live together, so its offsets stay as they are."
	case len(p.Overlaps) > 0 && !entangled:
		return fmt.Sprintf("%s It lets outputs overwrite inputs that the %s kernels have finished reading; "+
			"with other kernels the results may be wrong.", taken, p.build.library.name)
	}
	return taken
}

// Limits on the search for overlaps that no record explains. Vela's plans have a few for each operator.
const (
	mostUnexplained = 1 << 20
	mostComparisons = 1 << 28
)

var errTooEntangled = errors.New("the file's offline plan overlaps too many tensors that are live together " +
	"(the limit is about a million pairs); plan the original model again")

// unexplainedOverlaps returns the pairs of fixed requests that share bytes without permission, as they lie.
func (p *interpreter) unexplainedOverlaps(fixed []int) (pack.Overlaps, error) {
	all := p.Packable(p.requests, p.Env.Binding())
	regions := make([]pack.Region, len(fixed))
	offsets := make([]int64, len(fixed))
	for k, i := range fixed {
		regions[k], offsets[k] = all[i], all[i].Offset
	}
	err := p.Overlaps.Among(fixed).Verify(regions, offsets, pack.NoCapacity)
	if _, collides := errors.AsType[*pack.Violation](err); !collides {
		return nil, nil // the report will say if the sizes are too large
	}
	permitted := map[pack.Overlap]bool{}
	for _, pair := range p.Overlaps {
		distance := all[pair.Input].Offset - all[pair.Output].Offset
		if distance >= pair.Lead && (distance == 0 || !pair.InPlace) {
			permitted[asTheyLie(all, pair.Input, pair.Output)] = true
		}
	}

	var found pack.Overlaps
	var live []int
	comparisons := 0
	byStart := func(i, j int) int { return cmp.Or(all[i].Start-all[j].Start, i-j) }
	for _, i := range slices.SortedFunc(slices.Values(fixed), byStart) {
		live = slices.DeleteFunc(live, func(j int) bool { return all[j].End <= all[i].Start })
		for _, j := range live {
			if pair := asTheyLie(all, i, j); pair.Lead < all[pair.Output].Size && !permitted[pair] {
				found = append(found, pair)
			}
		}
		live = append(live, i)
		comparisons += len(live)
		if comparisons > mostComparisons || len(found) > mostUnexplained {
			return nil, errTooEntangled
		}
	}
	return found, nil
}

// asTheyLie returns the permission that two fixed regions would need to stay where they are.
func asTheyLie(regions []pack.Region, i, j int) pack.Overlap {
	if cmp.Or(cmp.Compare(regions[i].Offset, regions[j].Offset), i-j) > 0 {
		i, j = j, i
	}
	return pack.Overlap{Input: j, Output: i, Lead: regions[j].Offset - regions[i].Offset}
}
