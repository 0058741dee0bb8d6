package openvino

import (
	"math/bits"
	"slices"
)

// insertionSortLength is the length up to which GCC's std::sort uses insertion alone, and so is stable.
const insertionSortLength = 16

// introsort sorts so that equal items end up where GCC's std::sort leaves them: quicksort
// with the median of three as the pivot, until the parts are short, and then a stable sort of the whole.
func introsort(items []int, less func(a, b int) bool) {
	depthLimit := 2 * (bits.Len(uint(len(items))) - 1)
	partitionUntilShort(items, depthLimit, less)
	slices.SortStableFunc(items, func(a, b int) int {
		switch {
		case less(a, b):
			return -1
		case less(b, a):
			return 1
		}
		return 0
	})
}

// partitionUntilShort leaves a part unsorted once it is too deep. GCC then uses heapsort,
// whose ties may fall otherwise, but only inputs made to defeat quicksort get there.
func partitionUntilShort(items []int, depth int, less func(a, b int) bool) {
	for len(items) > insertionSortLength && depth > 0 {
		depth--
		cut := partition(items, less)
		partitionUntilShort(items[cut:], depth, less)
		items = items[:cut]
	}
}

// partition is Hoare's, with the pivot moved to the front. It returns where the upper part starts.
func partition(items []int, less func(a, b int) bool) int {
	median := medianOf(items, 1, len(items)/2, len(items)-1, less)
	items[0], items[median] = items[median], items[0]
	pivot := items[0]

	low, high := 1, len(items)-1
	for {
		for less(items[low], pivot) {
			low++
		}
		for less(pivot, items[high]) {
			high--
		}
		if low >= high {
			return low
		}
		items[low], items[high] = items[high], items[low]
		low++
		high--
	}
}

// medianOf returns the index of the median of three items.
func medianOf(items []int, a, b, c int, less func(a, b int) bool) int {
	before := func(i, j int) bool { return less(items[i], items[j]) }
	if before(a, b) {
		switch {
		case before(b, c):
			return b
		case before(a, c):
			return c
		}
		return a
	}
	switch {
	case before(a, c):
		return a
	case before(b, c):
		return c
	}
	return b
}
