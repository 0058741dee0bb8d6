package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// widenFloat16 makes the nodes that have no float16 kernel compute in float32, between Casts.
// At the highest level the weights are widened once, at load; below it, in every run.
func (o *Optimizer) widenFloat16() {
	for g := range pass.Graphs(o.Graph) {
		if widened := o.nodesToWiden(g); len(widened) > 0 {
			o.widen(g, widened)
			o.changed = true
		}
	}
}

func isHalf(v *graph.Value) bool { return v != nil && v.Type == graph.Float16 }

// nodesToWiden returns the nodes of g that lack a float16 kernel, and those that lie between such nodes alone.
func (o *Optimizer) nodesToWiden(g *graph.Graph) map[*graph.Node]bool {
	widened := map[*graph.Node]bool{}
	for _, n := range g.Nodes {
		if slices.ContainsFunc(n.Inputs, isHalf) && o.lacksHalfKernel(n) {
			widened[n] = true
		}
	}
	if len(widened) == 0 {
		return nil
	}
	readAsHalf := map[*graph.Value]bool{}
	for _, v := range g.Outputs {
		readAsHalf[v] = true
	}
	for _, n := range g.Nodes {
		for _, v := range n.Reads() {
			readAsHalf[v] = readAsHalf[v] || !widened[n]
		}
	}
	var isolated []*graph.Node
	for _, n := range g.Nodes {
		fedByOther := func(v *graph.Value) bool { return pass.Producer(v) != nil && !widened[v.Producer] }
		in, out := n.Input(0), pass.Result(n)
		fedByWidened := isHalf(in) && widened[in.Producer] && !slices.ContainsFunc(n.Inputs, fedByOther)
		if fedByWidened && isHalf(out) && !readAsHalf[out] && n.Bodies == nil {
			isolated = append(isolated, n)
		}
	}
	for _, n := range isolated {
		widened[n] = true
	}
	return widened
}

func (o *Optimizer) widen(g *graph.Graph, widened map[*graph.Node]bool) {
	var nodes []*graph.Node
	wide := map[*graph.Value]*graph.Value{} // the float32 twin of a value
	twinOf := func(v *graph.Value) *graph.Value {
		if wide[v] == nil {
			wide[v] = o.like(v, "float32", graph.Float32)
			// A number stays behind its Cast, where the patterns that look for constants miss it.
			if !pass.IsInitializer(v) || isScalar(v) || o.Level < All {
				wide[v].Kind = graph.Activation
				nodes = append(nodes, pass.Cast(wide[v], v))
			} else {
				o.LevelUsed = All
			}
		}
		return wide[v]
	}
	for _, n := range g.Nodes {
		in, out := n.Input(0), pass.Result(n)
		if n.Op == op.Cast && isHalf(out) && in.Type == graph.Float32 {
			wide[out] = in // a Cast that would undo this one is left out
		}
		if !widened[n] {
			nodes = append(nodes, n)
			continue
		}
		// The twin of an output knows only what follows from the node's inputs. What the file declares of the output
		// stays with the float16 original, and so reaches the twins of later nodes only.
		inferred := make([]weakShape, len(n.Outputs))
		for i := range n.Outputs {
			inferred[i] = o.inferred(n, i)
		}
		for i, v := range n.Inputs {
			if isHalf(v) {
				n.Inputs[i] = twinOf(v)
			}
		}
		nodes = append(nodes, n)
		for i, v := range n.Outputs {
			if isHalf(v) {
				wide[v] = o.Like(v, "float32", graph.Float32)
				o.learn(wide[v], inferred[i])
				wide[v].Producer = n
				n.Outputs[i] = wide[v]
				nodes = append(nodes, pass.Cast(v, wide[v])) // which is dropped if nothing reads it
			}
		}
	}
	g.Nodes = nodes
}
