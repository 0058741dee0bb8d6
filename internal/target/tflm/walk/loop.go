package walk

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// This file runs a WHILE as the interpreter does, on tensors that hold no numbers but the indices. Of each row it
// knows only whether the row is sound or spoilt. A row is spoilt if it never had contents, if another tensor was
// written over it, or if it was computed from a spoilt row. That is no fault in itself: the warm-up passes of a loop
// over rows compute from nothing, and later passes replace what they made. The fault is a spoilt row that is left
// in a tensor which is read after the loop.
//
// Say that pass i reads rows i and i+1 of X, and then writes row i of Y, whose rows are as long:
//
//	Y starts where X does       pass 0 spoils row 0 of X, which no later pass reads: sound
//	Y starts a row above X      pass 0 spoils row 1 of X, so pass 1 makes a spoilt row 1 of Y: a fault

// A Span is the bytes of a tensor in the arena.
type Span struct{ Offset, Size int64 }

func (s Span) meets(other Span) bool {
	return max(s.Offset, other.Offset) < min(s.Offset+s.Size, other.Offset+other.Size)
}

// A Loop is a WHILE in an arena.
type Loop struct {
	Node *graph.Node
	// Spans places the tensors that [Carriers] lists. One that it leaves out shares no byte with the others.
	// No other tensor may share a byte with a live one, but as [Walker.Check] allows.
	Spans  map[*graph.Value]Span
	Spoilt []*graph.Value // the inputs whose contents are lost before the loop starts
	Needed []*graph.Value // the inputs and outputs that are read after it
}

// Carriers returns the tensors between which a WHILE copies its values, each once: its inputs and outputs,
// the inputs of its condition, and the inputs and outputs of its body. It returns nil for a malformed node.
func Carriers(n *graph.Node) []*graph.Value {
	if n.Op != graph.While || len(n.Bodies) != 2 || len(n.Bodies[0].Outputs) == 0 {
		return nil
	}
	condition, body := n.Bodies[0], n.Bodies[1]
	var all []*graph.Value
	seen := map[*graph.Value]bool{}
	for _, list := range [][]*graph.Value{n.Inputs, n.Outputs, condition.Inputs, body.Inputs, body.Outputs} {
		if len(list) != len(n.Inputs) || slices.Contains(list, nil) {
			return nil
		}
		for _, v := range list {
			if !seen[v] {
				seen[v] = true
				all = append(all, v)
			}
		}
	}
	return all
}

// mostPasses is how long a loop's indices are followed. It is well above the rows of any image.
// After that the loop is followed as if it could end at any pass.
const mostPasses = 1 << 14

// Follow runs a loop, and returns an error if a spoilt row is left where it is needed, or steers the loop.
func (w *Walker) Follow(l Loop) error {
	f := &follower{Walker: w, Loop: l, held: map[*graph.Value]contents{}, taken: map[*graph.Value][][]int32{}}
	if !f.findNeighbours() {
		return f.err
	}
	for _, v := range l.Spoilt {
		f.held[v] = contents{spoilt: allRows(v, &cause{tensor: v})}
	}
	n := l.Node
	condition, body := n.Bodies[0], n.Bodies[1]

	// The copies are those of micro/kernels/while.cc, in its order.
	f.copyAll(condition.Inputs, n.Inputs)
	f.copyAll(n.Outputs, n.Inputs)
	seen := map[string]bool{}
	for ; f.err == nil; f.pass++ {
		f.run(&condition.Graph)
		goesOn := f.steering(n, condition.Outputs[0])
		if goesOn != nil && goesOn[0] == 0 {
			f.checkNeeded()
			break
		}
		if goesOn == nil || f.pass == mostPasses {
			f.forgetNumbers()
		}
		if f.blind { // any pass may be the last, and one that starts as another did shows nothing new
			f.checkNeeded()
			state := f.state()
			if seen[state] {
				break
			}
			seen[state] = true
		}
		f.copyAll(body.Inputs, n.Outputs)
		f.run(&body.Graph)
		f.copyAll(n.Outputs, body.Outputs)
		f.copyAll(condition.Inputs, n.Outputs)
	}
	f.keepIndices()
	return f.err
}

// A follower is one loop at work.
type follower struct {
	*Walker
	Loop
	neighbours map[*graph.Value][]*graph.Value // of each carrier: the others with which it shares bytes
	held       map[*graph.Value]contents
	taken      map[*graph.Value][][]int32 // the values of each computed index vector, pass by pass
	pass       int
	versions   int
	blind      bool // the numbers are no longer followed
	err        error
}

// contents is what is known of a tensor. The zero value is sound, and holds any numbers. Neither list is ever changed.
type contents struct {
	spoilt  []*cause // for each row, nil if it is sound; or nil if all are
	numbers []int32
	// version is the same for a tensor and its copies, until one of them is written. It is 0 if it has no copy.
	version int
}

// firstSpoilt returns the cause of the first spoilt row, or nil.
func (c contents) firstSpoilt() *cause {
	for _, why := range c.spoilt {
		if why != nil {
			return why
		}
	}
	return nil
}

// A cause is how rows came to be spoilt.
type cause struct {
	tensor *graph.Value
	by     *graph.Value // what was written over it, or nil if it had no contents from the start
	pass   int
}

func (c *cause) String() string {
	if c.by == nil {
		return fmt.Sprintf("variable %q starts with the bytes of other tensors", c.tensor.Name)
	}
	return fmt.Sprintf("pass %d writes %q over %q", c.pass, c.by.Name, c.tensor.Name)
}

