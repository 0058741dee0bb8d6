package pass

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
)

// maxFoldedBytes is the size of the largest tensor that folding reads or computes.
// Anything larger is a weight, and folds by its size alone.
const maxFoldedBytes = 1 << 10

// Folds says, for each operator, what one set of kernels spent on folding.
type Folds map[graph.Op]Fold

// Fold is one row of [Folds].
type Fold struct {
	Calls int
	Time  time.Duration
}

func (f Folds) add(name graph.Op, took time.Duration) {
	f[name] = Fold{f[name].Calls + 1, f[name].Time + took}
}

// FoldConstants takes the nodes that compute constants out of the graph. One that
// cannot be folded stays, but is still constant: the runtime computes it once.
func (u *Unit) FoldConstants() error {
	for g := range Graphs(u.Graph) {
		kept := make([]*graph.Node, 0, len(g.Nodes))
		for _, n := range g.Nodes {
			folded, err := u.fold(n)
			if err != nil {
				return fmt.Errorf("%v: %w", n, err)
			}
			if !folded {
				n.ReadsValues = n.ReadsValues && hasVariableArgument(n)
				kept = append(kept, n)
			}
		}
		g.Nodes = kept
	}
	return nil
}

func hasVariableArgument(n *graph.Node) bool {
	arguments := n.Reads()
	if len(arguments) > 1 && !Is(n, op.Range) && n.Bodies == nil {
		arguments = arguments[1:]
	}
	return !AllConstant(arguments)
}

// AllConstant reports whether each of the values is a constant or is absent.
func AllConstant(values []*graph.Value) bool {
	return !slices.ContainsFunc(values, func(v *graph.Value) bool { return v != nil && !IsConstant(v) })
}

func (u *Unit) fold(n *graph.Node) (bool, error) {
	rule := ops.Lookup(n.Op)
	switch {
	case n.Op == op.Constant:
		return true, nil
	case rule.Varies || n.Bodies != nil || len(n.Reads()) == 0:
		return false, nil
	case !AllConstant(n.Inputs):
		return u.foldShape(n), nil
	}
	for v := range Present(n.Outputs) {
		if v.Kind == graph.Activation {
			v.Kind = graph.Constant
		}
	}
	if !n.Constant() || graph.Attr(n, "no_fold", int64(0)) != 0 || u.Library[n.Op] == nil && u.Builtin[n.Op] == nil {
		return false, nil
	}
	if c, small := smallOperands(n); small {
		return u.compute(c)
	}
	return true, nil
}

// foldShape folds a node whose result follows from the fixed dimensions of its inputs.
func (u *Unit) foldShape(n *graph.Node) bool {
	v := Result(n)
	if v == nil || v.Kind != graph.Activation || !v.Type.IsInteger() || !IsSmall(v) {
		return false
	}
	numbers, ok := u.Settled(v)
	if fold := ops.Lookup(n.Op).Fold; Is(n, op.Shape, op.Size) {
		var sizes dim.Shape
		if err := (&ops.Context{Node: n}).Do(func(c *ops.Context) { sizes = fold(c) }); err == nil && sizes.Static() {
			numbers, ok = sizes.Ints()
		}
	}
	x := Blank(v)
	if !ok || len(numbers) != x.Len() {
		return false
	}
	for i, number := range numbers {
		x.SetInt(i, number)
	}
	Store(v, x)
	return true
}

// IsSmall reports whether v has a fixed size that folding may read or compute.
func IsSmall(v *graph.Value) bool {
	size, fixed := v.Bytes().Const()
	return fixed && size <= maxFoldedBytes && v.Shape.Static() && v.Type.Numeric()
}

// Blank returns a tensor of zeros with the type and fixed shape of v.
func Blank(v *graph.Value) graph.Tensor {
	shape, _ := v.Shape.Ints()
	return graph.NewTensor(v.Type, shape...)
}

// Store makes v a constant that holds x.
func Store(v *graph.Value, x graph.Tensor) {
	stored := graph.Stored(v.Name, x)
	v.Kind, v.Declared, v.Weight = graph.Constant, stored.Declared, stored.Weight
}

// smallOperands returns the context in which a kernel computes n, if all its tensors are small and at hand.
func smallOperands(n *graph.Node) (*ops.Context, bool) {
	large := func(v *graph.Value) bool { return v != nil && !IsSmall(v) }
	if slices.ContainsFunc(n.Inputs, large) || slices.ContainsFunc(n.Outputs, large) {
		return nil, false
	}
	c := &ops.Context{Node: n, In: make([]graph.Tensor, len(n.Inputs))}
	c.Scratch = func(size int) []byte { return make([]byte, size) }
	for i, v := range n.Inputs {
		if v == nil {
			continue
		}
		if v.Weight == nil {
			return nil, false
		}
		var err error
		if c.In[i], err = v.Load(); err != nil {
			return nil, false // analysis works without the weights file
		}
	}
	return c, true
}

// compute tries the library's kernel, then the built-in one. A kernel
// reports that it changed nothing by failing with [errors.ErrUnsupported].
func (u *Unit) compute(c *ops.Context) (bool, error) {
	name := c.Node.Op
	took, err := call(c, u.Library[name])
	if err == nil {
		u.LibraryFolds.add(name, took)
	} else if took, err = call(c, u.Builtin[name]); u.Builtin[name] != nil {
		u.BuiltinFolds.add(name, took)
	}
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		return false, nil
	case err != nil:
		return false, err
	case len(c.Out) < len(c.Node.Outputs):
		return false, errors.New("its kernel gave no output")
	}
	for i, v := range c.Node.Outputs {
		if v != nil {
			Store(v, c.Out[i])
		}
	}
	return true, nil
}

func call(c *ops.Context, k ops.Kernel) (time.Duration, error) {
	if k == nil {
		return 0, errors.ErrUnsupported
	}
	c.Out = make([]graph.Tensor, len(c.Node.Outputs))
	for i, v := range c.Node.Outputs {
		if v != nil {
			c.Out[i] = Blank(v)
		}
	}
	start := time.Now()
	err := c.Do(k)
	return time.Since(start), err
}
