package target

import (
	"context"
	"errors"
	"io"

	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// A FilePlanner writes plans into model files, and checks those that it finds there.
type FilePlanner interface {
	// PlanFile returns a copy of the model's file with a new plan. When ctx ends it takes the best plan so far.
	PlanFile(ctx context.Context, file []byte, o PlanOptions) (*PlannedFile, error)
	// Verify checks the file's own plan. An invalid plan is a verdict, not an error. The caller fills in the header.
	Verify(ctx context.Context, capacity int64) (*stats.Verdict, error)
}

// PlanOptions say what a plan inside a file may do, and when it is good enough.
type PlanOptions struct {
	pack.Options
	InPlace bool   // a result may take the very bytes of an input that dies there
	Overlap bool   // and also grow into such an input
	RAM     *int64 // if set, search only until the copy's RAM limit is within it
	Quick   bool   // do only a fixed amount of work, so that the plan is repeatable
	// Replaces is the model that the copy is to take the place of, if that is not the one being planned.
	// No plan is taken that needs more than that model does. It must be compiled for the same runtime.
	Replaces *Program

	// Original reads the same bytes as the file, without keeping them in memory.
	Original io.ReaderAt
}

// A PlannedFile is a copy of a model's file, ready to be written.
type PlannedFile struct {
	Summary *stats.Plan // with the copy's RAM; the caller fills in the header, and keeps the notes
	// Unchanged says that no plan saved anything, so that the copy has the plan that the file had, if any.
	Unchanged bool
	// Outdated are those of the program's notes that do not hold for the copy.
	Outdated []string
	Write    func(io.Writer) error
}

// A NoCopyError says that a model gets no copy, because the copy would not load or would compute wrong results.
type NoCopyError struct {
	Reason string // one or more sentences
}

func (e *NoCopyError) Error() string { return "no copy is written. " + e.Reason }

// ErrNoPlan is the error for verifying a file that holds no plan.
var ErrNoPlan = errors.New("the file holds no plan; make one with memstat plan")

// SummarizePlan describes the outcome of a search.
func SummarizePlan(regions int, found pack.Plan, o pack.Options) *stats.Plan {
	summary := &stats.Plan{
		Regions:         regions,
		LowerBoundBytes: found.Bound,
		BestBytes:       found.Size,
		Optimal:         found.Status == pack.Optimal,
		Infeasible:      found.Status == pack.Infeasible,
	}
	if o.Capacity != nil {
		summary.Budget = stats.NewBudget(*o.Capacity, found.Size)
	}
	return summary
}

// VerifyList checks the offsets of a list against a capacity, which may be [pack.NoCapacity].
func VerifyList(list *lifetimes.List, capacity int64) (*stats.Verdict, error) {
	size, err := list.Verify(capacity)
	if _, invalid := errors.AsType[*pack.Violation](err); err != nil && !invalid {
		return nil, err
	}
	verdict := &stats.Verdict{
		Valid:           err == nil,
		Regions:         len(list.Regions),
		LowerBoundBytes: list.Gaps.LowerBound(list.Regions).Bytes,
		ArenaBytes:      size,
	}
	if err != nil {
		verdict.Fault = err.Error()
	}
	if capacity != pack.NoCapacity {
		verdict.Budget = stats.NewBudget(capacity, size)
	}
	return verdict, nil
}
