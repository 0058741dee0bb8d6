package pack

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// A barycentreSweep orders items from the bottom up by the barycentre heuristic of layered graph drawing.
//
// In a full arena, the items that start at a step must take the bytes of those that end there. So a sweep through
// time puts new items at the mean position of those that have just ended, and a sweep back does the reverse.
// Each sweep breaks its ties by the last one. Items that hand bytes to each other drift together, and the
// holes that they leave are whole. Sizes only weigh the means, so the order is a start for the local search.
type barycentreSweep struct {
	*problem
	events []event
	meter  *meter

	// For each item.
	pull     []float64 // its weight in a mean
	position []float64 // from 0 to 1, among the items alive with it
	guessed  []bool    // nothing ended where it starts, so its position says nothing
	ended    []bool
	rank     []int32 // its place in the last order

	live []int32 // in order
	// The order of all items so far is a ring, in which the last index stands for both ends.
	next, previous []int32
}

// An event is the items that end at one step, and those that start there.
type event struct{ ending, starting []int32 }

// These were tuned on crowded lists: judge a change by BenchmarkCrowded.
const (
	// An item pulls with a power of its size, which each run of sweeps draws anew.
	mostPullPower = 0.6
	// Every so many sweeps the positions are spread out again, before rounding makes many of them equal.
	spreadEvery = 6
	// A run ends after staleSweeps that each leave more than staleShare of the mean top.
	staleSweeps = 6
	staleShare  = 0.99
	// Where items do not hand bytes to each other, the order is worse than a random one. That
	// shows after trialSweeps, as a mean top of more than hopelessTop times the peak.
	trialSweeps = 3
	hopelessTop = 4
)

// byBarycentres makes runs of sweeps until the meter runs out or they prove hopeless. It returns
// the plan that has the lowest [problem.meanTop], which may be the rival. No item may be fixed.
func (p *problem) byBarycentres(events []event, rival []int64, seed uint64, m *meter) []int64 {
	best := rival
	least := p.meanTop(rival)
	rng := rand.New(rand.NewPCG(2, 2+seed))
	for {
		b := newBarycentreSweep(p, events, rng, m)
		leastOfRun := math.Inf(1)
		for n, stale := 0, 0; stale < staleSweeps; n++ {
			order := b.sweep(n%2 == 1, n%spreadEvery == 0)
			if order == nil {
				return best
			}
			offsets := p.dropped(order, m)
			meanTop := p.meanTop(offsets)
			if meanTop < least {
				best, least = offsets, meanTop
			}
			stale++
			if meanTop < staleShare*leastOfRun {
				stale = 0
			}
			leastOfRun = min(leastOfRun, meanTop)
			if n+1 >= trialSweeps && leastOfRun > hopelessTop*float64(p.peak) {
				return best
			}
		}
	}
}

// newBarycentreSweep starts from a random order.
func newBarycentreSweep(p *problem, events []event, rng *rand.Rand, m *meter) *barycentreSweep {
	count := len(p.items)
	b := &barycentreSweep{
		problem:  p,
		events:   events,
		meter:    m,
		pull:     make([]float64, count),
		position: make([]float64, count),
		guessed:  make([]bool, count),
		ended:    make([]bool, count),
		rank:     indices(count),
		next:     make([]int32, count+1),
		previous: make([]int32, count+1),
	}
	rng.Shuffle(count, func(i, j int) { b.rank[i], b.rank[j] = b.rank[j], b.rank[i] })
	power := mostPullPower * rng.Float64()
	for i, it := range p.items {
		b.pull[i] = math.Pow(float64(it.size), power)
	}
	return b
}

// meanTop returns the height of a plan's skyline, averaged over the sections.
// Unlike the top, it is not set by one bad spot, which the local search would soon mend.
func (p *problem) meanTop(offsets []int64) float64 {
	heights := make([]int64, p.sections)
	for i, it := range p.items {
		for t := it.lo; t < it.hi; t++ {
			heights[t] = max(heights[t], offsets[i]+it.size)
		}
	}
	var sum float64
	for _, height := range heights {
		sum += float64(height)
	}
	return sum / float64(p.sections)
}

