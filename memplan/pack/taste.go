package pack

import (
	"math"
	"math/rand/v2"
)

// A taste guides one run of the search. No one taste suits all problems, so each is drawn at random.
type taste struct {
	priority []float32 // for each item
	flush    float32   // bonus for touching a wall of the valley
	even     float32   // further bonus for ending level with that wall
}

func (p *problem) drawTaste(rng *rand.Rand) taste {
	r := recipe{life: 3 * rng.Float64(), size: rng.Float64(), noise: 0.5 * rng.Float64(), least: 1e-8}
	if rng.Float64() < 0.7 {
		r.focus = 40 * rng.Float64()
	}
	return taste{p.priorities(r, rng), 6 * rng.Float32(), 4 * rng.Float32()}
}

// against returns the bonus for an item that reaches up to top beside a wall.
func (t *taste) against(wall, top int64) float32 {
	if wall == top {
		return t.flush + t.even
	}
	return t.flush
}

// A recipe says which items go first, and so lowest.
type recipe struct {
	life  float64 // weight of the logarithm of the lifetime
	size  float64 // weight of the logarithm of the size
	noise float64
	focus float64 // how steeply a section counts less in a lifetime as its load falls short of the peak
	least float64 // what the emptiest section still counts
}

func (p *problem) priorities(r recipe, rng *rand.Rand) []float32 {
	before := make([]float64, p.sections+1)
	for s := range p.sections {
		before[s+1] = before[s] + r.least + math.Exp(r.focus*(float64(p.load[s])/float64(p.peak)-1))
	}
	priority := make([]float32, len(p.items))
	for i, it := range p.items {
		life := max(before[it.hi]-before[it.lo], r.least)
		priority[i] = float32(r.life*math.Log(life) + r.size*math.Log(float64(it.size)) + r.noise*rng.NormFloat64())
	}
	return priority
}

// openings are the recipes of the first greedy plans. One of them reaches the bound on most real graphs.
var openings = []recipe{
	{life: 1, size: 1, focus: 20, least: 1e-3},
	{life: 1, size: 0.001, focus: 40, least: 1e-3},
	{life: 1, size: 1},
}

// greedyOrder returns the items in the order for the nth greedy plan.
func (p *problem) greedyOrder(n int, rng *rand.Rand) []int32 {
	r := recipe{life: 1, size: math.Pow(rng.Float64(), 4), focus: 3 * math.Pow(60, rng.Float64()), least: 1e-3}
	if n < len(openings) {
		r = openings[n]
	}
	priority := p.priorities(r, rng)
	return sortedBy(indices(len(priority)), func(i int32) int64 { return int64((100 - priority[i]) * (1 << 16)) })
}
