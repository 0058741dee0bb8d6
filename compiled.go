package memstat

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/stats"
)

// Compiled is a model planned for one target, at one set of sizes at a time.
// Its methods are not safe for concurrent use.
type Compiled struct {
	asked  *question
	now    *report.Scenario // at the present sizes
	runner *runner          // nil until the first Run
	closed bool
	// others waits for the RAM on the other runtimes, if that work began before this was compiled.
	others func() []stats.OtherRuntime
}

// Compile is [Model.CompileContext] with no deadline.
func (m *Model) Compile(o Options) (*Compiled, error) {
	return m.CompileContext(context.Background(), o)
}

// CompileContext plans the model, unless ctx ends first. It allocates no tensor memory, so any size of model will do.
// If it fails for its sizes, [Explain] finds some that work.
func (m *Model) CompileContext(ctx context.Context, o Options) (*Compiled, error) {
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	return q.compile(ctx)
}

func (q *question) compile(ctx context.Context) (*Compiled, error) {
	s, err := q.scenario(ctx, q.spec)
	if err != nil {
		return nil, err
	}
	return &Compiled{asked: q, now: s}, nil
}

// Bind changes the named dimensions, and starts again with empty managers. It compiles again only
// where a decision rested on the old sizes. After an error the model keeps the sizes that it had.
func (c *Compiled) Bind(dims map[string]int64) error {
	return c.moveTo(c.now.At(context.Background(), dims))
}

// Replay is Bind for the next request to a server: the managers keep what they hold, and grow as they must.
func (c *Compiled) Replay(dims map[string]int64) error {
	return c.moveTo(c.now.Replay(context.Background(), dims))
}

func (c *Compiled) moveTo(next *report.Scenario, err error) error {
	if err == nil {
		c.now = next
	}
	return err
}

// useManagers goes over to the default target for plans and runs, unless a target was named or this is that one.
func (c *Compiled) useManagers(ctx context.Context) error {
	q := *c.asked
	q.Managers = true
	setups, err := q.setups()
	if err != nil || setups[0].Runtime == c.now.Runtime {
		return err
	}
	return c.moveTo(c.now.With(context.WithoutCancel(ctx), setups[0]))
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
	config := c.asked.Debug
	if config.StatisticsLevel == debugcaps.LevelOff {
		return nil
	}
	detail := report.Figures
	if config.StatisticsLevel == debugcaps.LevelSummary {
		detail = report.Totals
	}
	r, err := c.measured().Write(context.Background(), detail, report.Findings{})
	if err != nil {
		return err
	}
	return dump.Statistics(config, cmp.Or[io.Writer](c.asked.Stdout, os.Stdout), r)
}
