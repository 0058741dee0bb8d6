// Package reorder searches for the order of a graph's nodes that needs the least memory at its peak.
//
// The bytes held between two steps depend only on which nodes have run, so the search walks
// over such sets, not over orders. It is exact while the sets of each size fit in its beam.
// A graph that is too long for that is improved around its peak, one window at a time.
package reorder

import (
	"cmp"
	"slices"
)

// Problem is a graph whose nodes are listed in a valid order. Its sizes must add up to less than 2^63.
type Problem struct {
	Nodes   []Node
	Buffers []Buffer
}

// Node is one step.
type Node struct {
	After []int // the earlier nodes that must run before it
	Extra int64 // bytes that it needs only while it runs, or if negative, that its own buffers share then
}

// Buffer is memory that is held from the first of its users to the last.
type Buffer struct {
	Size             int64
	Users            []int // each once
	FromStart, ToEnd bool
}

// Result is an order of the nodes, as their indices.
type Result struct {
	Order   []int
	Peak    int64
	Optimal bool // no order has a lower peak
}

// Search returns the best order that it finds, which is the given one unless another has
// a lower peak. work bounds the steps that it tries; the same work gives the same result.
func Search(p *Problem, work int) Result {
	s := &search{Problem: p, work: work, uses: make([][]int, len(p.Nodes))}
	for i, b := range p.Buffers {
		for _, n := range b.Users {
			s.uses[n] = append(s.uses[n], i)
		}
	}
	s.best = Result{Order: p.Given(), Peak: peakOf(p.Profile(p.Given()))}
	s.offer(s.depthFirst(cmp.Compare[int]))
	s.offer(s.depthFirst(s.heaviestFirst()))
	if len(p.Nodes) > windowNodes {
		s.flatten()
		return s.best
	}
	for width := 0; !s.best.Optimal; {
		wider := min(max(8*width, 8), s.work/(4*len(p.Nodes)+1)) // as far as the work left allows
		if wider <= width {
			break
		}
		width, s.best.Optimal = wider, s.improve(0, len(p.Nodes), wider)
	}
	return s.best
}

// Given returns the order in which the nodes are listed.
func (p *Problem) Given() []int {
	order := make([]int, len(p.Nodes))
	for i := range order {
		order[i] = i
	}
	return order
}

// Profile returns the bytes held at each step of an order.
func (p *Problem) Profile(order []int) []int64 {
	steps := stepsOf(order)
	bytes := make([]int64, len(order)+1)
	for _, b := range p.Buffers {
		if first, last := b.span(steps); first <= last {
			bytes[max(first, 0)] += b.Size
			bytes[min(last+1, len(order))] -= b.Size
		}
	}
	var held int64
	for step, n := range order {
		held += bytes[step]
		bytes[step] = held + p.Nodes[n].Extra
	}
	return bytes[:len(order)]
}

func stepsOf(order []int) []int {
	steps := make([]int, len(order))
	for step, n := range order {
		steps[n] = step
	}
	return steps
}

// span returns the first and last step of a buffer, which may be just outside the order.
func (b *Buffer) span(steps []int) (first, last int) {
	first, last = len(steps), -1
	for _, n := range b.Users {
		first, last = min(first, steps[n]), max(last, steps[n])
	}
	if b.FromStart {
		first = -1
	}
	if b.ToEnd {
		last = len(steps)
	}
	return first, last
}

func peakOf(profile []int64) int64 { return slices.Max(append(profile, 0)) }

type search struct {
	*Problem
	uses [][]int // the buffers of each node
	work int
	best Result
}

func (s *search) offer(order []int) {
	if peak := peakOf(s.Profile(order)); peak < s.best.Peak {
		s.best = Result{Order: order, Peak: peak}
	}
}

// depthFirst runs each node only when a result needs it, finishing one branch before it starts the next.
func (s *search) depthFirst(branches func(a, b int) int) []int {
	var order, stack []int
	seen, needed := make([]bool, len(s.Nodes)), make([]bool, len(s.Nodes))
	for n := len(s.Nodes) - 1; n >= 0; n-- {
		if !needed[n] {
			stack = append(stack, n)
		}
		for _, before := range s.Nodes[n].After {
			needed[before] = true
		}
	}
	lastFirst := func(a, b int) int { return branches(b, a) }
	slices.SortFunc(stack, lastFirst)
	for len(stack) > 0 {
		n := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; n < 0 {
			order = append(order, ^n)
		} else if !seen[n] {
			seen[n] = true
			stack = append(append(stack, ^n), s.Nodes[n].After...)
			slices.SortFunc(stack[len(stack)-len(s.Nodes[n].After):], lastFirst)
		}
	}
	return order
}

// heaviestFirst ranks branches by how far their largest step exceeds what they leave behind.
// That step should come while the least else is held.
func (s *search) heaviestFirst() func(a, b int) int {
	weight, left := make([]int64, len(s.Nodes)), make([]int64, len(s.Nodes))
	for _, b := range s.Buffers {
		if len(b.Users) > 0 && !b.FromStart {
			left[slices.Min(b.Users)] += b.Size
		}
	}
	for n, node := range s.Nodes {
		weight[n] = node.Extra
		for _, b := range s.uses[n] {
			weight[n] += s.Buffers[b].Size
		}
		for _, before := range node.After {
			weight[n] = max(weight[n], weight[before])
		}
	}
	return func(a, b int) int { return cmp.Or(cmp.Compare(weight[b]-left[b], weight[a]-left[a]), a-b) }
}

// flatten lowers the highest step again and again, until no window around it helps.
func (s *search) flatten() {
	const width = 24
	for lowered := true; lowered; {
		profile := s.Profile(s.best.Order)
		peak := slices.Index(profile, s.best.Peak)
		lowered = false
		for try := 0; try < 9 && !lowered && s.work > 0; try++ {
			size := windowNodes >> (try / 3 * 2)
			ahead := []int{size / 2, size / 8, size - size/8}[try%3]
			from := min(max(peak-ahead, 0), len(s.Nodes)-size)
			s.improve(from, from+size, width)
			lowered = s.Profile(s.best.Order)[peak] < profile[peak]
		}
	}
}

// improve reorders the steps [from, to) if that lowers their peak, and reports whether none can be lower now.
func (s *search) improve(from, to, width int) bool {
	s.work -= 1 + (len(s.Nodes)+len(s.Buffers))/4
	order := s.best.Order
	better, exact := s.window(from, to).search(peakOf(s.Profile(order)[from:to]), width, &s.work)
	if better != nil {
		old := slices.Clone(order[from:to])
		for i, n := range better {
			order[from+i] = old[n]
		}
		s.best.Peak = peakOf(s.Profile(order))
	}
	return exact
}
