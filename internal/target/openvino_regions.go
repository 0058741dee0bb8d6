package target

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/memplan"
)

// layOut numbers the steps as the plugin does, and makes a region of each cluster of values that share storage.
func (p *Program) layOut(u *pass.Unit) {
	l := &layout{Program: p, unit: u, region: make([]int, p.NumValues), member: make([]bool, p.NumValues)}
	l.Regions = make([]Region, 0, len(p.Graph.Nodes)+len(p.Graph.Inputs))
	l.number(p.Graph, 0)
	slices.Sort(l.SyncPoints)
	l.SyncPoints = slices.Compact(l.SyncPoints)
	l.separateState()
}

type layout struct {
	*Program
	unit   *pass.Unit
	region []int         // by the ID of a cluster's base, counted from 1
	member []bool        // by value ID
	state  []*graph.Node // those that read or assign it
}

// touch makes v's region live at a step, and returns it. Constants and variables have none.
func (l *layout) touch(v *graph.Value, step int) *Region {
	if v == nil || v.Kind == graph.Constant || v.Kind == graph.Unused {
		return &Region{}
	}
	place := l.unit.Place(v)
	if base := place.Base; base.Kind == graph.State && base.Producer == nil { // a TFLite variable, which nodes update where it lies
		if !l.member[base.ID] {
			l.member[base.ID], l.State = true, l.State.Add(base.Bytes())
		}
		return &Region{}
	}
	if l.region[place.Base.ID] == 0 {
		l.Regions = append(l.Regions, Region{Start: step, Size: place.Base.Bytes()})
		l.region[place.Base.ID] = len(l.Regions)
	}
	r := &l.Regions[l.region[place.Base.ID]-1]
	r.Start, r.End = min(r.Start, step), max(r.End, step+1)
	if !l.member[v.ID] {
		l.member[v.ID] = true
		r.Members = append(r.Members, Member{Value: v, Offset: place.Offset, Why: place.Why})
		if r.Dynamic = r.Dynamic || !v.Shape.Static(); r.Dynamic && v.Bytes() != r.Size {
			r.Size = dim.Max(r.Size, v.Bytes()) // two bounds on one size may differ
		}
	}
	return r
}

func (l *layout) touchAll(values []*graph.Value, steps ...int) {
	for _, v := range values {
		for _, step := range steps {
			l.touch(v, step)
		}
	}
}

// number gives the steps of g their indices from first on, and returns the last.
func (l *layout) number(g *graph.Graph, first int) int {
	at := first
	for _, s := range l.unit.Steps(g) {
		switch v := s.Value; {
		case s.Node != nil:
			at = l.node(s.Node, at)
		case s.Output:
			l.name(at, &graph.Node{Name: v.Name, Type: "Output", Inputs: []*graph.Value{v}})
			r := l.touch(v, at)
			r.Kind = withKind(r.Kind, memplan.Output)
			r.Unmanaged = r.Unmanaged || g == l.Graph && !v.Shape.Static() && l.unit.Place(v).Base == v && v.Kind == graph.Activation
		case v.Kind == graph.Constant:
			l.name(at, &graph.Node{Name: v.Name, Type: "Const"})
		default:
			l.name(at, &graph.Node{Name: v.Name, Type: "Input", Outputs: []*graph.Value{v}})
			r := l.touch(v, at)
			r.Kind = withKind(r.Kind, memplan.Input)
		}
		at++
	}
	return max(first, at-1)
}

func withKind(was, also memplan.Kind) memplan.Kind {
	if was == memplan.Variable || was == also {
		return also
	}
	return memplan.InputOutput
}

// name says which node a step stands for. A node that runs wins over one that only stands for a value.
func (l *layout) name(step int, n *graph.Node) {
	if step == len(l.Steps) {
		l.Steps = append(l.Steps, n)
	} else if n.Op != "" {
		l.Steps[step] = n
	}
}

// node numbers n from its entry on, and returns its exit. Each body starts on the last index of the one before.
func (l *layout) node(n *graph.Node, entry int) int {
	l.name(entry, n)
	n.Entry, n.Exit = entry, entry
	for _, b := range n.Bodies {
		if !b.Skipped {
			n.Exit = l.number(&b.Graph, n.Exit)
		}
	}
	for _, b := range n.Bodies {
		l.touchAll(b.Inputs, n.Entry)
		l.touchAll(b.Outputs, n.Exit)
	}
	l.touchAll(n.Inputs, n.Entry)
	l.touchAll(n.Outputs, n.Exit)
	if n.Bodies != nil && n.Op != graph.If { // a loop uses all these in every iteration
		l.touchAll(n.Reads(), n.Exit)
		l.touchAll(n.Outputs, n.Entry)
		for _, b := range n.Bodies {
			l.touchAll(b.Inputs, n.Exit)
		}
	}
	if pass.TouchesState(n) {
		l.state = append(l.state, n)
	}
	if isSyncPoint(n) {
		l.SyncPoints = append(l.SyncPoints, n.Entry)
	}
	return n.Exit
}

// isSyncPoint reports whether the shapes after n cannot be worked out before the nodes up to it have run.
func isSyncPoint(n *graph.Node) bool {
	dynamic := func(v *graph.Value) bool { return v != nil && !v.Shape.Static() }
	if !slices.ContainsFunc(n.Outputs, dynamic) {
		return false
	}
	fromData := func(v *graph.Value) bool { return dynamic(v) && !v.Shape.Elements().Peek().Exact() }
	return n.ReadsValues || n.Attrs["sum"] != nil || n.Op == "ReadValue" || n.Bodies != nil ||
		slices.ContainsFunc(n.Outputs, fromData) && !slices.ContainsFunc(n.Inputs, fromData)
}
