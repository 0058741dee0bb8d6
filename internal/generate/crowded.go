package generate

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

// Crowded holds the makers of lists whose arena is nearly full at every step, by name.
// Each returns about n regions. The seed also sets the list's proportions.
var Crowded = map[string]func(n, seed int) []pack.Region{
	"cut":   largeCut,
	"churn": churn,
	"serve": serve,
}

// largeCut is like [Cut], at any size. The best plan is as small as the lower bound.
func largeCut(n, seed int) []pack.Region {
	rng := source(seed)
	whole := pack.Region{End: 700 + rng.IntN(2000), Size: 700 + rng.Int64N(2000)}
	pinwheels := 0.6 * rng.Float64()
	evenness := 2 + rng.IntN(4)
	dropped := droppedShare(rng)
	pieces := cutUp(rng, whole, float64(n)/(1-dropped), pinwheels, evenness)
	return shuffled(rng, scaled(thinned(rng, pieces, whole.End, dropped), 64))
}

// churn keeps an arena full: time and again it frees a run of neighbours, and at once divides
// their bytes among new regions. Some regions are then dropped. The best plan is as small as the lower bound.
func churn(n, seed int) []pack.Region {
	rng := source(seed)
	arena := 700 + rng.Int64N(2000)
	usual := 25 + rng.IntN(36) // how many regions are alive
	longestRun := 3 + rng.IntN(3)
	dropped := droppedShare(rng)

	var freed []pack.Region
	live := divided(rng, arena, usual, 0) // in the order of their offsets
	step := 1
	for ; float64(len(freed)+len(live))*(1-dropped) < float64(n); step++ {
		length := 1 + rng.IntN(min(longestRun, len(live)))
		first := rng.IntN(len(live) - length + 1)
		var bytes int64
		for _, r := range live[first : first+length] {
			r.End = step
			freed = append(freed, r)
			bytes += r.Size
		}
		count := 1 + rng.IntN(longestRun)
		if len(live) < usual {
			count = max(count, length)
		} else {
			count = min(count, length+1)
		}
		live = slices.Replace(live, first, first+length, divided(rng, bytes, count, step)...)
	}
	for _, r := range live {
		r.End = step
		freed = append(freed, r)
	}
	return shuffled(rng, scaled(thinned(rng, freed, step, dropped), 64))
}

// divided returns at most count regions that start at one step, and whose sizes add up to bytes.
func divided(rng *rand.Rand, bytes int64, count, start int) []pack.Region {
	cuts := []int64{0, bytes}
	for len(cuts) <= int(min(int64(count), bytes)) {
		if at := rng.Int64N(bytes); !slices.Contains(cuts, at) {
			cuts = append(cuts, at)
		}
	}
	slices.Sort(cuts)
	regions := make([]pack.Region, len(cuts)-1)
	for i := range regions {
		regions[i] = pack.Region{Start: start, Size: cuts[i+1] - cuts[i]}
	}
	return regions
}

// serve admits requests of log-normal size and exponential life while they fit under a cap.
// Its best plan is not known.
func serve(n, seed int) []pack.Region {
	const (
		page        = 4096
		medianPages = 40
		arrivals    = 3 // at each step
	)
	rng := source(seed)
	spread := 0.6 + 0.4*rng.Float64()
	meanLife := 40 + 40*rng.Float64()
	room := medianPages * (80 + rng.Int64N(100))

	var regions []pack.Region
	freedAt := map[int]int64{}
	for step := 0; len(regions) < n; step++ {
		room += freedAt[step]
		for range arrivals {
			size := 1 + int64(medianPages*math.Exp(spread*rng.NormFloat64()))
			end := step + 1 + int(meanLife*rng.ExpFloat64())
			if size <= room {
				regions = append(regions, pack.Region{Start: step, End: end, Size: size})
				room -= size
				freedAt[end] += size
			}
		}
	}
	return shuffled(rng, scaled(regions, page))
}

func droppedShare(rng *rand.Rand) float64 { return 0.02 + 0.06*rng.Float64() }
