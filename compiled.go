package memstat

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// Compiled is a model planned for one target, at one set of sizes at a time.
// Its methods are not safe for concurrent use.
type Compiled struct {
	model   *Model
	options Options
	how     target.Options

	program *target.Program // for a lifetime list, nil until a report needs it
	dims    map[string]int64
	binding dim.Binding

	memory *target.Memory // nil until a report needs it
	held   int64          // the most that replayed requests have made one stream hold
	runner *runner        // nil until the first Run
	closed bool
}

// Compile plans the model. It allocates no tensor memory, so any size of model will do.
func (m *Model) Compile(o Options) (*Compiled, error) {
	how, err := o.settle(m.format())
	if err != nil {
		return nil, err
	}
	c := &Compiled{model: m, options: o, how: how}
	if err := c.bind(o.Dims); err != nil {
		return nil, err
	}
	return c, nil
}

// Bind changes the named dimensions, and starts again with empty managers. It compiles again only
// where a decision rested on the old sizes. After an error the model keeps the sizes that it had.
func (c *Compiled) Bind(dims map[string]int64) error {
	err := c.bind(dims)
	if err == nil {
		c.memory, c.held = nil, 0
	}
	return err
}

// Replay is Bind for the next request to a server: the managers keep what they hold, and grow as they must.
func (c *Compiled) Replay(dims map[string]int64) error {
	before, err := c.build(true)
	if err != nil {
		return err
	}
	if err := c.bind(dims); err != nil {
		return err
	}
	c.held = before.Activations.RuntimeBytes
	return c.memory.Predict(c.program, c.binding)
}

func (c *Compiled) bind(changes map[string]int64) error {
	dims := map[string]int64{}
	maps.Copy(dims, c.dims)
	maps.Copy(dims, changes)
	if err := checkDims(dims); err != nil {
		return err
	}
	if c.model.list != nil {
		if len(dims) > 0 || len(c.options.Shapes) > 0 {
			return errors.New("a lifetime list has no dimensions or shapes to set")
		}
		if c.options.Reorder {
			return errors.New("a lifetime list has no nodes to reorder; open the model itself")
		}
		return nil
	}
	if c.program != nil && len(dims) == len(c.dims) && (!c.options.Static && !c.options.Reorder || maps.Equal(dims, c.dims)) {
		if binding, ok := c.program.Env.Bind(dims); ok {
			c.dims, c.binding = dims, binding
			return nil
		}
	}
	how := c.how
	how.Sizes.Dims = dims
	program, err := target.Compile(c.model.graph, how)
	if err != nil {
		return err
	}
	c.program, c.dims, c.binding = program, dims, program.Env.Binding()
	return nil
}

// Report returns the figures at the present sizes.
func (c *Compiled) Report() (*stats.Report, error) { return c.build(false) }

// Totals is a quicker Report with the same totals, but with no search for the best plan, no tensors and no advice.
func (c *Compiled) Totals() (*stats.Report, error) { return c.build(true) }

// maxReported keeps the report of a lifetime list within 2 GiB.
const maxReported = 1_200_000

func (c *Compiled) build(quick bool) (*stats.Report, error) {
	if c.program == nil {
		if n := len(c.model.list.Regions); n > maxReported {
			return nil, fmt.Errorf("a report takes at most %d buffers, and the list has %d; memstat plan takes more", maxReported, n)
		}
		c.program = target.FromList(c.model.list, c.how)
	}
	if c.memory == nil {
		memory := target.NewMemory(c.options.Streams, c.options.Sockets,
			target.MemoryOptions{Allocator: memplan.Counting, Best: c.options.Planner == "best", Statistics: true})
		if err := memory.Predict(c.program, c.binding); err != nil {
			return nil, err
		}
		c.memory = memory
	}
	in := report.Input(c.header(), c.program, c.binding, c.memory, quick)
	in.HeldBytes = c.held
	r, err := stats.Build(in)
	if err != nil {
		return nil, err
	}
	r.Extras = report.Extras(c.program, c.binding, r.Activations.RuntimeBytes)
	return r, nil
}

func (c *Compiled) header() stats.Header {
	h := stats.Header{Model: c.model.Name(), File: c.model.path, Format: string(c.model.format()),
		Target: c.how.Target.Name, Planner: c.options.Planner, Dims: map[string]int64{}}
	if c.model.graph != nil {
		maps.Copy(h.Dims, c.program.Dims)
		maps.Copy(h.Dims, c.dims)
		h.Notes = slices.Concat(c.model.graph.Notes, c.program.Notes)
	}
	return h
}

// Close writes the statistics and counters that the debug configuration asks for. After
// a [Compiled.Run], the statistics are those of the real memory. A second call does nothing.
func (c *Compiled) Close() error {
	if c.closed {
		return nil
	}
	c.closed = true
	err := c.measured().dumpStatistics()
	if c.runner != nil {
		err, c.runner = errors.Join(err, c.runner.Close()), nil
	}
	return err
}

func (c *Compiled) dumpStatistics() error {
	config := c.options.Debug
	if config.StatisticsLevel == debugcaps.LevelOff {
		return nil
	}
	r, err := c.build(config.StatisticsLevel == debugcaps.LevelSummary)
	if err != nil {
		return err
	}
	return dump.Statistics(config, cmp.Or[io.Writer](c.options.Stdout, os.Stdout), r)
}
