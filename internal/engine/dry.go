package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A rehearsal is one dry pass through the graph: nodes check the tags of what they read, and tag what they write.
type rehearsal struct {
	*stream
	*tagger
	ctx     context.Context
	scratch map[int][]*graph.Value // by step: stand-ins for the buffers that kernels take from the arena
	branch  int                    // the body that each If takes, where both can run
	forked  bool                   // some If had that choice
	depth   int                    // of bodies
}

// An UnsoundError says that a dry run found a tensor spoilt while it was still needed.
type UnsoundError struct {
	Tensor string
	Fault  string
}

func (e *UnsoundError) Error() string {
	return fmt.Sprintf("the plan is unsound: tensor %q %s", e.Tensor, e.Fault)
}

func (s *stream) rehearse(ctx context.Context, j *job) error {
	defer inference.On(s.lane).BeginNamed("island0_Dry").End()
	tensors, scratch := slices.Clone(s.tensors), map[int][]*graph.Value{}
	for i, region := range j.Program.Regions {
		for _, m := range region.Members {
			if region.Fixed && len(region.Members) > 1 { // the file's own plan overlaps them on purpose
				tensors[m.Value.ID].Data = nil
			}
		}
		if len(region.Members) == 0 {
			scratch[region.Start] = append(scratch[region.Start], &graph.Value{ID: len(tensors), Name: region.Name})
			tensors = append(tensors, graph.Tensor{Data: s.memory.Blocks[i].Bytes()[:s.binding.Range(region.Size).Hi]})
		}
	}
	r := &rehearsal{stream: s, tagger: newTagger(tensors), ctx: ctx, scratch: scratch}
	g := j.Program.Graph
	for ; r.branch == 0 || r.branch == 1 && r.forked; r.branch++ {
		r.forget()
		for _, v := range j.Program.Values {
			if v.Producer == nil && (v.Kind == graph.State || v.Kind == graph.Unused) {
				r.write("an earlier request", v)
			}
		}
		r.write("the caller", g.Inputs...)
		r.graph(g)
		r.check("the caller", g.Outputs...)
	}
	return r.err
}

func (r *rehearsal) graph(g *graph.Graph) {
	for _, n := range g.Nodes {
		if r.err == nil {
			r.err = context.Cause(r.ctx)
		}
		if r.err != nil {
			return
		}
		task := inference.On(r.lane).BeginNamed(n.Label())
		if r.check(n, n.Inputs...); len(n.Bodies) > 0 {
			r.bodies(n)
		} else {
			r.node(n)
		}
		task.End()
	}
}

// node tags n's outputs and scratch, then makes sure that this spoilt neither them nor an input that a kernel would still be reading.
func (r *rehearsal) node(n *graph.Node) {
	for i, out := range n.Outputs {
		r.writeAround(n, out, r.alreadyThere(n, i))
	}
	r.write(n, r.scratch[n.Entry]...)
	for i, in := range n.Inputs {
		if in != nil && !r.mayOverwrite(n, i) {
			r.check(n, in)
		}
	}
	r.check(n, slices.Concat(n.Outputs, r.scratch[n.Entry])...)
}

// bodies runs one branch of an If, and any other node's bodies twice, so that what a loop needs again must last.
func (r *rehearsal) bodies(n *graph.Node) {
	bodies, rounds := slices.DeleteFunc(slices.Clone(n.Bodies), func(b *graph.Body) bool { return b.Skipped }), 1
	if n.Op == graph.If && len(bodies) == 2 {
		bodies, r.forked = bodies[r.branch:][:1], true
	} else if (n.Op == graph.Loop || n.Op == graph.While) && r.depth < maxRepeatedDepth {
		rounds = 2
	}
	r.depth++
	for range rounds {
		for _, b := range bodies {
			r.write(n, b.Inputs...)
			r.graph(&b.Graph)
			r.check(n, b.Outputs...)
		}
	}
	r.depth--
	r.write(n, n.Outputs...)
}

// maxRepeatedDepth keeps loops within loops from taking exponential time.
const maxRepeatedDepth = 4

// alreadyThere returns the inputs that lie just where n would copy them to make output i.
func (r *rehearsal) alreadyThere(n *graph.Node, i int) (inputs []*graph.Value) {
	out, in := n.Outputs[i], n.Input(0)
	switch {
	case out == nil || in == nil:
	case n.Op == "Concat":
		for j, piece := range n.Inputs {
			if r.isPiece(n.Inputs, j, out) {
				inputs = append(inputs, piece)
			}
		}
	case n.Op == "Split" && r.isPiece(n.Outputs, i, in),
		ops.Lookup(n.Op).Storage == ops.View && i == 0 && r.spanOf(out) == r.spanOf(in):
		return []*graph.Value{in}
	}
	return inputs
}

// isPiece reports whether pieces[i] lies at its place in a whole that is the pieces end to end.
func (r *rehearsal) isPiece(pieces []*graph.Value, i int, whole *graph.Value) bool {
	if pieces[i] == nil {
		return false
	}
	start := r.spanOf(whole).start
	for _, v := range pieces[:i] {
		if v != nil {
			start += uintptr(r.shaped(v).Bytes())
		}
	}
	// Pieces are contiguous only if every axis before the one that they cut has size 1.
	piece, all := r.shaped(pieces[i]).Shape, r.shaped(whole).Shape
	for axis, size := range all {
		if size != 1 && len(piece) == len(all) && !slices.Equal(piece[axis+1:], all[axis+1:]) {
			return false
		}
	}
	return r.spanOf(pieces[i]).start == start
}

// mayOverwrite reports whether an output takes the very bytes of input i, which n reads only element by element.
func (r *rehearsal) mayOverwrite(n *graph.Node, i int) bool {
	in := n.Inputs[i]
	if !slices.ContainsFunc(n.Outputs, func(out *graph.Value) bool {
		return out != nil && r.spanOf(out) == r.spanOf(in) && out.Type.Bits() == in.Type.Bits()
	}) {
		return false
	}
	if r.program.Model.Format == graph.ExecGraph { // its parts are only names
		return ops.Lookup(n.Op).Storage != ops.Fresh || n.Input(int(graph.Attr(n, "sum", int64(graph.None)))) == in
	}
	return !slices.ContainsFunc(partsOf(n), func(part *graph.Node) bool {
		return ops.Lookup(part.Op).Storage == ops.Fresh && slices.ContainsFunc(part.Inputs, func(v *graph.Value) bool { return v != nil && r.spanOf(v) == r.spanOf(in) })
	})
}
