package onnx

import (
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A rewrite is a new graph in the making. It shares the model's nodes and values, and changes none of them.
type rewrite struct {
	*model
	prefix   string // of the names that it adds
	graph    *graph.Graph
	declared map[string][]graph.Axis // by key
	dimNames map[dim.Expr]string
	err      error
}

var errNoFormula = errors.New("a size has no formula")

func (m *model) newRewrite(label string) *rewrite {
	w := &rewrite{model: m, prefix: m.prefix + label, declared: map[string][]graph.Axis{}, dimNames: map[dim.Expr]string{}}
	maps.Copy(w.declared, m.declared)
	named := map[string]bool{"": true}
	for _, v := range m.Graph.Inputs {
		for i, a := range v.Declared {
			if a.Size < 0 && !named[a.Name] {
				named[a.Name] = true
				w.dimNames[v.Shape[i]] = a.Name
			}
		}
	}
	return w
}

// declare states v's shape in the copy. Runtimes take axes with one name to be equal, and so they are.
func (w *rewrite) declare(v *graph.Value, s dim.Shape) {
	axes := make([]graph.Axis, len(s))
	for i, e := range s {
		if n, constant := fixed(e); constant {
			axes[i].Size = n
			continue
		}
		if w.dimNames[e] == "" {
			w.dimNames[e] = w.prefix + "size" + strconv.Itoa(len(w.dimNames))
		}
		axes[i] = graph.Axis{Size: -1, Name: w.dimNames[e]}
	}
	w.declared[v.Key] = axes
}

// withLoops returns the model with a loop for each region.
func (m *model) withLoops(regions []*region) (*rewrite, error) {
	count := 0
	return m.replace("", regions, func(top *builder, r *region) {
		count++
		top.loop(r, "loop"+strconv.Itoa(count))
	})
}

// replace returns the model with each region's exits written in another way. Whatever is then unread goes.
// The label keeps the new names apart from those of other rewrites of the same model.
func (m *model) replace(label string, regions []*region, write func(*builder, *region)) (*rewrite, error) {
	w := m.newRewrite(label)
	top := w.newBuilder(nil, w.prefix)
	ending := map[*graph.Node]*region{}
	inside, exits := map[*graph.Node]bool{}, map[*graph.Node]bool{}
	for _, r := range regions {
		ending[r.nodes[len(r.nodes)-1]] = r
		for _, n := range r.nodes {
			inside[n] = true
		}
		for _, v := range r.exits {
			exits[v.Producer] = true
		}
	}
	for _, n := range m.nodes {
		switch {
		case ending[n] != nil:
			write(top, ending[n])
		case exits[n]:
		case m.readsOnlyShape(n) && (inside[n.Inputs[0].Producer] || m.onlyMeasured(n.Inputs[0])):
			top.answer(n)
		default:
			top.nodes = append(top.nodes, n)
		}
	}
	if w.err != nil {
		return nil, w.err
	}

	w.graph = &graph.Graph{Name: m.Graph.Name, Nodes: top.nodes, Inputs: m.Graph.Inputs, Outputs: m.Graph.Outputs}
	w.graph.Others = slices.Clone(m.Graph.Others)
	for _, v := range m.Graph.Values() {
		if v.AsInput != nil { // it is an input, whether or not anything still reads it
			w.graph.Others = append(w.graph.Others, v)
		}
	}
	if err := w.graph.Sort(); err != nil {
		return nil, err
	}
	w.graph.Nodes = liveNodes(w.graph)
	return w, nil
}

// onlyMeasured reports whether v is computed for nothing but its shape.
func (m *model) onlyMeasured(v *graph.Value) bool {
	return v.Producer != nil && len(m.readers[v]) == 0 && !m.outputs[v] && !m.pinned[v]
}

// answer gives a Shape or Size node's result by formula, so each number that follows from it keeps its meaning.
func (b *builder) answer(n *graph.Node) {
	if n.Op == op.Size {
		b.into(n.Outputs[0], op.Identity, nil, b.number(n.Inputs[0].Shape.Elements()))
		return
	}
	b.into(n.Outputs[0], op.Identity, nil, b.list(ops.ShapeRange(&ops.Context{Node: n})...))
}
