package ops

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// Limits on what is computed for the sake of shapes.
const (
	maxElements      = 1 << 20 // of one tensor
	maxTotalElements = 1 << 23 // of all of them
	maxDepth         = 50_000  // of one chain of nodes
)

// contents is what is known of a value's elements: Data, or for integers exprs, or neither.
type contents struct {
	graph.Tensor
	exprs   dim.Shape
	derived bool // Data follows from the present sizes of symbols
}

// sizes returns the elements as integers. Those that are not known can be anything.
func (x contents) sizes(env *dim.Env) dim.Shape {
	if x.exprs != nil {
		return x.exprs
	}
	sizes := make(dim.Shape, x.Len())
	for i := range sizes {
		switch {
		case x.Data == nil && x.Type == graph.Bool:
			sizes[i] = env.Between(dim.Zero, dim.One)
		case x.Data == nil:
			sizes[i] = env.Between(dim.Of(-dim.Inf), dim.Of(dim.Inf))
		case x.derived:
			sizes[i] = env.Derived(x.Int(i))
		default:
			sizes[i] = dim.Of(x.Int(i))
		}
	}
	return sizes
}

// concrete returns the elements at the present sizes, unless they depend on data.
func (x contents) concrete() (graph.Tensor, bool) {
	if x.Data != nil || x.exprs == nil {
		return x.Tensor, x.Data != nil || x.Len() == 0
	}
	ints, ok := x.exprs.Ints()
	t := graph.NewTensor(x.Type, x.Shape...)
	for i, n := range ints {
		t.SetInt(i, n)
	}
	return t, ok
}

// contents returns what is known of v's elements, computing them if this is the first use.
func (c *Context) contents(v *graph.Value) contents {
	inf := c.inf
	if inf.depth == 0 && v.Kind != graph.Constant {
		c.Node.ReadsValues = true
	}
	if known := inf.facts[v.ID].contents; known != nil {
		return *known
	}
	x := c.blank(v)
	c.within(inf.depth, maxDepth, "nodes in a chain")
	inf.depth++
	defer func() { inf.depth-- }()
	switch from := inf.facts[v.ID].copyOf; {
	case inf.anySize && (v.AsInput != nil || inf.facts[v.ID].opaque):
	case v.Weight != nil:
		stored, err := v.Load()
		if err != nil {
			c.Failf("a shape depends on %w", unsupported{err})
		}
		x.Tensor = stored
	case from != nil:
		x = c.contents(from)
	case v.Producer != nil:
		// A node that cannot be computed gives unknown contents. That is an error only
		// where constants alone should have settled them, as with a missing weights file.
		producer := &Context{Node: v.Producer, inf: inf}
		if err := producer.Do(func(p *Context) { x = p.compute(v, x) }); err != nil && !inf.facts[v.ID].fromData {
			panic(failure{err})
		}
	}
	if x.Type.IsInteger() {
		x.exprs = x.sizes(inf.env) // once, so that each use of an unknown is the same unknown
	}
	inf.facts[v.ID].contents = &x
	return x
}

func (c *Context) within(count, limit int, what string) {
	if count > limit {
		err := fmt.Errorf("shapes are computed from more than %d %s, which is the limit", limit, what)
		panic(failure{unsupported{err}})
	}
}

// blank returns v's contents with no element known, and charges them to the limits.
func (c *Context) blank(v *graph.Value) contents {
	shape, ok := v.Shape.Ints()
	x := contents{Tensor: graph.Tensor{Type: v.Type, Shape: shape}}
	if !ok || !v.Type.Numeric() || x.Len() > maxElements {
		c.Failf("%w: the contents of %q (%v%v) are not computed", errNoSize, v.Name, v.Type, v.Shape)
	}
	c.inf.elements += x.Len()
	c.within(c.inf.elements, maxTotalElements, "numbers")
	return x
}

// compute fills in x, the blank contents of the node's output v, in the most symbolic way that works.
func (c *Context) compute(v *graph.Value, x contents) contents {
	rule := rules[c.Node.Op]
	switch {
	case rule.Varies:
		return x
	case rule.Storage == View && v == c.Node.Outputs[0] && c.Type(0) == v.Type:
		if in := c.contents(c.input(0)); in.Len() == x.Len() {
			in.Shape = x.Shape
			return in
		}
		return x
	case rule.Fold != nil && v.Type.IsInteger():
		c.chargeWork(v)
		x.exprs = rule.Fold(c)
		if x.exprs != nil {
			c.Need(len(x.exprs) == x.Len(), "%q should have %d elements, not %d", v.Name, x.Len(), len(x.exprs))
			return x
		}
	}
	if !v.Type.IsInteger() {
		rule.Moves = nil
	}
	if rule.Moves == nil && c.inf.facts[v.ID].fromData {
		return x
	}
	return c.runKernel(v, x, rule.Moves)
}

// runKernel computes v with the node's kernel. The inputs that it only moves are replaced
// by indices into a table of their elements, which may then be symbolic.
func (c *Context) runKernel(v *graph.Value, x contents, moves []int) contents {
	kernel := c.inf.kernels[c.Node.Op]
	if kernel == nil {
		return x
	}
	allocate := func(n int) []byte { return make([]byte, n) }
	k := Context{Node: c.Node, In: make([]graph.Tensor, len(c.Node.Inputs)), Scratch: allocate}
	table := dim.Shape{dim.Zero} // a kernel's own padding is index 0
	derived := false
	for i, in := range c.Node.Inputs {
		if in == nil {
			continue
		}
		if !usesContents(c.Node.Op, i) {
			k.In[i] = graph.NewTensor(in.Type, 0)
			continue
		}
		arg := c.contents(in)
		ok := true
		if slices.Contains(moves, i) || slices.Equal(moves, everyInput) {
			k.In[i] = graph.NewTensor(graph.Int64, arg.Shape...)
			for j, e := range arg.sizes(c.inf.env) {
				k.In[i].SetInt(j, int64(len(table)))
				table = append(table, e)
			}
		} else if k.In[i], ok = arg.concrete(); !ok {
			return x
		}
		derived = derived || arg.derived || !arg.exprs.Static() || !in.Shape.Static()
	}
	for _, out := range c.Node.Outputs {
		var t graph.Tensor
		if out != nil {
			t = c.blank(out).Tensor
			if moves != nil {
				t.Type = graph.Int64
			}
			t = graph.NewTensor(t.Type, t.Shape...)
		}
		k.Out = append(k.Out, t)
	}
	c.chargeWork(v)
	kernel(&k)
	result := k.Out[slices.Index(c.Node.Outputs, v)]
	if moves == nil {
		return contents{Tensor: result, derived: derived}
	}
	x.exprs = make(dim.Shape, x.Len())
	for i := range x.exprs {
		at := result.Int(i)
		c.Need(at >= 0 && at < int64(len(table)), "cannot compute %q symbolically", v.Name)
		x.exprs[i] = table[at]
	}
	return x
}
