// Package report follows a model through one scenario, from compiling it to serving requests, and writes its report.
// No other package writes to one.
package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// Setup is all that the user has said of a model but its sizes, checked and with its defaults.
type Setup struct {
	target.Options               // without the dimensions and shapes
	Recorded       stats.Options // the same and more, as a report keeps them; without the settings and sizes
	Named          bool          // the user named the runtime
	Planner        string
	Log            *sizes.Log // nil unless the traffic is a file
	Notes          []string
}

// Planners holds the planners by name.
var Planners = map[string]target.Planner{"runtime": target.RuntimePlanner, "best": target.BestPlanner}

// isWhatIf reports whether the managers do what the real runtime cannot be asked to do with this file.
func (s Setup) isWhatIf(m *load.Model) bool {
	isReal := m.Graph != nil && s.Runtime.Reads != nil
	return isReal && (Planners[s.Planner] != target.RuntimePlanner || s.Reorder || s.DisablePasses != nil)
}

// A Scenario is a model on one runtime, at one set of sizes. Changing any of that makes
// another, so an error leaves this one as it was. It is not safe for concurrent use.
type Scenario struct {
	Model *load.Model
	Setup
	Spec    sizes.Spec
	Program *target.Program // for a lifetime list, nil until a report needs it
	Binding dim.Binding

	point   sizes.Point
	memory  *target.Memory // nil until a report needs it
	history history
	served  *served // nil until a report needs it
	// actual is the file as it is on the runtime's own planner, if this is a what-if. The RAM is that one's.
	actual *Scenario
}

// A SizeError is a model's failure to compile, which other sizes may cure.
type SizeError struct {
	error
	Scenario *Scenario // with no program
}

func (e *SizeError) Unwrap() error { return e.error }

// New compiles a model.
func New(ctx context.Context, m *load.Model, setup Setup, spec sizes.Spec) (*Scenario, error) {
	s := &Scenario{Model: m, Setup: setup}
	if setup.Log != nil {
		return s.atLargest(ctx, spec)
	}
	return s.Resize(ctx, spec)
}

// With returns a fresh process at the same sizes, with another setup.
func (s *Scenario) With(ctx context.Context, setup Setup) (*Scenario, error) {
	return (&Scenario{Model: s.Model, Setup: setup}).Resize(ctx, s.Spec)
}

// At returns a fresh process with some dimensions changed.
func (s *Scenario) At(ctx context.Context, dims map[string]int64) (*Scenario, error) {
	if err := s.Log.CheckFree(dims); err != nil {
		return nil, err
	}
	return s.Resize(ctx, s.Spec.At(dims))
}

// Resize returns a fresh process at other sizes. It compiles again only where a decision rested on the old ones.
func (s *Scenario) Resize(ctx context.Context, spec sizes.Spec) (_ *Scenario, err error) {
	next := &Scenario{Model: s.Model, Setup: s.Setup, Spec: spec, Program: s.Program}
	if next.point, err = spec.Resolve(); err != nil {
		return nil, err
	}
	if err := s.Model.File.Changed(); err != nil {
		return nil, err
	}
	if s.Model.List != nil {
		return next, next.checkList()
	}
	if err := next.bind(ctx, s); err != nil {
		return nil, err
	}
	if next.isWhatIf(s.Model) {
		next.actual, err = cmp.Or(s.actual, next.asItIs()).Resize(ctx, spec)
	}
	return next, err
}

// asItIs returns the scenario without its what-ifs. It must be resized before it is used.
func (s *Scenario) asItIs() *Scenario {
	actual := &Scenario{Model: s.Model, Setup: s.Setup, Spec: s.Spec, point: s.point}
	actual.Planner, actual.Reorder, actual.DisablePasses = "runtime", false, nil
	if !s.Reorder && s.DisablePasses == nil { // a planner changes no program
		actual.Program = s.Program
	}
	return actual
}

// bind gives s the program of an earlier scenario if that holds at its sizes, and otherwise a new one.
func (s *Scenario) bind(ctx context.Context, from *Scenario) (err error) {
	how := s.CompileOptions()
	if from.mayRebind(s.point) {
		var holds bool
		if s.Binding, holds = from.Program.Env.Bind(how.Sizes.Dims); holds {
			return nil
		}
	}
	s.Program, err = load.Use(s.Model, func() (*target.Program, error) {
		p, err := target.Compile(ctx, s.Model.Graph, how)
		if err != nil && ctx.Err() == nil {
			err = &SizeError{err, s}
		}
		return p, err
	})
	if err == nil {
		s.Binding = s.Program.Env.Binding()
	}
	return err
}

