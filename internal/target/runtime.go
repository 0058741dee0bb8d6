// Package target describes what any runtime does with a model: the steps that it runs, the
// regions that they need, and the RAM that results. Each runtime is a folder below this one,
// and package all lists them. Nothing here names one.
package target

import (
	"context"
	"math"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/stats"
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
	// InFlash says that the model's file is not in RAM.
	InFlash bool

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

// Lowered is a model as one runtime holds it. The runtime's own facts stay inside.
// It is also a [FilePlanner] if a model file can hold a plan.
type Lowered interface {
	// Serve returns the process once it has served requests of one size. It changes nothing that it is given.
	Serve(context.Context, Request) (Process, error)
}

// A Retuner is a Lowered that can take some other settings without being compiled again, which makes tuning quick.
type Retuner interface {
	// Retune returns the model under other settings, or false if they need another program.
	// The result gives the right RAM for a request that was made for the receiver.
	Retune(Settings) (Lowered, bool)
}

// A Request is a size of inference, repeated until the process's memory has settled.
type Request struct {
	Binding dim.Binding
	// Report has the figures that hold for any runtime: the total and its parts, a record for
	// each pool, and each of the program's regions with its offset.
	Report *stats.Report
	// Quick says that only the RAM is wanted, so there should be no search for advice.
	Quick bool
	// Before is the process after the requests of other sizes that came first, or nil if it is fresh.
	Before *Process
}

// A Process is what a runtime holds after some requests.
type Process struct {
	RAM    stats.RAM
	Extras []stats.Figure // to show beside the total
	// Records are further arenas, which join each stream's first control. They are not added to the total.
	Records  []stats.Manager
	Notes    []string
	Warnings []string // notes that come before any figure
	Advice   []string // savings, each with the command or option that realises it
	// Kept is what the runtime remembers for later requests, such as the chunks of an arena.
	Kept any
}

// SumRAM returns the RAM that is made of these parts, less those that are empty. The caller adds the margin to its limit.
func SumRAM(parts ...stats.Figure) stats.RAM {
	ram := stats.RAM{Parts: []stats.Figure{}}
	for _, part := range parts {
		if part.Bytes == 0 {
			continue
		}
		ram.Parts = append(ram.Parts, part)
		ram.Bytes = Sum(ram.Bytes, part.Bytes)
		ram.Accuracy = max(ram.Accuracy, part.Accuracy)
	}
	ram.LimitBytes = ram.Bytes
	return ram
}

// Sum adds sizes, and stops at the largest int64.
func Sum(sizes ...int64) (sum int64) {
	for _, size := range sizes {
		sum += min(size, math.MaxInt64-sum)
	}
	return sum
}

// HostNote is the [stats.RAM.Note] of a runtime that is a library in the user's own process.
const HostNote = "Your own program comes on top: an idle Python process with the runtime imported takes about %d MiB."
