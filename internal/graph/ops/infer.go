package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/trace"
)

// Options are the sizes to infer at.
type Options struct {
	Dims    map[string]int64
	Shapes  []ShapeOverride // a later one wins
	Static  bool            // make sizes constants, not symbols
	Kernels Kernels         // they compute the contents that shapes need
	// StoredShapes takes the shapes that the file declares in place of the rules', until an input is resized.
	StoredShapes bool
	// NothingFree extends StoredShapes to the sizes that the file marks as only defaults.
	NothingFree bool
	// Done, if set, ends inference with an error when it is closed.
	Done <-chan struct{}
}

// Inferred is a clone of a model's graph in which every value has its kind, type and shape.
type Inferred struct {
	Graph     *graph.Graph
	NumValues int
	Env       *dim.Env
	Dims      map[string]int64 // each named dimension, those that Shapes settled included
	Notes     []string
	// Fault says why the runtime would not load the model, if the runtime's own inference has found that out.
	Fault string

	facts     []facts
	inference *inference // which computes further contents on demand
}

// Settled returns the elements of v if some shape needed them, and they are the same at all sizes.
func (in *Inferred) Settled(v *graph.Value) ([]int64, bool) {
	if v.ID >= len(in.facts) {
		return nil, false
	}
	if x := in.facts[v.ID].contents; x != nil && x.exprs != nil && x.exprs.Static() {
		return x.exprs.Ints()
	}
	return nil, false
}

// Symbolic returns the elements of v, in terms of the dimensions, if some shape needed them.
func (in *Inferred) Symbolic(v *graph.Value) (dim.Shape, bool) {
	if v.ID >= len(in.facts) || in.facts[v.ID].contents == nil {
		return nil, false
	}
	sizes := in.facts[v.ID].contents.exprs
	return sizes, sizes != nil
}

type inference struct {
	*sizing
	model   *graph.Model
	kernels Kernels
	facts   []facts // by value ID
	notes   []string

	storedShapes bool
	nothingFree  bool
	anySize      bool // see InferAnySize
	done         <-chan struct{}

	growing   map[*graph.Body]bool // the loops whose carried sizes were found to grow in each iteration
	counters  []dim.Expr           // of the loops around the node that is being inferred, the innermost last
	truncated map[dim.Expr]bool    // see Inferred.Truncates

	depth, elements int   // of computed contents
	work            int64 // the operations that computed them
	visits          int   // of nodes, which loops repeat
}

// notef adds a note for the report, once, however often a loop's body is inferred.
func (inf *inference) notef(format string, args ...any) {
	const most = 100
	if note := fmt.Sprintf(format, args...); len(inf.notes) < most && !slices.Contains(inf.notes, note) {
		inf.notes = append(inf.notes, note)
	}
}

// Each level of loops whose shapes change infers its body two or three times. These limits
// on the visits to nodes allow three such levels of any size, and eleven small ones.
const (
	visitsPerValue = 30
	spareVisits    = 25_000
)

// facts is what inference knows of a value beyond its fields.
type facts struct {
	shaped   bool
	fromData bool // its contents depend on the contents of an input
	resized  bool // it follows from an input that was given another shape than the file's
	lost     bool // InferAnySize knows nothing of it
	opaque   bool // InferAnySize knows only its rank, since its producer's rule failed
	doubts   doubts
	copyOf   *graph.Value // it has this value's contents
	contents *contents
	items    []dim.Shape // of a sequence in which they differ
}

// Infer works out every value of m at the given sizes.
func Infer(m *graph.Model, o Options) (*Inferred, error) {
	g, count := m.Graph.Clone()
	inf := &inference{model: m, kernels: o.Kernels, facts: make([]facts, count)}
	inf.growing = map[*graph.Body]bool{}
	inf.storedShapes = o.StoredShapes
	inf.nothingFree = o.NothingFree
	inf.done = o.Done
	var err error
	if inf.sizing, err = newSizing(g, o); err != nil {
		return nil, err
	}
	if err := inf.sources(g); err != nil {
		return nil, err
	}
	if err := inf.graph(g); err != nil {
		return nil, err
	}
	notes := append(inf.notes, inf.markEstimates(g)...)
	return &Inferred{
		Graph: g, NumValues: count, Env: inf.env, Dims: inf.dims, Notes: notes, facts: inf.facts, inference: inf,
	}, nil
}

