package pack

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// An ejector completes a partial plan by ejection chains. It puts a waiting item in where that ejects the least
// weight of others, pushing the rest aside, and those then wait in their turn. Each ejection makes an
// item heavier, so the items that are hard to place come to stay, and the chains do not go round in circles.
type ejector struct {
	*stacking
	rng     *rand.Rand
	waiting []int32

	// For each item.
	bases     []float32
	penalties []float32
	weights   []int64 // the cost of ejecting it

	// Scratch for one move.
	rivals        []int32
	steps, sorted []costStep
	counts        []int32
}

const (
	// mostWeight keeps sums of weights within an int64, and below fixedWeight in practice.
	mostWeight  = 1 << 34
	fixedWeight = 1 << 44
)

// These were tuned on crowded lists, where the results change little with them: judge a change by BenchmarkCrowded.
const (
	// An item weighs a power of its area. Each ejector draws its own, and typicalPower serves to compare their results.
	leastPower   = 0.5
	mostPower    = 0.85
	typicalPower = 0.6

	ejectionPenalty = 0.5 // what an ejection adds to an item's penalty, which starts at 1
	costNoise       = 0.3 // the share by which the cost of an offset may be overrated
	waitingLookBack = 256 // how many of the waiting items are compared for the next move
)

// newEjector returns an ejector in which an item's weight is its penalty times a power of its area.
// It raises the penalties in place.
func newEjector(s *stacking, penalties []float32, rng *rand.Rand) *ejector {
	power := leastPower + (mostPower-leastPower)*rng.Float64()
	e := &ejector{stacking: s, rng: rng, penalties: penalties}
	e.bases = make([]float32, len(s.items))
	s.meter.work += 30 * int64(len(s.items))
	e.weights = make([]int64, len(s.items))
	for i := range s.outer {
		e.bases[i] = float32(math.Pow(s.area(i), power))
		e.weigh(i)
		if !s.nodes[i].placed {
			e.waiting = append(e.waiting, i)
		}
	}
	return e
}

// area returns the area of item i, on a scale on which the smallest items still differ.
func (s *stacking) area(i int32) float64 {
	const arenaHeight = 1 << 20
	height := 1 + arenaHeight*float64(s.items[i].size)/float64(s.ceiling)
	return height * float64(s.items[i].width())
}

// typicalWeight returns what item i weighs with no penalty, at the typical power.
func (s *stacking) typicalWeight(i int32) float64 { return math.Pow(s.area(i), typicalPower) }

func (s *stacking) unplacedWeight() float64 {
	var sum float64
	for i := range s.outer {
		if !s.nodes[i].placed {
			sum += s.typicalWeight(i)
		}
	}
	return sum
}

func (e *ejector) weigh(i int32) {
	e.weights[i] = int64(min(e.bases[i]*e.penalties[i], mostWeight))
	if e.items[i].fixed != movable {
		e.weights[i] = fixedWeight
	}
}

// run moves items until none waits, or the meter runs out.
func (e *ejector) run() {
	for len(e.waiting) > 0 && e.meter.spend(100) {
		e.place(e.takeWaiting())
	}
}

// takeWaiting returns the heaviest of the items that were ejected last.
func (e *ejector) takeWaiting() int32 {
	best := len(e.waiting) - 1
	for k := max(best-waitingLookBack, 0); k < len(e.waiting); k++ {
		if e.weights[e.waiting[k]] > e.weights[e.waiting[best]] {
			best = k
		}
	}
	e.meter.work += int64(min(len(e.waiting), waitingLookBack))
	i := e.waiting[best]
	e.waiting = slices.Delete(e.waiting, best, best+1)
	return i
}

// place puts item i in, unless fixed items are in its way at every offset.
func (e *ejector) place(i int32) {
	e.rivals = e.appendRivals(e.rivals[:0], i)
	e.meter.work += int64(4 * len(e.rivals))
	at, cost := e.cheapestOffset(i)
	if cost >= fixedWeight {
		return
	}
	top := at + e.items[i].size
	for _, j := range e.rivals {
		if n := &e.nodes[j]; n.lowestTop() > at && n.highestOffset() < top {
			e.remove(j)
			e.waiting = append(e.waiting, j)
			e.penalties[j] += ejectionPenalty
			e.weigh(j)
		}
	}
	// An item that could go on either side goes where it has more room to spare.
	e.insert(i, func(n *stackNode) bool {
		spareUnder := at - n.lowestTop()
		spareOver := n.highestOffset() - top
		return spareUnder > spareOver
	})
}

