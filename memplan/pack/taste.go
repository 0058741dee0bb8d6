package pack

import (
	"math"
	"math/rand/v2"
)

// A taste says which items to place first. No one taste suits all problems, so most are drawn at random.
type taste struct {
	priority []float32
	flush    float32 // bonus for touching a wall of the valley
	even     float32 // further bonus for ending level with that wall
}

func (t *taste) against(wall, top int64) float32 {
	if wall == top {
		return t.flush + t.even
	}
	return t.flush
}

// A recipe gives the weights in an item's priority.
type recipe struct {
	life  float64 // of the logarithm of its lifetime
	size  float64 // of the logarithm of its size
	focus float64 // how much more a section counts in a lifetime, the nearer its load is to the peak
	crowd float64 // of the highest load that it meets, as a share of the peak
	noise float64
}

func (p *problem) priorities(r recipe, rng *rand.Rand) []float32 {
	before := make([]float64, p.sections+1)
	for s := range p.sections {
		before[s+1] = before[s] + math.Exp(r.focus*(float64(p.load[s])/float64(p.peak)-1)) + P[25]
	}
	priority := make([]float32, len(p.items))
	var highest minTree
	if r.crowd > 0 {
		highest = newMinTree(int(p.sections))
		for s := range p.sections {
			highest.set(s, -p.load[s])
		}
	}
	for i, it := range p.items {
		x := r.life*math.Log(before[it.hi]-before[it.lo]) + r.size*math.Log(float64(it.size))
		if r.crowd > 0 {
			x -= r.crowd * float64(highest.least(it.stretch)) / float64(p.peak)
		}
		if r.noise > 0 {
			x += r.noise * rng.NormFloat64()
		}
		priority[i] = float32(x)
	}
	return priority
}

func (p *problem) drawTaste(rng *rand.Rand) taste {
	r := recipe{life: P[6] * rng.Float64(), size: P[7] * rng.Float64(), noise: P[9] * rng.Float64()}
	if rng.Float64() < P[26] {
		r.focus = P[8] * rng.Float64()
	}
	if rng.Float64() < P[29] {
		r.crowd = P[30]
	}
	return taste{p.priorities(r, rng), float32(P[10]) * rng.Float32(), float32(P[11]) * rng.Float32()}
}

// openings are the recipes for the first greedy plans.
var openings = []recipe{
	{life: 1, size: 1, focus: 20},
	{life: 1, size: 0.001, focus: 40},
	{life: 0.001, size: 1},
	{life: 1, size: 1},
}

// greedyOrder returns the items in the order of the nth greedy plan.
func (p *problem) greedyOrder(n int, rng *rand.Rand) []int32 {
	r := recipe{life: 1, size: math.Pow(rng.Float64(), 4), focus: 3 * math.Pow(60, rng.Float64())}
	if n < len(openings) {
		r = openings[n]
	}
	priority := p.priorities(r, rng)
	return sortedBy(indices(len(priority)), func(i int32) int64 { return int64((100 - priority[i]) * (1 << 16)) })
}
