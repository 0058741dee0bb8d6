package openvino

import (
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/sat"
)

// The order that leaves the most holes is by a block's size, so that the block grows as often as it can.
// With batches of up to 8 and lengths of up to 128, that is not 135 steps, one dimension at a time, but every
// product in turn: 1×7, 2×4, 3×3, 2×5, 1×11 and so on. This file bounds the sum of those sizes without listing them.

// ascentSamples is at how many values of a dimension a block is measured.
const ascentSamples = 16

// An ascent holds the requests at which a block is measured along one dimension.
type ascent struct {
	values  int64         // that the dimension takes
	samples []dim.Binding // the others are at their largest; each is the last of the values that it stands for
	weights []int64       // how many those are
	lowest  dim.Binding   // its smallest value, with the others at their largest
	highest dim.Binding   // its largest, with the others at their smallest
}

func ascentsOf(m mix) (ascents []ascent) {
	for d, varying := range m.Dims {
		count := varying.Count()
		if count < 2 {
			continue
		}
		a := ascent{values: count, lowest: m.without[d], highest: m.with(m.least, d, varying.Largest)}
		stride := sat.RoundUp(count, ascentSamples) / ascentSamples
		for left := count; left > 0; left -= stride {
			a.samples = append(a.samples, m.with(m.most, d, valueAt(varying, left-1)))
			a.weights = append(a.weights, min(stride, left))
		}
		ascents = append(ascents, a)
	}
	return ascents
}

// worstOrder returns the most bytes that any order of requests can make each block leave, in so many steps.
func (h *heap) worstOrder(m mix, steps int64) []int64 {
	ascents := ascentsOf(m)
	outgrown := make([]int64, len(h.blocks))
	for i, b := range h.blocks {
		outgrown[i] = b.mostOutgrown(m.whole, ascents, steps, h.threshold)
	}
	return outgrown
}

// mostOutgrown returns the lesser of two bounds on the sum of the sizes under the threshold that b grows through.
func (b block) mostOutgrown(whole span, ascents []ascent, steps, threshold int64) int64 {
	size := func(sizes dim.Binding) int64 { return b.at(sizes).Hi }
	least, most := size(whole.low), size(whole.high)
	top := min(most, threshold)
	if b.at(whole.low).Lo >= threshold || top <= 0 {
		return 0
	}

	// The first is the sum over all requests, since none can grow the block twice.
	// Each dimension scales it by the sum of its values' shares of the largest size.
	ofAll := float64(top)
	requests := int64(1)
	var unit int64 // by which sizes differ: what divides each dimension's mean step
	for _, a := range ascents {
		lowRise, highRise := max(size(a.highest)-least, 0), max(most-size(a.lowest), 0)
		if lowRise == 0 && highRise == 0 {
			continue
		}
		var shares float64
		for i, sample := range a.samples {
			shares += float64(a.weights[i]) * float64(min(size(sample), top)) / float64(top)
		}
		ofAll *= shares
		requests = sat.Mul(requests, a.values)
		for _, rise := range []int64{lowRise, highRise} {
			unit = sat.GCD(unit, sat.RoundUp(rise, a.values-1)/(a.values-1))
		}
	}
	if unit == 0 {
		return 0
	}

	// The second takes each size once, from the top down. It is the lower where many requests have one size,
	// as when a block holds past and new tokens together, or where there are more requests than steps.
	taken := min(steps, requests-1, top/unit)
	ofSizes := float64(taken) * (float64(top) - float64(unit)*float64(taken-1)/2)
	return int64(min(ofAll, ofSizes)) // far from overflow, since steps and the threshold are small
}
