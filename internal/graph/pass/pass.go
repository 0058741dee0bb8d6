// Package pass runs a runtime's table of passes over an inferred graph. It also has
// the rewriter that they are written with, and the passes that hold for any runtime.
//
// The result still computes the model. A folded value has kind Constant and keeps its Producer,
// though that node leaves the graph. A fused node computes its Parts, whose inner values need no region.
package pass

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/trace"
)

// A Pass is one row of a runtime's table. It neither times, traces nor checks itself.
// U is [*Unit], or a type that embeds it and adds the runtime's own facts.
type Pass[U any] struct {
	Name  string
	Stage string // the runtime's name for the stage that does this work, which a trace shows
	Run   func(U) error
	// Needs, if set, lists operators of which the model as read must have one for the pass to find any work.
	Needs []graph.Op
}

// Names returns the names of the passes, in order.
func Names[U any](passes []Pass[U]) []string {
	names := make([]string, len(passes))
	for i, p := range passes {
		names[i] = p.Name
	}
	return names
}

// Options say how to run a table of passes.
type Options struct {
	// Disable names passes to leave out.
	Disable []string
	// Library and Builtin fold constants, and are tried in that order.
	Library, Builtin ops.Kernels
	// Debug is the compiled model's one configuration.
	Debug *debugcaps.Config
	// Check verifies the graph after each pass.
	Check bool
	// After, if set, is called after each pass, disabled or not.
	After func(Outcome)
}

// Outcome is what the runner knows of one pass.
type Outcome struct {
	Name     string
	Disabled bool
	Time     time.Duration
}

// Unit is a graph on its way through the passes.
type Unit struct {
	*ops.Inferred
	Options

	Made                       []*graph.Value // by the passes
	LibraryFolds, BuiltinFolds Folds

	operators map[graph.Op]bool // of the model as read

	// The state of the present rewrite.
	uses  []Use // by value ID
	swaps map[*graph.Node][]*graph.Node
	stamp int32
}

// New returns a unit that will change the inferred graph in place.
func New(in *ops.Inferred, o Options) *Unit {
	operators := map[graph.Op]bool{}
	for n := range in.Graph.AllNodes() {
		if !wellFormed(n) {
			n.Op = "" // an operator that no pass knows
		}
		operators[n.Op] = true
		for _, b := range n.Bodies {
			if b.Skipped {
				b.Graph = graph.Graph{Name: b.Name} // or it would go on reading values that passes remove
			}
		}
	}
	return &Unit{Inferred: in, Options: o, LibraryFolds: Folds{}, BuiltinFolds: Folds{}, operators: operators}
}

// unit lets [Run] find the Unit in a type that embeds one.
func (u *Unit) unit() *Unit { return u }

var (
	stageTasks = trace.NewDomain("Graph_LT")
	passTasks  = trace.NewDomain("Pass_LT")
)

// Run runs the passes in order, unless ctx ends first.
func Run[U interface{ unit() *Unit }](ctx context.Context, state U, passes []Pass[U]) error {
	u := state.unit()
	if u.Debug == nil {
		return debugcaps.ErrNotSet
	}
	stages := stageTasks.Chain("Graph")
	defer stages.Skip()

	stage := ""
	for _, p := range passes {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		if p.Stage != stage {
			stage = p.Stage
			stages.NextHandle(trace.Intern(stage))
		}
		result := Outcome{Name: p.Name, Disabled: slices.Contains(u.Disable, p.Name)}
		if !result.Disabled {
			var err error
			result.Time, err = runOne(u, state, p)
			if err != nil {
				return fmt.Errorf("pass %s: %w", p.Name, err)
			}
		}
		if u.After != nil {
			u.After(result)
		}
	}
	return nil
}

func runOne[U any](u *Unit, state U, p Pass[U]) (took time.Duration, err error) {
	task := passTasks.BeginNamed(p.Name)
	start := time.Now()
	if p.Needs == nil || slices.ContainsFunc(p.Needs, func(op graph.Op) bool { return u.operators[op] }) {
		err = p.Run(state)
	}
	took = time.Since(start)
	task.End()
	if err == nil && u.Check {
		err = graph.Check(u.Graph)
	}
	return took, err
}
