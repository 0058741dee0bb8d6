package ops

import (
	"context"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// [Infer] settles each comparison by the sizes that it is given: at 100 tokens, x[:, :512] has the length of x.
// A rewritten file must be right at 600 too. So InferAnySize makes each free dimension an unknown,
// and the rules treat it as they treat a size that depends on data. The length is then min(tokens, 512).

// maxLength is the most that a free dimension is taken to be. Exporters write the next number for "to the end".
const maxLength = math.MaxInt32 - 1

// InferAnySize gives m's values shapes that hold in every run that succeeds: axes with the same expression have the
// same length, at any sizes. Of the file's declarations it trusts only those of the inputs, where axes that share
// a name are equal. The sizes in o serve only to show where they are not. Ask [Inferred.Proved] before using a shape.
func InferAnySize(ctx context.Context, m *graph.Model, o Options) (*Inferred, error) {
	given, _ := m.Graph.Clone()
	sizes, err := newSizing(given, o)
	if err != nil {
		return nil, err
	}
	overrides := map[string][]int64{}
	for v, shape := range sizes.overrides {
		overrides[v.Key] = shape
	}

	g, count := m.Graph.Clone()
	inf := &inference{model: m, kernels: o.Kernels, facts: make([]facts, count), anySize: true, done: ctx.Done()}
	inf.growing = map[*graph.Body]bool{}
	inf.truncated = map[dim.Expr]bool{}
	inf.sizing = &sizing{env: dim.NewEnv()}
	named := map[string]dim.Expr{}
	for _, v := range slices.Concat(g.Inputs, defaultsOf(g)) {
		declared := v
		if v.AsInput != nil { // a caller may replace it
			declared = v.AsInput
		}
		v.Kind = graph.Input
		v.Shape = inf.unknownShape(len(declared.Declared))
		for i, a := range declared.Declared {
			size, overridden := item(overrides[v.Key], i, -1), overrides[v.Key] != nil
			switch {
			case a.Size >= 0 && (!overridden || size == a.Size):
				v.Shape[i] = dim.Of(a.Size)
			case a.Size >= 0 || a.Name == "" || overridden && size != sizes.dims[a.Name]:
			case named[a.Name] == dim.Zero:
				named[a.Name] = v.Shape[i]
			default:
				v.Shape[i] = named[a.Name]
			}
		}
		inf.facts[v.ID] = facts{shaped: true, fromData: true, lost: declared.Declared == nil || declared.Sequence}
	}
	for _, n := range g.Nodes {
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		inf.prove(n)
	}
	if err := inf.leaves(slices.Concat(g.Outputs, g.Others)); err != nil {
		return nil, err
	}
	return &Inferred{Graph: g, NumValues: count, Env: inf.env, facts: inf.facts, inference: inf}, nil
}

// Proved reports whether InferAnySize found v's type, rank and sizes.
func (in *Inferred) Proved(v *graph.Value) bool {
	return v.ID < len(in.facts) && in.inference.proved(v)
}

// Opaque reports whether n's rule failed in InferAnySize, so that its outputs' sizes say nothing of its inputs'.
func (in *Inferred) Opaque(n *graph.Node) bool { return in.facts[n.Outputs[0].ID].opaque }

// Truncates reports whether a quotient counts the places of a window. If the window does not fit, ONNX has no result,
// but onnxruntime goes on, and rounds the negative quotient towards zero.
func (in *Inferred) Truncates(quotient dim.Expr) bool { return in.inference.truncated[quotient] }

func (inf *inference) proved(v *graph.Value) bool {
	f := inf.facts[v.ID]
	return f.shaped && !f.lost && f.doubts == 0 && v.Type != graph.Undefined && v.Type < graph.Resource
}

func (inf *inference) unknownShape(rank int) dim.Shape {
	s := make(dim.Shape, rank)
	for i := range s {
		s[i] = inf.env.Between(dim.Zero, dim.Of(maxLength))
	}
	return s
}

// prove infers a node of the top graph. Where that fails, an output keeps only the rank that the file gives it, if any.
func (inf *inference) prove(n *graph.Node) {
	reads := n.Reads()
	unproved := func(v *graph.Value) bool { return !inf.proved(v) }
	ok := inf.leaves(reads) == nil && !slices.ContainsFunc(reads, unproved) && inf.node(n) == nil

	// The file gives the rank of the run that was exported. After a squeeze of whatever is 1, or a choice of branches,
	// other runs may have another, and so may all that follows.
	var doubted doubts
	if n.Op == graph.If {
		doubted = unsureRank
	}
	for _, v := range reads {
		doubted |= inf.facts[v.ID].doubts & unsureRank
	}
	for _, v := range n.Outputs {
		if v == nil {
			continue
		}
		if !ok {
			v.Kind = graph.Activation
			v.Shape = inf.unknownShape(len(v.Declared))
			inf.facts[v.ID] = facts{shaped: true, fromData: true, lost: v.Declared == nil, opaque: true, doubts: doubted}
		}
		// A sequence is seen as its items stacked, which is a bound and no proof.
		inf.facts[v.ID].lost = inf.facts[v.ID].lost || v.Sequence || makesSequences[n.Type]
		for _, e := range v.Shape {
			e.AssumeNatural()
		}
	}
}

var makesSequences = map[string]bool{
	"SequenceConstruct": true, "SequenceEmpty": true, "SequenceMap": true, "SplitToSequence": true, "Optional": true,
}
