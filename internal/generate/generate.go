// Package generate makes seeded packing problems for tests and benchmarks.
package generate

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

func source(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0x6d656d)) }

// Cut returns 150 to 450 regions whose best plan is as small as their lower
// bound. It cuts a full rectangle of steps by bytes into pieces, with straight
// and pinwheel cuts, and drops some. The seed also sets the grain of both axes,
// the share of pinwheels, the share dropped, and how even the pieces are.
func Cut(seed int) []pack.Region {
	rng := source(seed)
	steps := []int{100, 300, 1000, 10000}[rng.IntN(4)]
	unit := []int64{16, 1024}[rng.IntN(2)]
	pinwheels := []float64{0.15, 0.4, 0.8}[rng.IntN(3)]
	dropped := []float64{0, 0.03, 0.1, 0.2}[rng.IntN(4)]
	evenness := []int{1, 2, 8}[rng.IntN(3)]
	want := 150 + rng.IntN(301)

	whole := pack.Region{End: steps, Size: 1 << 20 / unit}
	pieces := cutUp(rng, whole, float64(want)/(1-dropped), pinwheels, evenness)
	return shuffled(rng, scaled(thinned(rng, pieces, steps, dropped), unit))
}

// cutUp cuts a rectangle into at least count pieces. Each cut is of the largest among
// evenness pieces picked at random, and the given share of the cuts are pinwheels.
func cutUp(rng *rand.Rand, whole pack.Region, count, pinwheels float64, evenness int) []pack.Region {
	pieces := []pack.Region{whole}
	area := func(i int) int64 { return pieces[i].Size * int64(pieces[i].End-pieces[i].Start) }
	for float64(len(pieces)) < count {
		i := rng.IntN(len(pieces))
		for range evenness - 1 {
			if j := rng.IntN(len(pieces)); area(j) > area(i) {
				i = j
			}
		}
		pieces = slices.Replace(pieces, i, i+1, cut(rng, pieces[i], rng.Float64() < pinwheels)...)
	}
	return pieces
}

// thinned drops a share of the regions. One of the steps loses none, and so keeps the lower bound.
func thinned(rng *rand.Rand, regions []pack.Region, steps int, share float64) []pack.Region {
	full := rng.IntN(steps)
	return slices.DeleteFunc(regions, func(r pack.Region) bool {
		return rng.Float64() < share && (r.End <= full || full < r.Start)
	})
}

func scaled(regions []pack.Region, unit int64) []pack.Region {
	for i := range regions {
		regions[i].Size *= unit
	}
	return regions
}

func cut(rng *rand.Rand, r pack.Region, pinwheel bool) []pack.Region {
	piece := func(start, end int, size int64) pack.Region {
		return pack.Region{Start: r.Start + start, End: r.Start + end, Size: size}
	}
	w, h := r.End-r.Start, r.Size
	switch {
	case pinwheel && w > 2 && h > 2:
		x1, x2 := twoCuts(rng, w)
		y1, y2 := twoCuts(rng, h)
		return []pack.Region{
			piece(0, x2, y1), piece(x2, w, y2), piece(x1, w, h-y2), piece(0, x1, h-y1), piece(x1, x2, y2-y1),
		}
	case w > 1 && (h == 1 || rng.IntN(2) == 0):
		x := 1 + rng.IntN(w-1)
		return []pack.Region{piece(0, x, h), piece(x, w, h)}
	case h > 1:
		y := 1 + rng.Int64N(h-1)
		return []pack.Region{piece(0, w, y), piece(0, w, h-y)}
	}
	return []pack.Region{r}
}

// twoCuts returns 0 < a < b < n.
func twoCuts[T int | int64](rng *rand.Rand, n T) (a, b T) {
	for a == b {
		a, b = T(1+rng.Int64N(int64(n-1))), T(1+rng.Int64N(int64(n-1)))
	}
	return min(a, b), max(a, b)
}

// Disguise returns the same problem in another form: shuffled, with time
// stretched and (for odd seeds) reversed, and with sizes multiplied by scale.
func Disguise(regions []pack.Region, seed int, scale int64) []pack.Region {
	rng := source(seed)
	stretch := 1 + rng.IntN(5)
	out := make([]pack.Region, len(regions))
	for i, r := range regions {
		if seed%2 == 1 {
			r.Start, r.End = -r.End, -r.Start
		}
		out[i] = pack.Region{Start: r.Start * stretch, End: r.End * stretch, Size: r.Size * scale}
	}
	return shuffled(rng, out)
}

func shuffled(rng *rand.Rand, regions []pack.Region) []pack.Region {
	rng.Shuffle(len(regions), func(i, j int) { regions[i], regions[j] = regions[j], regions[i] })
	return regions
}

// Training returns a trace of n regions like that of training: forward activations
// that live until their backward step, among many short temporaries. The seed also
// sets the share of activations, how far the backward pass strays from the
// reverse of the forward pass, and the number of passes.
func Training(n, seed int) []pack.Region {
	rng := source(seed)
	share := []float64{0.3, 0.02, 0.1}[seed%3]
	steps := n / []int{1, 1, 1, 8}[seed%4]
	stray := []int{50, steps / 100, steps / 10, steps / 2, steps / 20}[seed%5]
	regions := make([]pack.Region, n)
	for i := range regions {
		start := rng.IntN(n)
		end := start + 1 + int(rng.ExpFloat64()*10)
		if rng.Float64() < share {
			pass, forward := start-start%steps, rng.IntN(steps/2)
			start, end = pass+forward, pass+steps-forward+rng.IntN(1+stray)
		}
		regions[i] = pack.Region{Start: start, End: end, Size: tensorSize(rng)}
	}
	return regions
}

// Inference returns a chain of n regions, each read by the next step.
// The given share of them is read again up to reach steps later.
func Inference(n, seed int, share float64, reach int) []pack.Region {
	rng := source(seed)
	regions := make([]pack.Region, n)
	for i := range regions {
		regions[i] = pack.Region{Start: i, End: i + 2, Size: tensorSize(rng)}
		if rng.Float64() < share {
			regions[i].End += rng.IntN(reach)
		}
	}
	return regions
}

// tensorSize is log-uniform from 256 bytes to 4 MiB, in multiples of 64.
func tensorSize(rng *rand.Rand) int64 { return 64 * int64(math.Exp2(2+14*rng.Float64())) }

// Tiny returns n regions over a few steps, small enough for brute force.
// If constrained, some are aligned or fixed; fixed ones may collide.
func Tiny(n, seed int, constrained bool) []pack.Region {
	rng := source(seed)
	regions := make([]pack.Region, n)
	common := int64(1 + rng.IntN(2)*rng.IntN(4))
	for i := range regions {
		start := rng.IntN(6)
		r := pack.Region{Start: start, End: start + 1 + rng.IntN(4), Size: rng.Int64N(8)}
		if constrained {
			r.Align = common * (1 + rng.Int64N(2)*rng.Int64N(4))
			if rng.IntN(6) == 0 {
				r.Fixed, r.Offset = true, r.Align*rng.Int64N(5)
			}
		}
		regions[i] = r
	}
	return regions
}
