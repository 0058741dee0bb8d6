package openvino

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
	"github.com/memstat/memstat/memplan"
)

// makeRegions numbers the steps as the plugin does, and makes a region of each cluster of values that share storage.
func makeRegions(p *target.Program, u *transform.Unit) {
	s := &scheduler{Builder: target.NewBuilder(p, p.NumValues), unit: u, variables: map[*graph.Value]bool{}}
	s.Regions = make([]target.Region, 0, len(p.Graph.Nodes)+len(p.Graph.Inputs))
	s.number(p.Graph, 0)
	slices.Sort(s.SyncPoints)
	s.SyncPoints = slices.Compact(s.SyncPoints)
	s.giveOutputsToRequest()
	s.separateState()
}

// A scheduler numbers the steps, and finds when each region is live.
type scheduler struct {
	*target.Builder
	unit      *transform.Unit
	variables map[*graph.Value]bool // those of a TFLite file that are counted
	state     []*graph.Node         // those that read or assign it
	handed    []handover            // of the model's outputs whose shapes are dynamic
}

// A handover is the step at which a value goes to the caller.
type handover struct {
	value *graph.Value
	step  int
}

// regionOf returns the region of v's cluster, or nil if it has none yet.
func (s *scheduler) regionOf(v *graph.Value) *target.Region { return s.RegionOf(s.unit.Place(v).Base) }

// touch makes v's region live at a step, and returns it. Constants and variables have none, and get a dummy.
func (s *scheduler) touch(v *graph.Value, step int) *target.Region {
	if v == nil || v.Kind == graph.Constant || v.Kind == graph.Unused {
		return &target.Region{}
	}
	place := s.unit.Place(v)
	base := place.Base
	if base.Kind == graph.State && base.Producer == nil { // a TFLite variable, which nodes update where it lies
		if !s.variables[base] {
			s.variables[base] = true
			s.State = s.State.Add(base.Bytes())
		}
		return &target.Region{}
	}

	// Whichever value of a cluster comes first makes its region, at the size of the whole.
	index, known := s.Index(base)
	if !known {
		index = s.Add(target.Region{Start: step, Size: base.Bytes()})
		s.Reserve(index, base)
	}
	r := &s.Regions[index]
	r.Cover(step)
	if s.Join(index, target.Member{Value: v, Offset: place.Offset, Why: place.Why}) {
		r.Dynamic = r.Dynamic || !v.Shape.Static()
		if r.Dynamic {
			r.Grow(v.Bytes()) // two bounds on one size may differ
		}
	}
	return r
}

// giveOutputsToRequest settles who holds each output of dynamic shape. The request has a buffer for each. The graph
// writes straight to that only if no view shares the tensor; otherwise it keeps its own, and copies at the end.
func (s *scheduler) giveOutputsToRequest() {
	appendedInPlace := map[*graph.Value]bool{}
	for _, pair := range s.KV {
		appendedInPlace[pair.Present] = s.SharedKV
	}
	for _, h := range s.handed {
		r := s.regionOf(h.value)
		switch {
		case len(r.Members) == 1:
			r.Unmanaged = true
		case !appendedInPlace[h.value]:
			s.Add(target.Region{
				Name: h.value.Name + " (the request's copy)", Start: h.step, End: h.step + 1, Size: h.value.Bytes(),
				Kind: memplan.Output, Dynamic: true, Unmanaged: true,
			})
		}
	}
}

func (s *scheduler) touchAll(values []*graph.Value, steps ...int) {
	for _, v := range values {
		for _, step := range steps {
			s.touch(v, step)
		}
	}
}

