package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target/tflm/lead"
	"github.com/memstat/memstat/internal/target/tflm/walk"
	"github.com/memstat/memstat/memplan/pack"
)

// A WHILE keeps each value that it carries in five tensors, and copies it between them on every pass:
//
//	first ──▶ last ──▶ before ──(body)──▶ after ──▶ last
//	    └──▶ tested ◀── last
//
// It skips a copy whose two ends have the same address. So a plan that gives all five one offset needs the value's
// bytes once, for as long as the loop runs. Only the loops of the model's own graph are planned so.
type carriedValue struct {
	first, last   *graph.Value // the loop's input and output
	tested        *graph.Value // the condition's input
	before, after *graph.Value // the body's input and output
}

func carriedAt(loop *graph.Node, k int) carriedValue {
	condition, body := loop.Bodies[0], loop.Bodies[1]
	return carriedValue{loop.Inputs[k], loop.Outputs[k], condition.Inputs[k], body.Inputs[k], body.Outputs[k]}
}

// A whileLoop is a well-formed WHILE of the model's own graph.
type whileLoop struct {
	*graph.Node
	needed    []*graph.Value // its inputs and outputs that are read after it, or in a later call
	variables []*graph.Value // the variables that serve only to give one of its values a start
}

func (w *whileLoop) needs(v *graph.Value) bool { return slices.Contains(w.needed, v) }

// mostCarried limits the values of a loop that is planned as one. A loop over rows has one for each layer.
const mostCarried = 256

// whileLoops returns the loops of the model's own graph, in order.
func (p *interpreter) whileLoops() []*whileLoop {
	var loops []*whileLoop
	for _, n := range p.Graph.Nodes {
		if p.Model.Format == graph.TFLite && len(n.Inputs) <= mostCarried && walk.Carriers(n) != nil {
			loops = append(loops, &whileLoop{Node: n})
		}
	}
	if loops == nil {
		return nil
	}

	uses := map[*graph.Value]int{}
	lastUser := map[*graph.Value]*graph.Node{} // nil for the caller
	for _, n := range p.Graph.Nodes {
		for _, v := range slices.Concat(n.Inputs, n.Outputs) {
			uses[v]++
			lastUser[v] = n
		}
	}
	for _, v := range p.Graph.Outputs {
		uses[v]++
		lastUser[v] = nil
	}
	for _, w := range loops {
		for i, v := range slices.Concat(w.Inputs, w.Outputs) {
			switch isVariable := v.Kind == graph.State; {
			case isVariable && i < len(w.Inputs) && uses[v] == 1 && !slices.Contains(p.Graph.Inputs, v):
				w.variables = append(w.variables, v)
			case isVariable || lastUser[v] != w.Node:
				w.needed = append(w.needed, v)
			}
		}
	}
	return loops
}

// findPlaceholders returns the variables whose contents never matter, each with the loop that it starts. A loop over
// rows has them for its result and its line buffers, since a file has no other way to leave a tensor unwritten.
func findPlaceholders(loops []*whileLoop) map[*graph.Value]*whileLoop {
	placeholders := map[*graph.Value]*whileLoop{}
	var walker walk.Walker
	for _, w := range loops {
		if w.variables != nil && walker.Follow(walk.Loop{Node: w.Node, Spoilt: w.variables, Needed: w.needed}) == nil {
			for _, v := range w.variables {
				placeholders[v] = w
			}
		}
	}
	return placeholders
}

// joinCarried gives each carried value one buffer as far as that is safe, and adds the leads of the loops over rows.
func (l *layout) joinCarried() {
	l.carried = map[*graph.Value]bool{}
	l.rowLoopOf = map[*graph.Node]*lead.Loop{}
	for v, w := range l.placeholders {
		if buffer, ok := l.bufferFor(v); ok {
			l.buffers[buffer].start = w.Entry
		}
	}
	for _, w := range l.loops {
		rows := lead.LoopOf(w.Node)
		for _, n := range w.Bodies[1].Nodes {
			l.rowLoopOf[n] = rows
		}
		for k := range w.Inputs {
			l.joinValue(w, carriedAt(w.Node, k))
		}
	}

	// Drop the buffers that were joined to others, and number the rest anew.
	l.buffers = slices.DeleteFunc(l.buffers, func(b buffer) bool { return b.requests == nil })
	for i, b := range l.buffers {
		for _, request := range b.requests {
			l.bufferOf[request] = i
		}
	}
	for _, w := range l.loops {
		l.permitStages(w)
	}
}

