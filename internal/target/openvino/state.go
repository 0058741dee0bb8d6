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

// variables holds a model's variables in order of first mention.
type variables struct {
	all    []*variable
	byName map[string]*variable
}

// of returns the variable that n reads or assigns.
func (vs *variables) of(n *graph.Node) *variable {
	name := graph.Attr(n, "variable", "")
	if vs.byName[name] == nil {
		vs.byName[name] = &variable{}
		vs.all = append(vs.all, vs.byName[name])
	}
	return vs.byName[name]
}

// separateState takes the variables' buffers out of the regions, and counts them as state.
func (s *scheduler) separateState() {
	if len(s.state) == 0 {
		return
	}
	vs := &variables{byName: map[string]*variable{}}
	for i, pair := range s.KV {
		if pair.Past.Producer != nil {
			vs.of(pair.Past.Producer).pair = &s.KV[i]
		}
	}
	for _, n := range s.state {
		s.countVariables(vs, n)
	}
	for _, v := range vs.all {
		if s.SharedKV && v.pair != nil {
			s.State = s.State.Add(dim.Max(v.read, v.written))
		} else {
			s.State = s.State.Add(v.read).Add(v.written)
		}
	}
	s.Regions = slices.DeleteFunc(s.Regions, func(r target.Region) bool { return r.End == 0 })
	s.addAttentionBuffers()
}

// countVariables sizes the buffers of the variables that n reads or assigns.
func (s *scheduler) countVariables(vs *variables, n *graph.Node) {
	switch {
	case n.Op == op.Assign:
		v := vs.of(n)
		v.written = v.written.Add(s.takeRegion(n.Input(0)))
	case n.Op == op.ReadValue && len(n.Outputs) > 0:
		v := vs.of(n)
		v.read = v.read.Add(s.takeRegion(n.Outputs[0]))
	}
	for _, appended := range transform.Appends(n) {
		cache := s.cacheOf(appended.Assign.Inputs[0])
		// There is one buffer, but it is made twice as long as it need be whenever it grows.
		v := vs.of(appended.Assign)
		v.read = cache.Bytes()
		v.written = cache.Bytes()
		if v.pair != nil {
			v.pair.Past = cache
			v.pair.Present = cache
		}
	}
}

// takeRegion marks v's region for removal and returns its size, unless it is gone already or is an input or output.
func (s *scheduler) takeRegion(v *graph.Value) dim.Expr {
	if v == nil {
		return dim.Zero
	}
	r := s.regionOf(v)
	if r == nil || r.Kind != memplan.Variable || r.End == 0 {
		return dim.Zero
	}
	r.End = 0
	return r.Size
}

// scaleBytes are the float32 scale and zero point that an 8-bit cache has for each head and token.
const scaleBytes = 8

// cacheOf returns what the plugin keeps of the keys or values that attention appends to.
func (s *scheduler) cacheOf(present *graph.Value) *graph.Value {
	cache := &graph.Value{Name: present.Name, Kind: graph.State, Type: present.Type, Shape: present.Shape}
	switch s.Settings[kvPrecision] {
	case "u8":
		last := len(present.Shape) - 1
		cache.Type = graph.Uint8
		cache.Shape = present.Shape.With(last, present.Shape[last].Plus(scaleBytes))
	case "f16":
		cache.Type = graph.Float16
	}
	return cache
}

const scoresName = "attention scores"

// addAttentionBuffers adds the two buffers that all attention with a KV cache shares: the scores, and the sums.
//
// A prompt with no past goes through a kernel that needs neither. Every other call uses the kernel that
// was made for one new token, which holds the scores of all the new tokens at once.
func (s *scheduler) addAttentionBuffers() {
	scores := target.Region{Name: scoresName, Unmanaged: true, Dynamic: true}
	sums := target.Region{Name: "attention sums", Unmanaged: true, Dynamic: true}
	for _, n := range s.state {
		appends := transform.Appends(n)
		if len(appends) == 0 || len(n.Outputs[0].Shape) != 4 {
			continue
		}
		out := n.Outputs[0].Shape // batch, heads, new tokens, features
		hasPast := dim.Min(appends[0].Past, dim.One)
		rows := out[:2].Elements().Mul(dim.Max(out[2].Mul(hasPast), dim.One))
		hold(&scores, n, rows.Mul(appends[0].Tokens.RoundUp(vectorLength)).Times(floatBytes))
		hold(&sums, n, rows.Mul(out[3]).Times(floatBytes))
	}
	if scores.End > 0 {
		s.Regions = append(s.Regions, scores, sums)
	}
}

// hold makes a region live until n has run, and at least this large.
func hold(r *target.Region, n *graph.Node, size dim.Expr) {
	if r.End == 0 {
		r.Start = n.Entry
	}
	r.End = n.Exit + 1
	r.Grow(size)
}