// mayRebind reports whether the program can stay for other sizes, should its decisions hold there.
func (s *Scenario) mayRebind(to sizes.Point) bool {
	sameShape := func(a, b ops.ShapeOverride) bool { return a.Tensor == b.Tensor && slices.Equal(a.Shape, b.Shape) }
	sameNames := maps.EqualFunc(to.Dims, s.point.Dims, func(_, _ int64) bool { return true })
	if s.Program == nil || !sameNames || !slices.EqualFunc(to.Shapes, s.point.Shapes, sameShape) {
		return false
	}
	madeForTheseSizes := s.Sizes.Static || s.Reorder
	return !madeForTheseSizes || maps.Equal(to.Dims, s.point.Dims)
}

// CompileOptions returns how the model is compiled at these sizes.
func (s *Scenario) CompileOptions() target.Options {
	how := s.Options
	how.Sizes.Shapes = s.point.Shapes
	how.Sizes.Dims = s.point.Dims

	// A dimension that formulas mention may be the user's own, of which the model knows nothing.
	if own := s.Spec.Mentioned(); len(own) > 0 {
		for _, name := range s.Model.Dims() {
			delete(own, name)
		}
		how.Sizes.Dims = maps.Clone(s.point.Dims)
		maps.DeleteFunc(how.Sizes.Dims, func(name string, _ int64) bool { return own[name] })
	}
	return how
}

// checkList refuses the options that need a graph.
func (s *Scenario) checkList() error {
	if len(s.point.Dims) > 0 || len(s.point.Shapes) > 0 {
		return errors.New("a lifetime list has no dimensions or shapes to set")
	}
	if s.Reorder {
		return errors.New("a lifetime list has no nodes to reorder; open the model itself")
	}
	return nil
}

// Replay returns the same process once it has gone on to a request at other sizes.
func (s *Scenario) Replay(ctx context.Context, dims map[string]int64) (*Scenario, error) {
	next, err := s.At(ctx, dims)
	if err != nil {
		return nil, err
	}
	if err := next.follow(ctx, s); err != nil || s.actual == nil {
		return next, err
	}
	return next, next.actual.follow(ctx, s.actual)
}

// follow makes s go on from an earlier request: the managers keep what they hold, and grow as they must.
func (s *Scenario) follow(ctx context.Context, before *Scenario) error {
	served, err := before.serve(ctx)
	if err != nil {
		return err
	}
	s.history = served.history
	s.Program = cmp.Or(s.Program, before.Program)
	s.memory = before.memory
	return s.memory.Predict(s.Program, s.Binding)
}

// On returns a fresh process at the same sizes on other memory, which must be holding them or be nil.
func (s *Scenario) On(memory *target.Memory) *Scenario {
	fresh := *s
	fresh.memory, fresh.history, fresh.served = memory, history{}, nil
	if s.actual != nil {
		fresh.actual = s.actual.On(nil)
	}
	return &fresh
}

// Fresh returns the scenario of the file as it is, in a process that has served no other sizes.
func (s *Scenario) Fresh() *Scenario {
	s = cmp.Or(s.actual, s)
	if s.history.requests > 0 {
		return s.On(nil)
	}
	return s
}

// CountedMemory returns managers whose blocks only count their bytes.
func (s *Scenario) CountedMemory(sockets int) *target.Memory {
	options := target.MemoryOptions{Allocator: memplan.Counting, Planner: Planners[s.Planner]}
	return target.NewMemory(s.Recorded.StreamsCount, sockets, options)
}

// maxReported keeps the report of a lifetime list within 2 GiB.
const maxReported = 1_200_000

// hold gives s counted memory for its sizes, unless it has memory already.
func (s *Scenario) hold(ctx context.Context) (err error) {
	if s.Program == nil {
		if n := len(s.Model.List.Regions); n > maxReported {
			return fmt.Errorf("a report takes at most %d buffers, and the list has %d; memstat plan takes more", maxReported, n)
		}
		s.Program, err = target.FromList(context.WithoutCancel(ctx), s.Model.List, s.Options)
		if err != nil {
			return err
		}
	}
	if s.memory != nil {
		return nil
	}
	memory := s.CountedMemory(s.Recorded.SocketsCount)
	if err := memory.Predict(s.Program, s.Binding); err != nil {
		return err
	}
	s.memory = memory
	return nil
}