func (l *layout) joinValue(w *whileLoop, c carriedValue) {
	condition, body := w.Bodies[0], w.Bodies[1]
	isUnchanged := c.after == c.before

	// The loop only copies between these three. But the body may not hand its input on at another position,
	// since the loop copies the new values out one by one, and might overwrite that input first.
	handedOn := count(body.Outputs, c.before)
	isMoved := handedOn > 1 || handedOn == 1 && !isUnchanged
	isPlain := count(condition.Inputs, c.tested) == 1 && count(body.Inputs, c.before) == 1
	if isMoved || !isPlain || !l.canJoin(c.last, c.tested) || !l.canJoin(c.last, c.before) {
		return
	}
	l.join(c.last, c.tested)
	l.join(c.last, c.before)
	l.carried[c.tested], l.carried[c.before] = true, true

	// The body may write the new value over the old one once it has finished reading that.
	if !isUnchanged && count(body.Outputs, c.after) == 1 && l.canJoin(c.last, c.after) && l.canReplace(body, c) {
		l.join(c.last, c.after)
	}

	// The loop may work on its very input if nobody else needs that, or if it only reads it and hands nothing on.
	isSpare := !w.needs(c.first) || isUnchanged && !w.needs(c.last)
	if isSpare && count(w.Inputs, c.first) == 1 && l.canJoin(c.last, c.first) {
		l.join(c.last, c.first)
	}
}

func count(values []*graph.Value, v *graph.Value) (n int) {
	for _, other := range values {
		if other == v {
			n++
		}
	}
	return n
}

// canReplace reports whether the node that makes a carried value's next contents may write over the present ones.
func (l *layout) canReplace(body *graph.Body, c carriedValue) bool {
	writer := slices.Index(body.Nodes, c.after.Producer)
	reads := func(n *graph.Node) bool { return slices.Contains(n.Inputs, c.before) }
	if writer < 0 || slices.ContainsFunc(body.Nodes[writer+1:], reads) {
		return false
	}
	if !reads(c.after.Producer) {
		return true
	}
	permit, ok := l.permit(c.after.Producer, c.before)
	return ok && permit.InPlace
}

func (l *layout) canJoin(a, b *graph.Value) bool {
	i, hasA := l.requestOf[a]
	j, hasB := l.requestOf[b]
	return hasA && hasB && l.requests[i].Size == l.requests[j].Size
}

// join makes one buffer of those of two tensors. The later buffer is left empty.
func (l *layout) join(a, b *graph.Value) {
	i, _ := l.bufferFor(a)
	j, _ := l.bufferFor(b)
	if i == j {
		return
	}
	kept, dropped := &l.buffers[min(i, j)], &l.buffers[max(i, j)]
	for _, request := range dropped.requests {
		l.bufferOf[request] = min(i, j)
	}
	kept.requests = append(kept.requests, dropped.requests...)
	kept.start, kept.end = min(kept.start, dropped.start), max(kept.end, dropped.end)
	dropped.requests = nil
}

// isWhole reports whether all five tensors of a carried value have one buffer, and returns that.
func (l *layout) isWhole(c carriedValue) (buffer int, whole bool) {
	buffer, whole = l.bufferFor(c.last)
	for _, v := range []*graph.Value{c.first, c.tested, c.before, c.after} {
		other, ok := l.bufferFor(v)
		whole = whole && ok && other == buffer
	}
	return buffer, whole
}

// permitStages lets each image that a loop fills row by row grow into each that the loop uses up.
func (l *layout) permitStages(w *whileLoop) {
	body := w.Bodies[1]
	if len(body.Nodes) == 0 || l.rowLoopOf[body.Nodes[0]] == nil {
		return
	}
	rows := l.rowLoopOf[body.Nodes[0]]
	for x := range w.Inputs {
		source := carriedAt(w.Node, x)
		input, ok := l.isWhole(source)
		if !ok || source.after != source.before || w.needs(source.first) || w.needs(source.last) {
			continue
		}
		for y := range w.Inputs {
			result := carriedAt(w.Node, y)
			output, ok := l.isWhole(result)
			if !ok || l.placeholders[result.first] == nil {
				continue
			}
			if ahead, ok := rows.Stage(x, y); ok {
				l.pairs = append(l.pairs, pack.Overlap{Input: input, Output: output, Lead: sat.RoundUp(ahead, microAlign)})
			}
		}
	}
}
