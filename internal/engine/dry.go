package engine

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

// A dryRun is one pass through the graph: nodes check the tags of what they read, and tag what they write.
type dryRun struct {
	*stream
	*tagger
	ctx     context.Context
	scratch map[int][]*graph.Value // by step: stand-ins for the buffers that kernels take from the arena
	// permits holds the program's overlaps, by the IDs of an input and an output.
	permits map[[2]int]pack.Overlap
	branch  int  // the body that each If takes, where both can run
	forked  bool // some If had that choice
	depth   int  // of bodies
}

// An UnsoundError says that a dry run found a tensor spoilt while it was still needed.
type UnsoundError struct {
	Tensor string
	Fault  string
}

func (e *UnsoundError) Error() string {
	return fmt.Sprintf("the plan is unsound: tensor %q %s", e.Tensor, e.Fault)
}

func (s *stream) runDry(ctx context.Context, j *job) error {
	defer inference.On(s.lane).BeginNamed("island0_Dry").End()
	tensors, scratch := slices.Clone(s.tensors), map[int][]*graph.Value{}
	for i, region := range j.Program.Regions {
		for _, m := range region.Members {
			if region.Entangled && !j.Program.UnsafePlan { // only the plan's author knows why that is safe
				tensors[m.Value.ID].Data = nil
			}
		}
		if len(region.Members) == 0 {
			scratch[region.Start] = append(scratch[region.Start], &graph.Value{ID: len(tensors), Name: region.Name})
			tensors = append(tensors, graph.Tensor{Data: s.memory.Blocks[i].Bytes()[:s.binding.Range(region.Size).Hi]})
		}
	}
	r := &dryRun{stream: s, tagger: newTagger(tensors), ctx: ctx, scratch: scratch, permits: permitsOf(j.Program)}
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

func permitsOf(p *target.Program) map[[2]int]pack.Overlap {
	permits := map[[2]int]pack.Overlap{}
	for _, pair := range p.Overlaps {
		if p.Regions[pair.Input].Entangled && p.Regions[pair.Output].Entangled {
			continue // the pair only says how they lie
		}
		for _, in := range p.Regions[pair.Input].Members {
			for _, out := range p.Regions[pair.Output].Members {
				permits[[2]int{in.Value.ID, out.Value.ID}] = pair
			}
		}
	}
	return permits
}

// permitted reports whether one of n's outputs lies where the program lets it overlap an input.
func (r *dryRun) permitted(n *graph.Node, in *graph.Value) bool {
	return slices.ContainsFunc(n.Outputs, func(out *graph.Value) bool {
		if out == nil {
			return false
		}
		pair, ok := r.permits[[2]int{in.ID, out.ID}]
		from, to := r.spanOf(out).start, r.spanOf(in).start
		return ok && from+uintptr(pair.Lead) <= to && (from == to || !pair.InPlace)
	})
}

func (r *dryRun) graph(g *graph.Graph) {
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

// node tags n's outputs and scratch. Then it makes sure that this spoilt
// neither them nor an input that a kernel would still be reading.
func (r *dryRun) node(n *graph.Node) {
	kept := r.alreadyThere(n)
	for _, out := range n.Outputs {
		r.writeAround(n, out, kept)
	}
	r.write(n, r.scratch[n.Entry]...)
	for _, in := range n.Inputs {
		if in != nil && (len(n.Outputs) == 0 || !r.mayOverwrite(n, in) && !r.permitted(n, in)) {
			r.check(n, in)
		}
	}
	r.check(n, slices.Concat(n.Outputs, r.scratch[n.Entry])...)
}

// bodies runs one branch of an If, and any other node's bodies twice, so that what a loop needs again must last.
func (r *dryRun) bodies(n *graph.Node) {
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

// alreadyThere returns, in order, the bytes of n's inputs that lie just where it would copy them.
func (r *dryRun) alreadyThere(n *graph.Node) []span {
	switch in := n.Input(0); {
	case in == nil || len(n.Outputs) == 0:
	case n.Op == op.Split:
		return r.piecesInPlace(n.Outputs, in)
	case n.Outputs[0] == nil:
	case n.Op == op.Concat:
		return r.piecesInPlace(n.Inputs, n.Outputs[0])
	case ops.Lookup(n.Op).Storage == ops.View && r.spanOf(n.Outputs[0]) == r.spanOf(in):
		return []span{r.spanOf(in)}
	}
	return nil
}

// piecesInPlace returns the pieces that lie at their places in a whole that is the pieces end to end.
func (r *dryRun) piecesInPlace(pieces []*graph.Value, whole *graph.Value) (found []span) {
	start, all := r.spanOf(whole).start, r.shaped(whole).Shape
	// Pieces are contiguous only if every axis before the one that they cut has size 1.
	inner := slices.IndexFunc(all, func(size int64) bool { return size != 1 }) + 1
	for _, v := range pieces {
		if v == nil {
			continue
		}
		piece := r.shaped(v)
		contiguous := inner == 0 || len(piece.Shape) != len(all) || slices.Equal(piece.Shape[inner:], all[inner:])
		if contiguous && r.spanOf(v).start == start {
			found = append(found, r.spanOf(v))
		}
		start += uintptr(piece.Bytes())
	}
	return found
}

// mayOverwrite reports whether n's result takes the very bytes of an input, which n reads only element by element.
func (r *dryRun) mayOverwrite(n *graph.Node, in *graph.Value) bool {
	if out := n.Outputs[0]; out == nil || r.spanOf(out) != r.spanOf(in) || out.Type.Bits() != in.Type.Bits() {
		return false
	}
	if n.Input(int(graph.Attr(n, graph.AttrOverwrites, int64(graph.None)))) == in {
		return true
	}
	if r.program.Model.Format == graph.ExecGraph { // its parts are only names
		return ops.Lookup(n.Op).Storage != ops.Fresh || n.Addend() == in
	}
	isOverwritten := func(v *graph.Value) bool { return v != nil && r.spanOf(v) == r.spanOf(in) }
	for _, part := range partsOf(n) {
		if ops.Lookup(part.Op).Storage == ops.Fresh && slices.ContainsFunc(part.Inputs, isOverwritten) {
			return false
		}
	}
	return true
}
