package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
	"github.com/memstat/memstat/trace"
)

// Options say how to compile. The caller has checked them against the runtime.
type Options struct {
	Runtime *Runtime
	// Given holds the settings that the user named. The others take their defaults.
	Given map[string]string
	Sizes ops.Options

	Precision     graph.DType // of floating-point activations; Undefined is the runtime's choice
	DisablePasses []string
	MeasurePasses bool // record the nodes and the peak after each pass
	Reorder       bool // search for an order of nodes with a lower peak
	SharedKV      bool // each past and present pair of a KV cache is one buffer

	Debug       *debugcaps.Config
	CheckPasses bool // verify the graph after each pass, as tests do
}

var stages = trace.NewDomain("Graph_LT")

// Compile makes the program that runs m, unless ctx ends first.
func Compile(ctx context.Context, m *graph.Model, o Options) (*Program, error) {
	if o.Debug == nil {
		return nil, debugcaps.ErrNotSet
	}
	defer stages.BeginNamed("CreateGraph").End()
	p, err := CompileInOrder(ctx, m, o, nil)
	if err != nil || !o.Reorder {
		return p, err
	}
	defer stages.BeginNamed("Reorder").End()
	return p.reorder(ctx)
}

// CompileInOrder makes the program that runs m's graphs in the given orders, or else in the runtime's own.
func CompileInOrder(ctx context.Context, m *graph.Model, o Options, orders Orders) (*Program, error) {
	settings, err := o.Runtime.Settle(o.Given, m)
	if err != nil {
		return nil, err
	}
	chain := stages.Chain("Graph")
	defer chain.Skip()

	chain.Next("InferShapes")
	o.Sizes.Kernels = kernel.Builtin
	sizes := o.Sizes
	sizes.Done = ctx.Done()
	inferred, err := o.Runtime.Infer(m, sizes)
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return nil, err
	}
	p := &Program{Options: o, Settings: settings, Model: m, Inferred: *inferred, orders: orders}
	p.Values = p.Graph.Values()
	p.KV = findKV(p.Graph)

	chain.Next("Lower")
	p.Lowered, err = o.Runtime.Lower(ctx, p)
	if err != nil {
		return nil, err
	}
	if reads := o.Runtime.Reads; reads != nil && !slices.Contains(reads, m.Format) {
		// The runtime would need the model converted, so no record of it can vouch for these figures.
		p.Accuracy = Accuracy{stats.Estimate, stats.Estimate, stats.Estimate, stats.Estimate}
		const format = "The %s target is not for %s files, so these figures are only a guide; convert the model to get its own."
		p.Rejected = cmp.Or(p.Rejected, fmt.Sprintf(format, o.Runtime.Name, m.Format))
	}
	if o.SharedKV {
		p.shareKV()
	}
	return p, nil
}

// FromList returns the program whose regions are the rows of a lifetime list.
// It has the pools of a model with no nodes, and the rows go in the first.
func FromList(ctx context.Context, list *lifetimes.List, o Options) (*Program, error) {
	o.Precision, o.DisablePasses = graph.Undefined, nil
	empty, err := CompileInOrder(ctx, &graph.Model{Graph: &graph.Graph{}}, o, nil)
	if err != nil {
		return nil, err
	}
	p := &Program{Options: o, Settings: empty.Settings, Pools: empty.Pools[:1], Lowered: Total{}}
	p.Accuracy = empty.Accuracy
	p.Inferred = ops.Inferred{Graph: &graph.Graph{}, Env: dim.NewEnv()}
	p.Gaps = list.Gaps.Aligned(p.Pools[0].Align)
	p.Regions = make([]Region, len(list.Regions))
	for i, r := range list.Regions {
		p.Regions[i] = Region{
			Name: list.IDs[i], Start: r.Start, End: r.End, Size: dim.Of(r.Size),
			Align: r.Align, Fixed: r.Fixed, Offset: r.Offset,
		}
	}
	return p, nil
}

// CheckUnfixed is [pack.Check] for a runtime's rule that cannot keep the fixed offsets of a lifetime list.
func CheckUnfixed(regions []pack.Region) error {
	if slices.ContainsFunc(regions, func(r pack.Region) bool { return r.Fixed }) {
		return errors.New("this target's planner takes no fixed offsets; empty that column, or use the plain target")
	}
	return pack.Check(regions)
}
