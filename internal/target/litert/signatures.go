package litert

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
)

// infer takes the file's shapes, unless an input's is only a placeholder.
func infer(m *graph.Model, o ops.Options) (*ops.Inferred, error) {
	if m.Format == graph.TFLite {
		if missing := placeholders(m.Graph, o.Shapes); missing != nil {
			return nil, missing
		}
	}
	return target.TrustStoredShapes(m, o)
}

// placeholders returns an error that lists the inputs which need a shape, or nil. For a free size the converter
// stores 1, and the caller resizes the input before it runs the model. Only for a batch is that a size that people use.
func placeholders(g *graph.Graph, given []ops.ShapeOverride) *ops.UnboundError {
	var missing *ops.UnboundError
	for _, v := range g.Inputs {
		if slices.ContainsFunc(given, func(o ops.ShapeOverride) bool { return names(o, v) }) {
			continue
		}
		sizes := make([]string, len(v.Declared))
		for i, a := range v.Declared {
			sizes[i] = strconv.FormatInt(a.Size, 10)
			isBatch := i == 0 && len(v.Declared) > 1
			if a.Size < 0 || a.Free && a.Size <= 1 && !isBatch {
				sizes[i] = "?"
			}
		}
		if slices.Contains(sizes, "?") {
			missing = cmp.Or(missing, &ops.UnboundError{Input: v.Name, Shape: "[" + strings.Join(sizes, ",") + "]"})
			missing.Shapes = append(missing.Shapes, v.Name+"="+strings.Join(sizes, "x"))
		}
	}
	return missing
}

func names(o ops.ShapeOverride, v *graph.Value) bool {
	return ops.Matches(o.Tensor, v.Name) || ops.Matches(o.Tensor, v.Key)
}

// lowerUncalled counts the subgraphs that the entry never runs, such as other signatures. The delegate takes them all
// as the model loads, and packs each one's weights anew. A signature gets its arenas once it is run, and keeps them.
func (l *lowering) lowerUncalled(ctx context.Context) error {
	entries := map[*graph.Graph]string{}
	for _, e := range l.Model.OtherEntries {
		entries[e.Graph] = e.Name
	}
	runtime := *l.Runtime
	runtime.Infer = target.TrustStoredShapes

	for _, g := range l.Model.Uncalled {
		name, mayRun := entries[g]
		if !mayRun && !l.delegate {
			continue
		}
		o := target.Options{Runtime: &runtime, Given: l.Given, Debug: l.Debug}
		for _, shape := range l.Sizes.Shapes {
			if slices.ContainsFunc(g.Inputs, func(v *graph.Value) bool { return names(shape, v) }) {
				o.Sizes.Shapes = append(o.Sizes.Shapes, shape)
			}
		}
		p, err := target.CompileInOrder(ctx, &graph.Model{Format: graph.TFLite, IRVersion: schemaVersion, Graph: g}, o, nil)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil && mayRun:
			l.held.uncounted(fmt.Sprintf("the signature %q (name it with --entry to see why)", name))
			continue
		case err != nil: // the delegate takes nothing that has no shape
			continue
		}

		other := p.Lowered.(*held)
		settled := func(e dim.Expr) dim.Expr { return dim.Of(p.Env.Binding().Range(e).Hi) }
		for _, c := range p.Cached {
			l.addCached(c.Value, settled(c.Size))
		}
		for _, size := range other.widened {
			l.held.widened = append(l.held.widened, settled(size))
		}
		l.held.delegated += other.delegated
		if !mayRun {
			continue
		}
		l.held.signatures = append(l.held.signatures, other)
		l.held.notCounted = append(l.held.notCounted, other.notCounted...)
		l.Rejected = cmp.Or(l.Rejected, p.Rejected)
		if missing := placeholders(g, o.Sizes.Shapes); missing != nil {
			l.held.uncounted(fmt.Sprintf("the signature %q, as a size is free (give --shape %s)", name, missing.Shapes[0]))
		}
	}
	return nil
}
