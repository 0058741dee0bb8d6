// Package target describes what any runtime does with a model: the steps that it runs, the
// regions that they need, and the RAM that results. Each runtime is a folder below this one,
// and package all lists them. Nothing here names one.
package target

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

// A Runtime is how one inference engine uses memory.
type Runtime struct {
	Name    string         // as --target spells it
	Title   string         // as people know it, with the version that was measured
	Reads   []graph.Format // the files that the real runtime loads; it is not refused any other
	Default []graph.Format // the files that get it if no target is named

	Settings []Setting
	Passes   []string // the names of those that can be measured and disabled
	// Precisions says that it can compute floats in another type than the model's.
	Precisions bool
	// FollowsPlans says that its users can make it take a better plan than its own.
	FollowsPlans bool
	// DryOnly says that its programs keep only the sizes of tensors, so that the engine cannot compute them.
	DryOnly bool
	// Managers says that its memory really lies in managers like package memplan's, so that it has a statistics dump.
	Managers bool
	// CopiesCaptured says that each trip of a loop copies all the tensors that its body reads from outside.
	CopiesCaptured bool
	// InFlash, if set, reports whether the model's file stays out of RAM.
	InFlash func(Settings) bool

	// Infer gives each value its shape, as the runtime would.
	Infer func(*graph.Model, ops.Options) (*ops.Inferred, error)
	// Lower fills in the pools, steps, regions and weights of a program whose graph has just been inferred.
	// It calls [Program.Arrange] once its order of the nodes stands.
	Lower func(context.Context, *Program) (Lowered, error)
}

// TrustStoredShapes is the Infer of a runtime that takes the shapes in a file that stores them all,
// until an input is resized.
func TrustStoredShapes(m *graph.Model, o ops.Options) (*ops.Inferred, error) {
	o.StoredShapes = m.Format.StoresShapes()
	return ops.Infer(m, o)
}