// sources shapes the inputs and the state, and reports all that lack a size at once.
func (inf *inference) sources(g *graph.Graph) error {
	for _, v := range g.Inputs {
		v.Kind = graph.Input
	}
	var unbound UnboundError
	for _, v := range sourcesOf(g) {
		f := &inf.facts[v.ID]
		f.shaped = true
		f.fromData = true
		v.Shape, f.resized = inf.sourceShape(v, &unbound)
		if unbound.Input != "" {
			continue
		}
		if hasAssumedAxis(v) && inf.overrides[v] == nil {
			f.doubts = assumedLength
		}
		if err := cmp.Or(checkSize(v), checkLimits(v)); err != nil {
			return fmt.Errorf("input %q: %w", v.Name, err)
		}
	}
	if unbound.Input != "" {
		return &unbound
	}
	return nil
}

func (inf *inference) graph(g *graph.Graph) error {
	for _, n := range g.Nodes {
		select {
		case <-inf.done:
			return context.Canceled
		default:
		}
		if err := inf.node(n); err != nil {
			return err
		}
	}
	return inf.leaves(slices.Concat(g.Outputs, g.Others))
}

// leaves shapes those of the values that have no producer: weights, and placeholders.
func (inf *inference) leaves(values []*graph.Value) error {
	for _, v := range values {
		if v == nil || v.Producer != nil || inf.facts[v.ID].shaped {
			continue
		}
		if v.Weight != nil {
			v.Kind = graph.Constant
		} else if v.Kind != graph.State {
			v.Kind = graph.Unused
		}
		shape, ok := inf.declared(v)
		v.Shape = shape
		if !ok && v.Kind != graph.Unused {
			return fmt.Errorf("the file gives no shape for %q; export the model again", v.Name)
		}
		if v.Type.Bits() > 0 {
			if err := checkSize(v); err != nil {
				return fmt.Errorf("tensor %q: %w", v.Name, err)
			}
		}
		inf.facts[v.ID] = facts{shaped: true, fromData: v.Weight == nil}
	}
	return nil
}

var nodePhases = trace.NewDomain("Graph_LT")

// node infers the outputs of n, whose inputs have been inferred.
func (inf *inference) node(n *graph.Node) error {
	inf.visits++
	if inf.visits > visitsPerValue*len(inf.facts)+spareVisits {
		const refusal = "%v: loops that change shapes are nested too deeply to follow; give the carried tensors shapes"
		return unsupported{fmt.Errorf(refusal, n)}
	}
	defer nodePhases.BeginNamed(cmp.Or(string(n.Op), n.Type), "::infer").End()
	reads := n.Reads()
	if err := inf.leaves(reads); err != nil {
		return err
	}

	// The outputs start with what they inherit, which the rule may refine.
	kind, from := inf.inherited(n, reads)
	for _, v := range n.Outputs {
		if v != nil && v.Kind != graph.State {
			inf.facts[v.ID] = from
			if v.Kind != graph.Unused {
				v.Kind = kind
			}
		}
	}

	// Apply the rule. If there is none, or the runtime would not use it, settle looks elsewhere for the shapes.
	err := errNoRule
	if rule := rules[n.Op]; rule.Infer != nil && !inf.keepsStoredShapes(n, from) {
		err = (&Context{Node: n, inf: inf}).Do(rule.Infer)
	}
	if _, named := errors.AsType[*nodeError](err); named {
		return err // from a node in a body
	}
	if err != nil && !inf.recovers(n, from, err) {
		return &nodeError{n, err}
	}
	for _, v := range n.Outputs {
		if v == nil {
			continue
		}
		if err := inf.settle(n, v, err); err != nil {
			return &nodeError{n, err}
		}
	}
	return nil
}

