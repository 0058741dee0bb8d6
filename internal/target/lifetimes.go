package target

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// RegionsAsWritten numbers the nodes in order, and makes every input and activation a region of its own.
func (p *Program) RegionsAsWritten() {
	p.Regions = make([]Region, 0, p.NumValues)
	l := liveness{NewBuilder(p, p.NumValues)}
	for _, v := range p.Graph.Inputs {
		l.touch(v, 0)
	}
	l.walk(p.Graph)
	last := max(l.Now(), 0)
	for _, v := range p.Graph.Outputs {
		l.touch(v, last)
	}
	// State that nodes read and write is an input and an output; any other lies outside the arena.
	for n := range p.Graph.AllNodes() {
		if n.Op == op.Assign {
			l.touch(n.Input(0), last)
		}
	}
	for _, v := range p.Values {
		if v.Kind == graph.State && v.Producer != nil {
			l.touch(v, 0)
		} else if v.Kind == graph.State {
			p.State = p.State.Add(v.Bytes())
		}
	}
}

// liveness gives each value a region that spans the steps at which it is touched.
type liveness struct{ *Builder }

func (l liveness) touch(v *graph.Value, step int) {
	if v == nil || v.Kind == graph.Constant || v.Kind == graph.Unused || v.Kind == graph.State && v.Producer == nil {
		return
	}
	if !l.Touch(v, step) {
		l.Add(RegionFor(v, step))
	}
}

func (l liveness) span(values []*graph.Value, first, last int) {
	for _, v := range values {
		l.touch(v, first)
		l.touch(v, last)
	}
}

// walk numbers the nodes in order. A node with bodies takes one step to enter, theirs,
// and one to leave; what it reads and writes lives through them all.
func (l liveness) walk(g *graph.Graph) {
	for _, n := range g.Nodes {
		l.Enter(n)
		for _, b := range n.Bodies {
			if !b.Skipped {
				l.span(b.Inputs, n.Entry, n.Entry)
				l.walk(&b.Graph)
				end := l.Step(n)
				l.span(b.Outputs, end, end)
			}
		}
		l.Leave(n)
		for _, b := range n.Bodies {
			if !b.Skipped && n.Op != graph.If {
				l.span(b.Inputs, n.Entry, n.Exit) // the next iteration's values are copied into them
			}
		}
		l.span(n.Reads(), n.Entry, n.Exit)
		l.span(n.Outputs, n.Entry, n.Exit)
	}
}
