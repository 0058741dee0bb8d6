package transform

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A builder adds to the common one the nodes that only the plugin has.
type builder struct {
	*Unit
	*pass.Builder
}

// build returns a builder for n, which must have an output.
func (u *Unit) build(n *graph.Node) *builder { return &builder{u, u.Build(n)} }

// copy adds a node that only moves v to another buffer, and that no later pass removes.
func (b *builder) copy(v *graph.Value) *graph.Value {
	out := b.Value("copy", v.Type, v.Shape)
	b.Nodes = append(b.Nodes, reorder(out, v))
	return out
}

// attrOutline marks a node that [builder.outline] made.
const attrOutline = "outline"

// outline adds a node that stands for some of the source's work without saying how it is done.
// It has the source's operator, so an engine that has no kernel for that refuses the model as it did before.
func (b *builder) outline(out *graph.Value, inputs ...*graph.Value) *graph.Value {
	b.Into(out, b.Source.Op, b.Source.Attrs, inputs...)
	out.Producer.Type = b.Source.Type
	pass.SetAttr(out.Producer, attrOutline, int64(1))
	return out
}
