package memstat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/query"
	"github.com/memstat/memstat/stats"
)

// Context is the [Solve.Dim] that stands for the context of a language model, unless it has a dimension of that name.
const Context = "context"

// Solve says what a fit is to make as large as possible.
type Solve struct {
	Dim string
	// Chunk is how many tokens of a context's prompt go in at a time. With 0 the prompt goes in whole.
	Chunk int64
}

// Fit finds the largest value of a dimension, or the longest context, whose limit is within the options' RAM.
// The answer is checked: it fits, and the next value that the model takes does not.
func (m *Model) Fit(ctx context.Context, o Options, solve Solve) (*stats.Fit, error) {
	if o.RAM == nil || solve.Dim == "" {
		return nil, errors.New("a fit needs a RAM to stay within, and a dimension to solve for")
	}
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	fit, c, err := q.fit(ctx, solve)
	if err != nil {
		return nil, err
	}
	return fit, c.Close()
}

// fit also returns the model at the sizes that it found.
func (q *question) fit(ctx context.Context, solve Solve) (*stats.Fit, *Compiled, error) {
	// No other value will supply a size that is missing, so that ends the search.
	searching, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	w := &walk{asked: q, ctx: searching, spec: q.spec, giveUp: giveUp}

	var fit *stats.Fit
	var err error
	solved := []string{solve.Dim}
	switch isOwn := slices.Contains(q.model.Dims(), solve.Dim) || q.spec.Mentioned()[solve.Dim]; {
	case solve.Dim == Context && !isOwn:
		fit, solved, err = w.fitContext(solve.Chunk)
	case solve.Chunk > 0 && solve.Dim == Context:
		err = errors.New(`the model has a dimension of its own named "context", so chunks do not apply`)
	case solve.Chunk > 0:
		err = errors.New("only the prompt of a context goes in chunks")
	default:
		fit, err = query.FitWithin(searching, w.totals, solve.Dim, *q.RAM)
	}
	if err != nil {
		return nil, nil, explain(ctx, cmp.Or(context.Cause(searching), err), solved)
	}

	found := map[string]int64{}
	for _, name := range solved {
		found[name] = fit.Dims[name]
	}
	if err := w.goTo(found); err != nil {
		return nil, nil, err
	}
	c := &Compiled{asked: q, now: w.now}
	q.limits().Check(fit)
	return fit, c, c.requireTarget(ctx)
}

// fitContext also returns the dimensions that it varied.
func (w *walk) fitContext(chunk int64) (*stats.Fit, []string, error) {
	if w.asked.log != nil {
		return nil, nil, errors.New("a file of traffic gives the lengths that a context is to find; leave it out")
	}
	lengths, err := sizes.ContextOf(w.asked.model.Language, w.spec, chunk)
	if err != nil {
		return nil, nil, err
	}
	w.spec = lengths.Spec
	solved := slices.Sorted(maps.Keys(lengths.At(0, 0)))
	reserved, err := w.reserveNoMore()
	if err != nil {
		return nil, nil, err
	}

	// A real conversation goes through both phases in one process, which keeps what the first left.
	lengths.Requests.OneProcess = w.asked.Traffic == stats.TrafficMixed
	lengths.Requests.Static = w.asked.Static
	serve := func(phases ...stats.Phase) (*stats.Report, error) {
		err := w.goTo(lengths.At(phases[0].PastTokens, phases[0].NewTokens))
		for _, next := range phases[1:] {
			if err == nil {
				err = w.replay(lengths.At(next.PastTokens, next.NewTokens))
			}
		}
		if err != nil {
			return nil, err
		}
		return w.now.Write(w.ctx, report.Totals, report.Findings{})
	}
	fit, err := query.FitContext(w.ctx, serve, lengths.Requests, *w.asked.RAM)
	if err != nil {
		return nil, solved, err
	}
	if lengths.Unused.Names() != nil {
		note := fmt.Sprintf("Solving for the context sets every length, so %v is not used.", lengths.Unused)
		fit.Notes = append(slices.Clip(fit.Notes), note)
	}
	if reserved != nil && fit.Fits {
		fit.MaxLength = fit.Value
		fit.How = fmt.Sprintf(reserved.Reserves, fit.Value)
	}
	return fit, solved, nil
}

// reserveNoMore keeps a runtime that would reserve a cache for the file's longest context from reserving more
// than each request has. It returns the setting that the user must then set to the answer, or nil if there is none.
func (w *walk) reserveNoMore() (*target.Setting, error) {
	setups, err := w.asked.setups()
	if err != nil {
		return nil, err
	}
	for _, setting := range setups[0].Runtime.Settings {
		_, isGiven := setups[0].Given[setting.Name]
		reserves := setting.Reserves != "" && setting.Default(w.asked.model.Graph) != setting.Default(nil)
		if reserves && !isGiven {
			q := *w.asked
			w.asked = &q
			return &setting, q.Set("set", setting.Name+"=1")
		}
	}
	return nil, nil
}
