package openvino

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
	"github.com/memstat/memstat/memplan"
)

// A variable has two buffers: the one that a call reads, and the one that it writes for the next.
type variable struct {
	read, written dim.Expr
	pair          *target.KVPair // if it is part of a KV cache
}

// separateState takes the variables' buffers out of the regions, and counts them as state.
func (s *scheduler) separateState() {
	if len(s.state) == 0 {
		return
	}
	var all []*variable
	byName := map[string]*variable{}
	find := func(n *graph.Node) *variable {
		name := graph.Attr(n, "variable", "")
		if byName[name] == nil {
			byName[name] = &variable{}
			all = append(all, byName[name])
		}
		return byName[name]
	}
	for i, pair := range s.KV {
		if pair.Past.Producer != nil {
			find(pair.Past.Producer).pair = &s.KV[i]
		}
	}
	for _, n := range s.state {
		if n.Op == op.Assign {
			find(n).written = find(n).written.Add(s.takeRegion(n.Input(0)))
		} else if n.Op == op.ReadValue && len(n.Outputs) > 0 {
			find(n).read = find(n).read.Add(s.takeRegion(n.Outputs[0]))
		}
		for assign := range transform.AppendsTo(n) {
			v, cache := find(assign), quantizedCache(assign.Input(0))
			v.read, v.written = cache.Bytes(), cache.Bytes() // one buffer, which doubles when it grows
			if v.pair != nil {
				v.pair.Past, v.pair.Present = cache, cache
			}
		}
	}
	for _, v := range all {
		if s.SharedKV && v.pair != nil {
			s.State = s.State.Add(dim.Max(v.read, v.written))
		} else {
			s.State = s.State.Add(v.read).Add(v.written)
		}
	}
	s.Regions = slices.DeleteFunc(s.Regions, func(r target.Region) bool { return r.End == 0 })
}

// takeRegion marks v's region for removal and returns its size, unless it is gone already or is an input or output.
func (s *scheduler) takeRegion(v *graph.Value) dim.Expr {
	if v == nil || s.region[s.unit.Place(v).Base.ID] == 0 {
		return dim.Zero
	}
	r := &s.Regions[s.region[s.unit.Place(v).Base.ID]-1]
	if r.Kind != memplan.Variable || r.End == 0 {
		return dim.Zero
	}
	r.End = 0
	return r.Size
}

// quantizedCache returns what the plugin keeps of keys or values that attention appends
// to: 8 bits for each element, and a float32 scale and zero point for each head and token.
func quantizedCache(present *graph.Value) *graph.Value {
	last := len(present.Shape) - 1
	return &graph.Value{Name: present.Name, Kind: graph.State, Type: graph.Uint8, Shape: present.Shape.With(last, present.Shape[last].Plus(8))}
}
