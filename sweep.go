package memstat

import (
	"context"
	"errors"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/query"
	"github.com/memstat/memstat/stats"
)

// SweepOptions say how a sweep goes through its points.
type SweepOptions struct {
	// Replay feeds the points in order to one process, as a server would. They are then all of its traffic.
	Replay bool
	// Progress, if not nil, is called after each point.
	Progress func(done, all int)
}

// Sweep reports on every combination of the sets among the options' formulas, the first changing slowest.
// If there are none, its points are the requests in the file of traffic.
func (m *Model) Sweep(ctx context.Context, o Options, how SweepOptions) (*stats.Sweep, error) {
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	axes, err := q.spec.Axes()
	if err != nil {
		return nil, err
	}
	var requests *sizes.Log
	switch {
	case axes == nil && q.log != nil:
		requests, q.log, q.Traffic = q.log, nil, stats.TrafficFixed
	case q.spec.Names() == nil:
		return nil, errors.New("give a dimension several values, as in --dim seq=128,256,512")
	case how.Replay && o.Traffic == "":
		q.Traffic = stats.TrafficFixed
	}

	w := &walk{asked: q, ctx: ctx, spec: q.spec}
	step := w.goTo
	if how.Replay {
		step = w.replay
	}
	point := func(dims map[string]int64) (*stats.Report, error) {
		if err := step(dims); err != nil {
			return nil, err
		}
		return w.now.Write(ctx, report.Figures, report.Findings{})
	}
	var sweep *stats.Sweep
	if requests != nil {
		sweep, err = query.SweepRows(ctx, point, requests.Columns, requests.Rows, how.Progress)
	} else {
		sweep, err = query.Sweep(ctx, point, axes, how.Progress)
	}
	if err != nil {
		return nil, Explain(ctx, err)
	}
	if how.Replay {
		query.FindPlateau(sweep)
	}
	return sweep, (&Compiled{asked: q, now: w.now}).Close()
}

// A walk takes a model from one set of sizes to the next, and compiles it only when it must.
type walk struct {
	asked *question
	ctx   context.Context
	spec  sizes.Spec
	now   *report.Scenario // nil until the model has taken some sizes
	// giveUp, if not nil, is told of sizes that are missing.
	giveUp func(error)
}

// goTo starts a fresh process in which some dimensions have these values.
func (w *walk) goTo(dims map[string]int64) (err error) {
	var next *report.Scenario
	if w.now != nil {
		next, err = w.now.At(w.ctx, dims)
	} else if err = w.asked.log.CheckFree(dims); err == nil {
		next, err = w.asked.scenario(w.ctx, w.spec.At(dims))
	}
	if sizes.Lacking(err) && w.giveUp != nil {
		w.giveUp(err)
	}
	if err == nil {
		w.now = next
	}
	return err
}

// replay goes on to those sizes in the same process.
func (w *walk) replay(dims map[string]int64) error {
	if w.now == nil {
		return w.goTo(dims)
	}
	next, err := w.now.Replay(w.ctx, dims)
	if err == nil {
		w.now = next
	}
	return err
}

// totals is the [query.Reporter] of a walk.
func (w *walk) totals(dims map[string]int64) (*stats.Report, error) {
	if err := w.goTo(dims); err != nil {
		return nil, err
	}
	return w.now.Write(w.ctx, report.Totals, report.Findings{})
}
