package pack

import (
	"math"
	"math/rand/v2"
)

// A heuristic guides one run of the search. No one heuristic suits all problems, so each is drawn at random.
type heuristic struct {
	priority []float32 // for each item
	flush    float32   // bonus for touching a wall of the valley
	even     float32   // further bonus for ending level with that wall
}

// The ranges from which a heuristic is drawn. They were tuned on generated problems: judge a change by BenchmarkCut.
const (
	mostLifeWeight = 3
	mostNoise      = 0.5
	focusOdds      = 0.7
	mostFocus      = 40
	mostFlushBonus = 6
	mostEvenBonus  = 4
)

func (p *problem) drawHeuristic(rng *rand.Rand) heuristic {
	rule := priorityRule{least: 1e-8}
	rule.life = mostLifeWeight * rng.Float64()
	rule.size = rng.Float64()
	rule.noise = mostNoise * rng.Float64()
	if rng.Float64() < focusOdds {
		rule.focus = mostFocus * rng.Float64()
	}
	h := heuristic{priority: p.priorities(rule, rng)}
	h.flush = mostFlushBonus * rng.Float32()
	h.even = mostEvenBonus * rng.Float32()
	return h
}

// against returns the bonus for an item that reaches up to top beside a wall.
func (h *heuristic) against(wall, top int64) float32 {
	if wall == top {
		return h.flush + h.even
	}
	return h.flush
}

// A priorityRule says which items go first, and so lowest.
type priorityRule struct {
	life  float64 // weight of the logarithm of the lifetime
	size  float64 // weight of the logarithm of the size
	noise float64
	focus float64 // how steeply a section counts less in a lifetime as its load falls short of the peak
	least float64 // what the emptiest section still counts
}

func (p *problem) priorities(rule priorityRule, rng *rand.Rand) []float32 {
	before := make([]float64, p.sections+1) // what all earlier sections count
	for s := range p.sections {
		fullness := float64(p.load[s]) / float64(p.peak)
		before[s+1] = before[s] + rule.least + math.Exp(rule.focus*(fullness-1))
	}
	priority := make([]float32, len(p.items))
	for i, it := range p.items {
		life := max(before[it.hi]-before[it.lo], rule.least)
		score := rule.life*math.Log(life) + rule.size*math.Log(float64(it.size))
		priority[i] = float32(score + rule.noise*rng.NormFloat64())
	}
	return priority
}

// firstRules are the rules of the first greedy plans. One of them reaches the bound on most real graphs.
var firstRules = []priorityRule{
	{life: 1, size: 1, focus: 20, least: 1e-3},
	{life: 1, size: 0.001, focus: 40, least: 1e-3},
	{life: 1, size: 1},
}

// greedyOrder returns the items in the order for the nth greedy plan.
func (p *problem) greedyOrder(n int, rng *rand.Rand) []int32 {
	rule := priorityRule{life: 1, least: 1e-3}
	rule.size = math.Pow(rng.Float64(), 4)       // mostly small
	rule.focus = 3 * math.Pow(60, rng.Float64()) // log-uniform from 3 to 180
	if n < len(firstRules) {
		rule = firstRules[n]
	}
	priority := p.priorities(rule, rng)
	// In fixed point and positive, the keys differ in few bytes, which makes the sort quick.
	return sortedBy(indices(len(priority)), func(i int32) int64 { return int64((100 - priority[i]) * (1 << 16)) })
}