// number gives the steps of g their indices from first on, and returns the last.
func (s *scheduler) number(g *graph.Graph, first int) int {
	at := first
	for _, step := range s.unit.Steps(g) {
		switch v := step.Value; {
		case step.Node != nil:
			at = s.node(step.Node, at)
		case step.Output:
			s.name(at, &graph.Node{Name: v.Name, Type: "Output", Inputs: []*graph.Value{v}})
			r := s.touch(v, at)
			r.Kind = withKind(r.Kind, memplan.Output)
			if g == s.Graph && !v.Shape.Static() && v.Kind == graph.Activation {
				s.handed = append(s.handed, handover{v, at})
			}
		case v.Kind == graph.Constant:
			s.name(at, &graph.Node{Name: v.Name, Type: "Const"})
		default:
			s.name(at, &graph.Node{Name: v.Name, Type: "Input", Outputs: []*graph.Value{v}})
			r := s.touch(v, at)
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
func (s *scheduler) name(step int, n *graph.Node) {
	if step > s.Now() {
		s.Step(n)
	} else if n.Op != "" {
		s.Steps[step] = n
	}
}

// node numbers n from its entry on, and returns its exit. Each body starts on the last index of the one before.
func (s *scheduler) node(n *graph.Node, entry int) int {
	s.name(entry, n)
	n.Entry, n.Exit = entry, entry
	for _, t := range s.unit.AttentionTemporaries(n) {
		s.Add(target.Region{Name: n.Outputs[0].Name + " (its " + t.Role + ")", Start: entry, End: entry + 1, Size: t.Bytes, Dynamic: true})
	}
	for _, b := range n.Bodies {
		if !b.Skipped {
			n.Exit = s.number(&b.Graph, n.Exit)
		}
	}
	for _, b := range n.Bodies {
		s.touchAll(b.Inputs, n.Entry)
		s.touchAll(b.Outputs, n.Exit)
	}
	s.touchAll(n.Inputs, n.Entry)
	s.touchAll(n.Outputs, n.Exit)
	if n.Bodies != nil && n.Op != graph.If { // a loop uses all these in every iteration
		s.touchAll(n.Reads(), n.Exit)
		s.touchAll(n.Outputs, n.Entry)
		for _, b := range n.Bodies {
			s.touchAll(b.Inputs, n.Exit)
		}
	}
	if len(n.Bodies) > 0 {
		s.addBodyBuffers(n)
	}
	if pass.TouchesState(n) {
		s.state = append(s.state, n)
	}
	if isSyncPoint(n) {
		s.SyncPoints = append(s.SyncPoints, n.Entry)
	}
	return n.Exit
}

// addBodyBuffers adds the copies that a node with bodies makes. Each is a buffer of that node's own, which it keeps.
func (s *scheduler) addBodyBuffers(n *graph.Node) {
	add := func(v *graph.Value, role string, size dim.Expr) {
		s.Add(target.Region{
			Name: v.Name + " (" + role + ")", Start: n.Entry, End: n.Exit + 1,
			Size: size, Dynamic: !v.Shape.Static(), Unmanaged: true,
		})
	}
	// A body cannot see outer tensors. OpenVINO makes each an input of the body, and copies it in whole.
	operands := len(slices.Collect(pass.Present(n.Inputs)))
	for _, v := range n.Reads()[operands:] {
		if v.Kind != graph.Constant {
			add(v, "a body's copy", v.Bytes())
		}
	}
	// A loop of dynamic shape gathers the results of its iterations apart, and copies them to its output at the end.
	for i, yield := range n.Bodies[0].Yields {
		v := n.Output(i)
		if yield.Stack == nil || v == nil || v.Shape.Static() {
			continue
		}
		size := v.Bytes()
		if !size.Peek().Exact() { // it does not know the length either, and doubles the buffer as it goes
			size = size.Times(2)
		}
		add(v, "gathered by its loop", size)
	}
}

// isSyncPoint reports whether the shapes after n cannot be worked out before the nodes up to it have run.
func isSyncPoint(n *graph.Node) bool {
	dynamic := func(v *graph.Value) bool { return v != nil && !v.Shape.Static() }
	if !slices.ContainsFunc(n.Outputs, dynamic) {
		return false
	}
	if n.ReadsValues || n.Addend() != nil || n.Op == op.ReadValue || n.Bodies != nil {
		return true
	}
	// What is left are the nodes at which sizes start to depend on data.
	fromData := func(v *graph.Value) bool { return dynamic(v) && !v.Shape.Elements().Peek().Exact() }
	return slices.ContainsFunc(n.Outputs, fromData) && !slices.ContainsFunc(n.Inputs, fromData)
}