// A costStep is a change in the weight that an item ejects, from some offset up.
type costStep struct{ at, change int64 }

// cheapestOffset returns an offset at which item i ejects about the least weight of its rivals, and that weight.
func (e *ejector) cheapestOffset(i int32) (offset, cost int64) {
	it := &e.items[i]
	last := it.highest(e.ceiling)
	var weight int64 // at offset 0
	steps := e.steps[:0]
	for _, j := range e.rivals {
		// From the first of these offsets to just under the second, the rival fits neither over nor under.
		n := &e.nodes[j]
		from := max(n.highestOffset()-it.size+1, 0)
		to := n.lowestTop()
		if it.align != 0 {
			from, to = roundUp(from, it.align), roundUp(to, it.align)
		}
		if from >= to || from > last {
			continue
		}
		if from == 0 {
			weight += e.weights[j]
		} else {
			steps = append(steps, costStep{from, e.weights[j]})
		}
		if to <= last {
			steps = append(steps, costStep{to, -e.weights[j]})
		}
	}
	e.steps = append(steps, costStep{at: last + 1})

	var best span
	var from int64
	least := math.Inf(1)
	for _, step := range e.sortedSteps(last + 1) {
		if step.at > from && float64(weight) < least {
			// The noise varies the chains, and picks among the offsets that are free.
			score := float64(weight+1) * (1 + costNoise*e.rng.Float64())
			if score < least {
				least = score
				best = span{from, step.at}
				cost = weight
			}
		}
		from = step.at
		weight += step.change
	}
	offset = best.lo + e.rng.Int64N(best.hi-best.lo)
	return offset - offset%max(it.align, 1), cost
}

// mostInBucket is the length up to which a bucket of steps is left to an insertion sort.
const mostInBucket = 32

// sortedSteps returns the steps by offset, which is at most limit. It is a bucket sort,
// because a sort by comparisons would take as long as all the rest of a move.
func (e *ejector) sortedSteps(limit int64) []costStep {
	n := len(e.steps)
	e.meter.work += int64(5 * n)
	scale := float64(n) / float64(limit)
	bucket := func(step costStep) int { return int(float64(step.at) * scale) }

	e.counts = slices.Grow(e.counts[:0], n+2)[:n+2]
	starts := e.counts
	clear(starts)
	for _, step := range e.steps {
		starts[bucket(step)+1]++
	}
	var fullest int32
	for b := range n + 1 {
		fullest = max(fullest, starts[b+1])
		starts[b+1] += starts[b]
	}
	e.sorted = slices.Grow(e.sorted[:0], n)[:n]
	sorted := e.sorted
	for _, step := range e.steps {
		b := bucket(step)
		sorted[starts[b]] = step
		starts[b]++
	}
	if fullest > mostInBucket {
		slices.SortFunc(sorted, func(a, b costStep) int { return cmp.Compare(a.at, b.at) })
		return sorted
	}
	for k, step := range sorted {
		for ; k > 0 && sorted[k-1].at > step.at; k-- {
			sorted[k] = sorted[k-1]
		}
		sorted[k] = step
	}
	return sorted
}

// ejectExcess takes items out until the rest fit under the ceiling. It starts with those that
// give the most room for their weight. It reports false if the meter runs out.
func (s *stacking) ejectExcess() bool {
	excess := func(i int32) int64 {
		n := &s.nodes[i]
		return min(n.lowestOffset()-n.highestOffset(), n.size)
	}
	fits := func(i int32) bool { return excess(i) <= 0 }
	price := func(i int32) int64 {
		// Positive floats are in the order of their bits.
		return int64(math.Float64bits(s.typicalWeight(i) / float64(excess(i))))
	}
	for _, i := range sortedBy(slices.DeleteFunc(indices(len(s.items)), fits), price) {
		if fits(i) {
			continue
		}
		if !s.meter.spend(50) {
			return false
		}
		s.remove(i)
		s.settle()
	}
	return true
}
