package reorder

import (
	"cmp"
	"iter"
	"math/bits"
	"slices"
)

const windowNodes = 256

// A set holds nodes of a window.
type set [windowNodes / 64]uint64

func (s *set) flip(n int) { s[n/64] ^= 1 << (n % 64) }
func (s *set) add(n int)  { s[n/64] |= 1 << (n % 64) }

func (s *set) meets(t *set) bool  { return s[0]&t[0]|s[1]&t[1]|s[2]&t[2]|s[3]&t[3] != 0 }
func (s *set) within(t *set) bool { return s[0]&^t[0]|s[1]&^t[1]|s[2]&^t[2]|s[3]&^t[3] == 0 }

func (s *set) all() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range s {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// A window is a run of steps to be put in order while all others stay where they are.
type window struct {
	nodes []windowNode
	start state
}

type windowNode struct {
	after   set
	enables []int
	buffers []*windowBuffer
	extra   int64
}

type windowBuffer struct {
	size          int64
	users         set
	before, after bool // it is held when the window starts, or ends
}

// A state is a set of nodes that have run, with the best way there.
type state struct {
	done, ready set
	held, peak  int64
	trail       int // the last of its moves
}

type move struct{ node, previous int32 }

func (s *search) window(from, to int) *window {
	steps := stepsOf(s.best.Order)
	w := &window{nodes: make([]windowNode, to-from)}
	for i, n := range s.best.Order[from:to] {
		w.nodes[i].extra = s.Nodes[n].Extra
		for _, before := range s.Nodes[n].After {
			if at := steps[before] - from; at >= 0 {
				w.nodes[i].after.add(at)
			}
		}
		for before := range w.nodes[i].after.all() {
			w.nodes[before].enables = append(w.nodes[before].enables, i)
		}
		if w.nodes[i].after == (set{}) {
			w.start.ready.add(i)
		}
	}
	var through int64
	for _, b := range s.Buffers {
		first, last := b.span(steps)
		if first >= to || last < from {
			continue
		}
		local := &windowBuffer{size: b.Size, before: first < from, after: last >= to}
		if local.before {
			w.start.held += b.Size
		}
		if local.before && local.after {
			through += b.Size
			continue
		}
		for _, n := range b.Users {
			if at := steps[n] - from; at >= 0 && at < len(w.nodes) {
				local.users.add(at)
				w.nodes[at].buffers = append(w.nodes[at].buffers, local)
			}
		}
	}
	// No order does better than the largest step alone, so there is no sense in telling lower peaks apart.
	for _, n := range w.nodes {
		alone := through + n.extra
		for _, b := range n.buffers {
			alone += b.size
		}
		w.start.peak = max(w.start.peak, alone)
	}
	return w
}

// run returns the state after node n, but for its ready nodes.
func (w *window) run(from *state, n int) state {
	to := *from
	to.done.add(n)
	var freed int64
	for _, b := range w.nodes[n].buffers {
		if !b.before && !b.users.meets(&from.done) {
			to.held += b.size
		}
		if !b.after && b.users.within(&to.done) {
			freed += b.size
		}
	}
	to.peak = max(to.peak, to.held+w.nodes[n].extra)
	to.held -= freed
	return to
}

// choices returns the nodes worth trying next. One that raises neither the peak
// nor what is held can only help those after it, so it is the only choice.
func (w *window) choices(from *state, work *int) set {
	for n := range from.ready.all() {
		*work -= 1 + len(w.nodes[n].buffers)/8
		if to := w.run(from, n); to.peak == from.peak && to.held <= from.held {
			var only set
			only.add(n)
			return only
		}
	}
	return from.ready
}

// search returns an order with a peak below limit, or nil. It keeps at most
// width sets of each size, and is exact if it never had more.
func (w *window) search(limit int64, width int, work *int) (order []int, exact bool) {
	level, trail, known := []state{w.start}, []move{{}}, map[set]int{}
	var next []state
	var moves []move
	exact = true
	for range w.nodes {
		clear(known)
		next, moves = next[:0], moves[:0]
		for i := range level {
			choices := w.choices(&level[i], work)
			for n := range choices.all() {
				to := w.run(&level[i], n)
				at, seen := known[to.done]
				if to.peak >= limit || seen && next[at].peak <= to.peak {
					continue
				}
				to.trail, moves = len(moves), append(moves, move{int32(n), int32(level[i].trail)})
				if seen {
					next[at] = to
				} else {
					known[to.done], next = len(next), append(next, to)
				}
			}
		}
		if *work < 0 { // finish greedily
			width = 1
		}
		if len(next) > width {
			slices.SortFunc(next, func(a, b state) int {
				return cmp.Or(cmp.Compare(a.held, b.held), cmp.Compare(a.peak, b.peak), a.trail-b.trail)
			})
			next, exact = next[:width], false
		}
		for i := range next {
			m := moves[next[i].trail]
			w.enable(&next[i], int(m.node))
			next[i].trail, trail = len(trail), append(trail, m)
		}
		level, next = next, level
	}
	if len(level) == 0 {
		return nil, exact
	}
	for at := level[0].trail; at != 0; at = int(trail[at].previous) {
		order = append(order, int(trail[at].node))
	}
	slices.Reverse(order)
	return order, exact
}

// enable updates the ready nodes of a state that has just run n.
func (w *window) enable(s *state, n int) {
	s.ready.flip(n)
	for _, later := range w.nodes[n].enables {
		if w.nodes[later].after.within(&s.done) {
			s.ready.add(later)
		}
	}
}
