package target

import (
	"errors"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
)

// lowerPlain takes the graph as written: every input and activation is a region of its own in one arena.
func lowerPlain(p *Program) error {
	if err := p.refusePasses(); err != nil {
		return err
	}
	p.arrange()
	p.Regions = make([]Region, 0, p.NumValues)
	l := liveness{Program: p, region: make([]int, p.NumValues)}
	for _, v := range p.Graph.Inputs {
		l.touch(v, 0)
	}
	l.walk(p.Graph)
	last := max(len(p.Steps)-1, 0)
	for _, v := range p.Graph.Outputs {
		l.touch(v, last)
	}
	// State that nodes read and write is an input and an output; any other lies outside the arena.
	for n := range p.Graph.AllNodes() {
		if n.Op == "Assign" {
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
	p.countWeights()
	return nil
}

func (p *Program) refusePasses() error {
	if p.Precision != graph.Undefined || len(p.DisablePasses) > 0 {
		return errors.New("the " + p.Target.Name + " target has no passes, so it cannot change precision or disable one; use the openvino target")
	}
	return nil
}

// liveness gives each value a region that spans the steps at which it is touched.
type liveness struct {
	*Program
	region []int // by value ID, counted from 1
}

func (l *liveness) touch(v *graph.Value, step int) {
	if v == nil || v.Kind == graph.Constant || v.Kind == graph.Unused || v.Kind == graph.State && v.Producer == nil {
		return
	}
	if l.region[v.ID] == 0 {
		l.Regions = append(l.Regions, Region{Start: step, Size: v.Bytes(), Members: []Member{{Value: v}}})
		l.region[v.ID] = len(l.Regions)
	}
	r := &l.Regions[l.region[v.ID]-1]
	r.Start, r.End = min(r.Start, step), max(r.End, step+1)
}

func (l *liveness) span(values []*graph.Value, first, last int) {
	for _, v := range values {
		l.touch(v, first)
		l.touch(v, last)
	}
}

// walk numbers the nodes in order. A node with bodies takes one step to enter, theirs,
// and one to leave; what it reads and writes lives through them all.
func (l *liveness) walk(g *graph.Graph) {
	for _, n := range g.Nodes {
		n.Entry = len(l.Steps)
		l.Steps = append(l.Steps, n)
		for _, b := range n.Bodies {
			if !b.Skipped {
				l.span(b.Inputs, n.Entry, n.Entry)
				l.walk(&b.Graph)
				l.Steps = append(l.Steps, n)
				l.span(b.Outputs, len(l.Steps)-1, len(l.Steps)-1)
			}
		}
		n.Exit = len(l.Steps) - 1
		for _, b := range n.Bodies {
			if !b.Skipped && n.Op != graph.If {
				l.span(b.Inputs, n.Entry, n.Exit) // the next iteration's values are copied into them
			}
		}
		l.span(n.Reads(), n.Entry, n.Exit)
		l.span(n.Outputs, n.Entry, n.Exit)
	}
}

// countWeights counts every stored constant as used in place, and every constant
// that is computed for an activation or the caller to read as an object in the weights cache.
func (p *Program) countWeights() {
	stored := map[*graph.Weight]bool{nil: true}
	for _, v := range p.Values {
		if !stored[v.Weight] {
			stored[v.Weight] = true
			p.InPlace = p.InPlace.Add(dim.Of(v.Weight.Bytes))
		}
	}
	cached := make([]bool, p.NumValues)
	read := func(values []*graph.Value) {
		for _, v := range values {
			for v != nil && v.Producer != nil && v.Kind == graph.Constant && ops.Lookup(v.Producer.Op).Storage == ops.View {
				v = v.Producer.Input(0)
			}
			if v != nil && v.Kind == graph.Constant && v.Weight == nil && !cached[v.ID] {
				cached[v.ID] = true
				p.Cached = append(p.Cached, Cached{Key: strconv.Itoa(v.ID), Size: v.Bytes(), Value: v})
			}
		}
	}
	for n := range p.Graph.AllNodes() {
		if !n.Constant() {
			read(n.Inputs)
		}
	}
	read(p.Graph.Outputs)
}