func (f *follower) failf(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

// afford counts work, which is slower than a kernel's access by about this factor.
func (f *follower) afford(steps int64) bool {
	const accessesInStep = 16
	if !f.spend(accessesInStep, steps) && f.err == nil {
		f.err = ErrTooLong
	}
	return f.err == nil
}

func (f *follower) findNeighbours() bool {
	carriers := Carriers(f.Node)
	if carriers == nil {
		f.err = ErrUnknown
	}
	if !f.afford(int64(len(carriers)) * int64(len(carriers))) {
		return false
	}
	f.neighbours = map[*graph.Value][]*graph.Value{}
	for _, v := range carriers {
		for _, other := range carriers {
			if other != v && f.Spans[v].meets(f.Spans[other]) {
				f.neighbours[v] = append(f.neighbours[v], other)
			}
		}
	}
	return true
}

// contentsOf returns what a tensor holds. The numbers of a constant are read when they are first wanted.
func (f *follower) contentsOf(v *graph.Value) contents {
	c, known := f.held[v]
	if !known && v != nil && !f.blind {
		c.numbers = storedInts(v)
		f.held[v] = c
	}
	return c
}

// steering returns the numbers of a tensor that a node takes as an index or a condition, or nil if they are not known.
func (f *follower) steering(n *graph.Node, v *graph.Value) []int32 {
	c := f.contentsOf(v)
	if why := c.firstSpoilt(); why != nil {
		f.failf("%v, and that steers %v", why, n)
	}
	if len(c.numbers) == 0 {
		return nil
	}
	return c.numbers
}

func (f *follower) forgetNumbers() {
	f.blind = true
	for v, c := range f.held {
		f.held[v] = contents{spoilt: c.spoilt, version: c.version}
	}
}

// keepIndices hands the indices to the walks of kernels, if every pass was seen.
func (f *follower) keepIndices() {
	if f.blind || f.err != nil {
		return
	}
	if f.indices == nil {
		f.indices = map[*graph.Value][][]int32{}
	}
	for v, passes := range f.taken {
		if !slices.ContainsFunc(passes, func(numbers []int32) bool { return numbers == nil }) {
			slices.SortFunc(passes, slices.Compare)
			f.indices[v] = slices.CompactFunc(passes, slices.Equal)
		}
	}
}

// state tells which rows of the loop's operands are spoilt. All that a pass does follows from that.
func (f *follower) state() string {
	var text strings.Builder
	for i, v := range slices.Concat(f.Node.Inputs, f.Node.Outputs) {
		for row, why := range f.held[v].spoilt {
			if why != nil {
				fmt.Fprint(&text, i, ":", row, " ")
			}
		}
	}
	f.afford(int64(text.Len()))
	return text.String()
}

func (f *follower) checkNeeded() {
	for _, v := range f.Needed {
		for row, why := range f.held[v].spoilt {
			if why != nil {
				f.failf("%v, which spoils row %d of %q", why, row, v.Name)
				return
			}
		}
	}
}

// copyAll makes one memcpy for each value in turn, unless both its ends are the same.
func (f *follower) copyAll(to, from []*graph.Value) {
	for i, v := range to {
		c := f.contentsOf(from[i])
		if c.version == 0 {
			f.versions++
			c.version = f.versions
			f.held[from[i]] = c
		}
		if c.spoilt != nil && len(c.spoilt) != rowCount(v) {
			c.spoilt = allRows(v, c.firstSpoilt())
		}
		target, source := f.Spans[v], f.Spans[from[i]]
		switch {
		case !target.meets(source):
			f.overwrite(v, 0, target.Size, c.version)
		case target != source:
			f.failf("it copies %q to %q, which partly overlap", from[i].Name, v.Name)
		}
		f.held[v] = c
	}
}

// overwrite spoils the rows of other tensors that lie under the bytes [from, to) of v.
// A copy of some version does no harm to a tensor in the very same place that has that version already.
func (f *follower) overwrite(v *graph.Value, from, to int64, version int) {
	start := f.Spans[v].Offset
	written := Span{start + from, to - from}
	for _, other := range f.neighbours[v] {
		span, rows := f.Spans[other], rowCount(other)
		isSame := version != 0 && span == written && f.held[other].version == version
		if isSame || !written.meets(span) || !f.afford(int64(rows)) {
			continue
		}
		spoilt := make([]*cause, rows)
		copy(spoilt, f.held[other].spoilt)
		why := &cause{other, v, f.pass}
		rowBytes := span.Size / int64(rows)
		for row := range spoilt {
			if spoilt[row] == nil && written.meets(Span{span.Offset + int64(row)*rowBytes, rowBytes}) {
				spoilt[row] = why
			}
		}
		f.held[other] = contents{spoilt: spoilt}
	}
}

// run runs the nodes of the condition or of the body.
func (f *follower) run(g *graph.Graph) {
	for _, n := range g.Nodes {
		if !f.afford(int64(1 + len(n.Inputs) + len(n.Outputs))) {
			return
		}
		spoilt := f.spoiltRows(n)
		numbers := f.compute(n)
		for i, v := range n.Outputs {
			if v == nil {
				continue
			}
			from, to := f.bytesWritten(n, v)
			f.overwrite(v, from, to, 0)
			c := contents{spoilt: spoilt}
			if i < len(numbers) && spoilt == nil {
				c.numbers = numbers[i]
			}
			f.held[v] = c
		}
	}
}