// inherited returns the kind of n's outputs, and the facts that pass to them from what it reads.
func (inf *inference) inherited(n *graph.Node, reads []*graph.Value) (graph.Kind, facts) {
	rule := rules[n.Op]
	kind := graph.Constant
	from := facts{fromData: rule.Varies}
	if unknownSource := rule.Infer == nil && len(reads) == 0; rule.Varies || unknownSource {
		kind = graph.Activation
	}
	for i, v := range reads {
		if v.Kind != graph.Constant {
			kind = graph.Activation
		}
		f := inf.facts[v.ID]
		from.resized = from.resized || f.resized
		from.doubts |= f.doubts
		from.fromData = from.fromData || f.fromData && usesContents(n.Op, i)
	}
	return kind, from
}

// recovers reports whether shapes from the user or the file may stand in for a rule that failed.
func (inf *inference) recovers(n *graph.Node, from facts, failure error) bool {
	switch {
	case inf.anySize: // neither holds at all sizes
		return false
	case errors.Is(failure, errNoSize): // nothing clashed: the size is only not known
		return true
	case from.resized, n.Bodies != nil: // the file's shapes are for other sizes, or leave out those of the bodies
		return false
	}
	return inf.trustsFile(n, failure)
}

// trustsFile reports whether the shapes in the file may stand in for a rule that failed.
// Those in an IR were inferred by its runtime, so they make up for a missing weights file.
func (inf *inference) trustsFile(n *graph.Node, failure error) bool {
	if inf.model.Format != graph.IR || !errors.Is(failure, fs.ErrNotExist) {
		return inf.storedShapes
	}
	return !slices.ContainsFunc(n.Outputs, func(v *graph.Value) bool {
		_, stated := inf.declared(v)
		return !stated
	})
}

// usesContents reports whether an operator looks at more than the shape and type of an input.
func usesContents(op graph.Op, input int) bool {
	switch op {
	case "Shape", "Size", "SequenceLength":
		return false
	case "CastLike":
		return input == 0
	}
	return true
}

// keepsStoredShapes reports whether the runtime would use the shapes that the file gives n's outputs.
func (inf *inference) keepsStoredShapes(n *graph.Node, from facts) bool {
	return inf.storedShapes && !from.resized && n.Bodies == nil && !slices.ContainsFunc(n.Outputs, inf.isOpen)
}

// isOpen reports whether the file leaves some of v's shape to be worked out.
func (inf *inference) isOpen(v *graph.Value) bool {
	return v != nil && (v.Declared == nil || slices.ContainsFunc(v.Declared, inf.isFree))
}

func (inf *inference) isFree(a graph.Axis) bool { return a.Free && (a.Size < 0 || !inf.nothingFree) }

// keepsStoredShape reports whether the runtime would use the shape that the file gives a body's input.
func (inf *inference) keepsStoredShape(v *graph.Value, resized bool) bool {
	return inf.storedShapes && !resized && !inf.isOpen(v)
}

// storesOnlyDefault reports whether the file has a mere placeholder for a size that v's rule could not bound.
func (inf *inference) storesOnlyDefault(v *graph.Value) bool {
	for i, a := range v.Declared {
		if inf.isFree(a) && i < len(v.Shape) && unbounded(v.Shape[i:i+1]) {
			return true
		}
	}
	return false
}

// settle gives an output its final shape: the rule's, tightened by the user, or
// where the rule found none (for the reason given), the user's or the file's.
func (inf *inference) settle(n *graph.Node, v *graph.Value, why error) error {
	f := &inf.facts[v.ID]
	if v.Kind == graph.State {
		return nil
	}
	if why == nil && !f.shaped {
		why = errNoRule
	}
	if inf.anySize { // where sizes need no bounds
		return why
	}
	given, overridden := inf.overrides[v]
	switch {
	case why == nil && overridden:
		if err := inf.tighten(v, given); err != nil {
			return err
		}
	case overridden:
		v.Shape = dim.ShapeOf(given...)
	case why != nil || unbounded(v.Shape):
		shape, ok := inf.declared(v)
		if !ok || f.resized || why == nil && inf.storesOnlyDefault(v) {
			return &UnknownShapeError{Tensor: v.Name, Reason: inf.reason(n, why, f.resized), Shape: template(v.Shape)}
		}
		v.Shape = shape
		if hasAssumedAxis(v) {
			f.doubts |= assumedLength
		}
	}
	if in := n.Input(0); v.Type == graph.Undefined && why != nil && in != nil {
		v.Type = in.Type
		inf.notef("The file gives no type for %q; it is taken to be %v, like the node's first input.", v.Name, v.Type)
	}
	f.shaped = true
	if err := checkSize(v); err != nil {
		return fmt.Errorf("output %q: %w", v.Name, err)
	}
	return nil
}

