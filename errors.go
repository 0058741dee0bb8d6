package memstat

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/internal/target"
)

// An Error is a failure with what a program needs to act on it.
type Error struct {
	Kind Kind
	Err  error
	Hint string // what to do next, as a phrase; it may be empty
	// Flags settle it when they are added to the command. Each is --NAME=VALUE, whose parts [Options.Set] takes too.
	Flags []string
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Kind says what went wrong.
type Kind string

// The kinds of error.
const (
	KindMissingSizes Kind = "missing_sizes" // some dimension or shape must be given
	KindRefusedSizes Kind = "refused_sizes" // the model takes other sizes than those given
	KindNeedsTarget  Kind = "needs_target"  // a gate cannot rest on a default runtime
	KindRejected     Kind = "rejected"      // the runtime would not load the model, so there is no copy of it
	KindUnsupported  Kind = "unsupported"   // the reference engine lacks a kernel
	KindNotModel     Kind = "not_a_model"
	KindFile         Kind = "file" // it could not be read or written
	KindInterrupted  Kind = "interrupted"
	KindInput        Kind = "bad_input" // anything else
)

// Describe returns the [Error] within any error of this package, or else one that says what is known of it.
func Describe(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	e := &Error{Kind: KindInput, Err: err}
	_, lacksKernel := errors.AsType[*MissingError](err)
	_, noCopy := errors.AsType[*target.NoCopyError](err)
	switch {
	case noCopy:
		e.Kind = KindRejected
	case sizes.Lacking(err):
		e.Kind = KindMissingSizes
	case lacksKernel:
		e.Kind, e.Flags = KindUnsupported, []string{"--dry"}
		e.Hint = "try --dry, which checks the memory plan of any model without computing"
	case errors.Is(err, ErrNotModel):
		e.Kind = KindNotModel
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission):
		e.Kind = KindFile
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		e.Kind = KindInterrupted
	}
	return e
}

// An UnboundError says that inputs lack sizes. Input and Shape describe the first, Dims names
// each dimension with no value, and Shapes each input that needs a whole shape, as NAME=1x3x?x?.
type UnboundError = ops.UnboundError

// An UnknownShapeError says that the shape of Tensor must be given, for the Reason stated.
type UnknownShapeError = ops.UnknownShapeError

// hintTime is how long the sizes for a hint are tried. Most models need a few milliseconds.
const hintTime = 5 * time.Second

// Explain turns a failure to compile into an [Error] with the sizes that settle it, each of which it has tried on
// the model. It returns any other error as it is. The calls that answer a question do this by themselves.
func Explain(ctx context.Context, err error) error { return explain(ctx, err, nil) }

// solvedSizes stand in for a dimension that a fit is to solve for. A model that takes
// only multiples most often takes the second.
var solvedSizes = []int64{1, 512}

// explain is [Explain] for a question that will vary some dimensions by itself.
func explain(ctx context.Context, err error, solved []string) error {
	failure, ok := errors.AsType[*report.SizeError](err)
	if !ok {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, hintTime)
	defer cancel()
	trials := trialsOf(ctx, failure.Scenario, solved, new(*report.Scenario))
	e := &Error{Kind: KindMissingSizes, Err: err}
	var hint sizes.Hint
	if sizes.Lacking(err) {
		hint = trials.Complete(ctx, err, sizes.Scale{Cautious: true})
	} else if failure.Scenario.Log == nil {
		e.Kind, hint = KindRefusedSizes, trials.Nearest(ctx)
	}
	if hint.Text == "" {
		return err
	}
	e.Hint, e.Flags = hint.Text, flagsOf(hint.Sizes)
	return e
}

// trialsOf returns the trials for a scenario that did not compile. They leave in taken the last one that did.
func trialsOf(ctx context.Context, failed *report.Scenario, solved []string, taken **report.Scenario) sizes.Trials {
	setup := failed.Setup
	setup.Planner, setup.Reorder = "runtime", false // they take long, and change no shape
	trials := sizes.Trials{Given: failed.Spec.With(sizes.Spec{}), Model: failed.Model}
	for _, name := range solved {
		trials.Given.Set(name, "(1)") // a hint moves only plain numbers
	}
	trials.Compile = func(spec sizes.Spec) (err error) {
		for _, size := range solvedSizes {
			values := map[string]int64{}
			for _, name := range solved {
				values[name] = size
			}
			var s *report.Scenario
			if s, err = cmp.Or(*taken, &report.Scenario{Model: failed.Model, Setup: setup}).Resize(ctx, spec.At(values)); err == nil {
				*taken = s
			}
			if err == nil || sizes.Lacking(err) || solved == nil {
				break
			}
		}
		return err
	}
	return trials
}

// flagsOf returns sizes as flags of one word each.
func flagsOf(spec sizes.Spec) (flags []string) {
	for flag := range slices.Chunk(spec.Flags(), 2) {
		flags = append(flags, flag[0]+"="+flag[1])
	}
	return flags
}
