package memstat

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Compiled is a model planned for one target, at one set of sizes at a time.
// Its methods are not safe for concurrent use.
type Compiled struct {
	model   *Model
	options Options // with their defaults filled in

	now    *sized  // the present sizes
	runner *runner // nil until the first Run
	closed bool
}

// sized is a compiled model at one set of sizes. Changing them makes another, so an error leaves this one as it was.
type sized struct {
	how     target.Options  // with the dimensions
	program *target.Program // for a lifetime list, nil until a report needs it
	binding dim.Binding

	memory *target.Memory // nil until a report needs it
	held   int64          // the most that replayed requests have made one stream hold
	before *served        // the process that has served those requests
	totals *stats.Report  // of the last report, which tuning starts from; nil if there has been none
}

// Compile plans the model. It allocates no tensor memory, so any size of model will do.
func (m *Model) Compile(o Options) (*Compiled, error) {
	return m.CompileContext(context.Background(), o)
}

// CompileContext is [Model.Compile] that gives up, with the context's error, when ctx ends.
func (m *Model) CompileContext(ctx context.Context, o Options) (*Compiled, error) {
	how, err := o.settle(m)
	if err != nil {
		return nil, err
	}
	c := &Compiled{model: m, options: o}
	c.now, err = using(m, func() (*sized, error) { return c.resize(ctx, &sized{how: how}, o.Dims) })
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Bind changes the named dimensions, and starts again with empty managers. It compiles again only
// where a decision rested on the old sizes. After an error the model keeps the sizes that it had.
func (c *Compiled) Bind(dims map[string]int64) error {
	next, err := c.resize(context.Background(), c.now, dims)
	if err != nil {
		return err
	}
	c.now = next
	return nil
}

// Replay is Bind for the next request to a server: the managers keep what they hold, and grow as they must.
func (c *Compiled) Replay(dims map[string]int64) error {
	totals, process, err := c.serve(c.now, true)
	if err != nil {
		return err
	}
	next, err := c.resize(context.Background(), c.now, dims)
	if err != nil {
		return err
	}
	next.memory = c.now.memory
	next.held = totals.Activations.RuntimeBytes
	next.before = process
	c.now = next
	return next.memory.Predict(next.program, next.binding)
}

// resize returns the model with some dimensions changed, holding nothing.
func (c *Compiled) resize(ctx context.Context, from *sized, changes map[string]int64) (*sized, error) {
	dims := map[string]int64{}
	maps.Copy(dims, from.how.Sizes.Dims)
	maps.Copy(dims, changes)
	if err := cmp.Or(checkDims(dims), c.model.file.Changed()); err != nil {
		return nil, err
	}
	next := &sized{how: from.how, program: from.program}
	next.how.Sizes.Dims = dims
	if c.model.list != nil {
		return next, checkListOptions(next.how)
	}
	if from.mayRebind(dims) {
		var holds bool
		next.binding, holds = from.program.Env.Bind(dims)
		if holds {
			return next, nil
		}
	}
	program, err := c.model.compile(ctx, next.how)
	if err != nil {
		return nil, err
	}
	next.program = program
	next.binding = program.Env.Binding()
	return next, nil
}

// mayRebind reports whether the program can stay for these dimensions, should its decisions hold there.
func (s *sized) mayRebind(dims map[string]int64) bool {
	old := s.how.Sizes.Dims
	if s.program == nil || len(dims) != len(old) {
		return false
	}
	madeForTheseSizes := s.how.Sizes.Static || s.how.Reorder
	return !madeForTheseSizes || maps.Equal(dims, old)
}

func (m *Model) compile(ctx context.Context, how target.Options) (*target.Program, error) {
	return using(m, func() (*target.Program, error) { return target.Compile(ctx, m.graph, how) })
}

// Close writes the statistics and counters that the debug configuration asks for. After
// a [Compiled.Run], the statistics are those of the real memory. A second call does nothing.
func (c *Compiled) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	err := c.dumpStatistics()
	if c.runner != nil {
		err = errors.Join(err, c.runner.Close())
		c.runner = nil
	}
	return err
}

func (c *Compiled) dumpStatistics() error {
	config := c.options.Debug
	if config.StatisticsLevel == debugcaps.LevelOff {
		return nil
	}
	r, err := c.report(c.measured(), config.StatisticsLevel == debugcaps.LevelSummary)
	if err != nil {
		return err
	}
	return dump.Statistics(config, cmp.Or[io.Writer](c.options.Stdout, os.Stdout), r)
}