// events returns the events in the order of time, given each item's region.
func (p *problem) events(region func(item int32) Region) (events []event) {
	ids := indices(len(p.items))
	ending := sortedBy(ids, func(i int32) int64 { return int64(region(i).End) })
	starting := sortedBy(ids, func(i int32) int64 { return int64(region(i).Start) })
	for len(ending) > 0 {
		step := region(ending[0]).End
		if len(starting) > 0 {
			step = min(step, region(starting[0]).Start)
		}
		var ends, starts int
		for ends < len(ending) && region(ending[ends]).End == step {
			ends++
		}
		for starts < len(starting) && region(starting[starts]).Start == step {
			starts++
		}
		events = append(events, event{ending[:ends], starting[:starts]})
		ending, starting = ending[ends:], starting[starts:]
	}
	return events
}

// sweep returns a new order, or nil if the meter runs out. It starts from the positions
// at which the last sweep ended, unless it is to spread the first items out evenly.
func (b *barycentreSweep) sweep(backwards, spread bool) []int32 {
	ends := int32(len(b.items))
	b.next[ends], b.previous[ends] = ends, ends
	clear(b.ended)
	for k, e := range b.events {
		if backwards {
			e = b.events[len(b.events)-1-k]
			e.ending, e.starting = e.starting, e.ending
		}
		if !b.meter.spend(int64(50 + (2+len(e.starting))*len(b.live))) {
			return nil
		}
		slices.SortFunc(e.starting, func(i, j int32) int { return cmp.Compare(b.rank[i], b.rank[j]) })
		if k == 0 {
			b.begin(e.starting, spread)
		} else {
			b.handOver(e)
		}
	}
	order := make([]int32, 0, ends)
	for i := b.next[ends]; i != ends; i = b.next[i] {
		b.rank[i] = int32(len(order))
		order = append(order, i)
	}
	return order
}

func (b *barycentreSweep) begin(starting []int32, spread bool) {
	for place, i := range starting {
		b.admit(i, place)
		b.guessed[i] = false
		if spread {
			b.position[i] = float64(place)
		}
	}
}

// handOver replaces the items that end by those that start.
func (b *barycentreSweep) handOver(e event) {
	var sum, weight float64
	for _, i := range e.ending {
		b.ended[i] = true
		if !b.guessed[i] {
			sum += b.pull[i] * b.position[i]
			weight += b.pull[i]
		}
	}
	if weight > 0 {
		mean := sum / weight
		place := b.placeAmongEnded(mean)
		for k, i := range e.starting {
			b.position[i] = mean
			b.guessed[i] = false
			b.admit(i, place+k)
		}
	} else {
		for _, i := range e.starting {
			b.guess(i)
		}
	}
	b.live = slices.DeleteFunc(b.live, func(i int32) bool { return b.ended[i] })
	b.rescale()
}

// placeAmongEnded returns the place in live that suits a position, between the first and last items that have ended.
func (b *barycentreSweep) placeAmongEnded(position float64) int {
	counts := func(i int32) bool { return b.ended[i] && !b.guessed[i] }
	place := slices.IndexFunc(b.live, counts)
	last := len(b.live) - 1
	for !counts(b.live[last]) {
		last--
	}
	for place < last && b.position[b.live[place]] < position {
		place++
	}
	return place
}

// guess admits item i where that agrees with the last order for the most bytes.
func (b *barycentreSweep) guess(i int32) {
	var place int
	var agreement, most int64
	for k, j := range b.live {
		if b.rank[j] < b.rank[i] {
			agreement += b.items[j].size
		} else {
			agreement -= b.items[j].size
		}
		if agreement > most {
			most = agreement
			place = k + 1
		}
	}
	if len(b.live) > 0 {
		under := b.live[max(place-1, 0)]
		over := b.live[min(place, len(b.live)-1)]
		b.position[i] = (b.position[under] + b.position[over]) / 2
	}
	b.guessed[i] = true
	b.admit(i, place)
}

// admit gives item i a place among the live items, and in the ring.
func (b *barycentreSweep) admit(i int32, place int) {
	over := int32(len(b.items))
	if place < len(b.live) {
		over = b.live[place]
	}
	under := b.previous[over]
	b.next[under], b.next[i] = i, over
	b.previous[over], b.previous[i] = i, under
	b.live = slices.Insert(b.live, place, i)
}

// rescale stretches the live positions back to the range from 0 to 1, since taking means draws them together.
func (b *barycentreSweep) rescale() {
	if len(b.live) == 0 {
		return
	}
	lowest := b.position[b.live[0]]
	extent := b.position[b.live[len(b.live)-1]] - lowest
	if extent <= 0 {
		return
	}
	for _, i := range b.live {
		b.position[i] = (b.position[i] - lowest) / extent
	}
}
