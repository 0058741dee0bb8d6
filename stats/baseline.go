package stats

import (
	"cmp"
	"slices"
)

// baselineTensors is how many tensors a baseline keeps: about as many lines as people will review.
const baselineTensors = 24

// Baseline returns the part of a report that a diff and a gate need: its options, its figures, and the
// largest of the tensors that are at the peak or that the caller holds. It is small enough to commit and review.
func (r *Report) Baseline() *Report {
	if r.IsBaseline || r.IsDump() {
		return r
	}
	b := *r
	b.IsBaseline = true
	b.Advice, b.Fitted, b.Models = nil, nil, nil
	b.Peak, b.Blocks, b.Regions, b.Gaps, b.Steps, b.Loops, b.Tensors = nil, nil, nil, nil, nil, nil, nil
	for _, model := range r.Models {
		b.Models = append(b.Models, model.Baseline())
	}

	atPeak := map[int]bool{}
	for _, live := range cmp.Or(r.Peak, &Peak{}).Live {
		atPeak[live.Tensor] = true
	}
	for i, t := range r.Tensors {
		if t.Kind != KindConstant && (atPeak[i] || t.Kind != KindActivation) {
			t.Storage = ""
			b.Tensors = append(b.Tensors, t)
		}
	}
	slices.SortStableFunc(b.Tensors, func(x, y Tensor) int { return cmp.Compare(y.Bytes, x.Bytes) })
	b.Tensors = b.Tensors[:min(len(b.Tensors), baselineTensors)]
	return &b
}

// compareBaselines is [compareTensors] where one side lists only some of its tensors. The other is cut down to match.
// A tensor that is on one side alone may still be in both models, so no more is said than that.
func compareBaselines(before, after *Report) []TensorChange {
	changes := compareTensors(before.Baseline(), after.Baseline())
	for i := range changes {
		c := &changes[i]
		c.Counts = true
		if c.Kind == KindActivation && c.OldBytes == 0 {
			c.Reason = "now among the largest at the peak"
		} else if c.NewBytes == 0 {
			c.Reason = "no longer among the largest"
		}
	}
	return changes
}
