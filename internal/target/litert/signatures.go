package litert

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
)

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
		// It is compiled as a model of its own, with those of the user's shapes that are its inputs'.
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

		// What loading makes of it joins this program. The rest waits until the caller runs it.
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
