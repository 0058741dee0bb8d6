// Package nearest finds the sizes that a model takes next to one that it refuses.
//
// Trying a size means compiling the model, so only likely sizes are tried: the close ones, the
// multiples of round numbers, and the multiples of the sizes that clash.
package nearest

import (
	"errors"
	"math"
	"slices"
)

// A Trial returns nil if the model takes a size, and otherwise why it does not.
type Trial func(size int64) error

const (
	// closeSizes is how many sizes in a row are tried. It covers a network that halves an image six times.
	closeSizes = 64
	// maxStep is the largest number whose multiples are tried.
	maxStep = 1 << 20
	// maxClashing is how many of the sizes that clash are tried.
	maxClashing = 24
)

// roundSteps are the powers of two, alone or times the odd factors that windows, patches and hops have.
var roundSteps = func() (steps []int64) {
	const largest = 1 << 17
	for _, odd := range []int64{1, 3, 5, 7, 25, 125} {
		for step := odd; step <= largest; step *= 2 {
			steps = append(steps, step)
		}
	}
	return steps
}()

// clashing returns the sizes that a refusal is about, if it has a method that gives them.
func clashing(refusal error) []int64 {
	var clash interface{ Sizes() []int64 }
	if !errors.As(refusal, &clash) {
		return nil
	}
	return clash.Sizes()
}

// steps returns the numbers of which a model may take only multiples.
// The size that it expected is most often among those that clash.
func steps(refusal error) []int64 {
	sizes := slices.DeleteFunc(clashing(refusal), func(n int64) bool { return n < 1 || n > maxStep })
	return slices.Concat(roundSteps, sizes[:min(len(sizes), maxClashing)])
}

// Above returns the smallest size found above one that the model refused. It reports false if it finds none.
func Above(size int64, refusal error, try Trial) (int64, bool) {
	if size > math.MaxInt64-maxStep {
		return 0, false
	}
	var candidates []int64
	for distance := int64(1); distance <= closeSizes; distance++ {
		candidates = append(candidates, size+distance)
	}
	for _, step := range steps(refusal) {
		candidates = append(candidates, (size/step+1)*step)
	}
	slices.Sort(candidates)
	return firstTaken(size, slices.Compact(candidates), try)
}

// Below returns the largest size found below one that the model refused. It reports false if it finds none from 1 up.
func Below(size int64, refusal error, try Trial) (int64, bool) {
	var candidates []int64
	for distance := int64(1); distance <= closeSizes; distance++ {
		candidates = append(candidates, size-distance)
	}
	for _, step := range steps(refusal) {
		candidates = append(candidates, (size-1)/step*step, step)
	}
	candidates = slices.DeleteFunc(candidates, func(n int64) bool { return n < 1 || n >= size })
	slices.Sort(candidates)
	slices.Reverse(candidates)
	return firstTaken(size, slices.Compact(candidates), try)
}

// firstTaken tries candidates, which lead away from a refused size.
func firstTaken(refused int64, candidates []int64, try Trial) (int64, bool) {
	for _, candidate := range candidates {
		if try(candidate) == nil {
			return edge(candidate, refused, try), true
		}
		refused = candidate
	}
	return 0, false
}

// edge bisects between a size that is taken and one that is refused, and returns a size that is
// taken and whose neighbour is not. That is a model's minimum or maximum, if one lies between them.
func edge(taken, refused int64, try Trial) int64 {
	for taken-refused > 1 || refused-taken > 1 {
		middle := taken + (refused-taken)/2
		if try(middle) == nil {
			taken = middle
		} else {
			refused = middle
		}
	}
	return taken
}