// tighten lowers the bounds in v's shape to the given sizes, which also replace any that were only assumed.
func (inf *inference) tighten(v *graph.Value, given []int64) error {
	wanted := dim.ShapeOf(given...)
	if len(wanted) != len(v.Shape) {
		return fmt.Errorf("output %q has shape %v, so it cannot be given the shape %v", v.Name, v.Shape, wanted)
	}
	f := &inf.facts[v.ID]
	for i, e := range v.Shape {
		switch {
		case e.Exact() && !dim.Equal(e, wanted[i]):
			const clash = "output %q has shape %v whatever the data, so it cannot be given the shape %v"
			return fmt.Errorf(clash, v.Name, v.Shape, wanted)
		case e.Exact():
		case f.doubts&assumedLength != 0:
			v.Shape = v.Shape.With(i, inf.env.Between(dim.Zero, wanted[i]))
		default:
			v.Shape = v.Shape.With(i, inf.env.Between(dim.Zero, dim.Min(e, wanted[i])))
		}
	}
	f.doubts = 0
	return nil
}

func unbounded(s dim.Shape) bool {
	return slices.ContainsFunc(s, func(e dim.Expr) bool { return !e.Bounded() && !e.Exact() })
}

func (inf *inference) reason(n *graph.Node, why error, resized bool) string {
	switch {
	case inf.model.Format == graph.ExecGraph:
		return "an execution graph has only the fixed sizes that it was compiled with; the model itself gives others"
	case why == nil:
		return "it depends on data and has no upper bound"
	case why != errNoRule:
		return strings.TrimPrefix(why.Error(), errNoSize.Error()+": ")
	case resized:
		return "there is no shape rule for " + n.Type + ", and the file's shape does not hold once an input is resized"
	}
	return "there is no shape rule for " + n.Type + ", and the file does not declare it"
}

// checkSize makes sure that v's size is a number, here and under any binding that the Env accepts.
func checkSize(v *graph.Value) error {
	switch {
	case len(v.Shape) > graph.MaxRank:
		return fmt.Errorf("it has %d dimensions; the limit is %d", len(v.Shape), graph.MaxRank)
	case v.Type == graph.Undefined:
		return errors.New("its element type is missing or newer than this memstat")
	case v.Type == graph.Sequence:
		return unsupported{errors.New("it is a sequence of no stated type and size; export the model without it")}
	case slices.ContainsFunc(v.Shape, func(e dim.Expr) bool { return dim.Less(e, dim.Zero) }):
		return fmt.Errorf("its shape %v has a negative size; check the input sizes", v.Shape)
	case !v.Bytes().Bounded() || slices.ContainsFunc(v.Shape, func(e dim.Expr) bool { return !e.Bounded() }):
		return fmt.Errorf("the size of %v%v overflows 64 bits; check the input sizes", v.Type, v.Shape)
	}
	return nil
}

// checkLimits holds an input's sizes to the ranges that the file declares.
func checkLimits(v *graph.Value) error {
	for i, a := range v.Declared {
		switch size := v.Shape[i]; {
		case a.Max > 0 && dim.Less(dim.Of(a.Max), size):
			return fmt.Errorf("axis %d has size %v, but the model takes at most %d", i, size, a.Max)
		case a.Min > 0 && dim.Less(size, dim.Of(a.Min)):
			return fmt.Errorf("axis %d has size %v, but the model takes at least %d", i, size, a.Min)
		}
	}
	return nil
}
