package memstat

import (
	"context"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// Report says how much RAM the model takes, why, and how to lower it.
func (m *Model) Report(ctx context.Context, o Options) (*stats.Report, error) {
	q, err := m.ask(o)
	if err != nil {
		return nil, err
	}
	// Where it is sure which runtime is the model's own, the others need not wait for that one. Those of a large model wait anyway.
	var others func() []stats.OtherRuntime
	if setups, err := q.setups(); err == nil && q.showsOthers() && !q.mayFallBack(nil) && !q.model.IsLarge() {
		compile := func(ctx context.Context, s report.Setup) (*report.Scenario, error) {
			return report.New(ctx, q.model, s, q.spec)
		}
		others = start(q, func() []stats.OtherRuntime { return q.runtimesBut(ctx, setups[0].Runtime, compile) })
		defer others() // so that nothing reads the model after an error
	}
	c, err := q.compile(ctx)
	if err != nil {
		return nil, Explain(ctx, err)
	}
	c.others = others
	r, err := c.gatedReport(ctx)
	if err != nil {
		return nil, err
	}
	return r, c.Close()
}

// Report is [Model.Report] for several models in one process. The same model twice is two sessions.
// A dimension or a shape is for one of them if its file's name, without the extension, and a colon come first.
// Files of one name also go by the part of their paths that differs.
// An error names the file that it is about.
func Report(ctx context.Context, models []*Model, o Options) (*stats.Report, error) {
	if len(models) == 0 {
		return nil, errors.New("there is no model to report on")
	}
	questions, err := askAll(models, o)
	if err != nil {
		return nil, err
	}
	var scenarios []*report.Scenario
	var reports []*stats.Report
	for _, q := range questions {
		s, r, err := q.reportOnOne(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", q.model.Path, err)
		}
		scenarios, reports = append(scenarios, s), append(reports, r)
	}
	r, err := report.Together(ctx, scenarios, reports)
	if err == nil {
		o.limits().Check(r)
	}
	return r, err
}

// reportOnOne reports on one of a process's models. Its limits are for the process, so they are not checked.
func (q *question) reportOnOne(ctx context.Context) (*report.Scenario, *stats.Report, error) {
	q.OtherRuntimes = false
	c, err := q.compile(ctx)
	if err != nil {
		return nil, nil, Explain(ctx, err)
	}
	r, err := c.report(ctx)
	if err != nil {
		return nil, nil, err
	}
	return c.now, r, c.Close()
}

// Report is [Model.Report] at the present sizes.
func (c *Compiled) Report() (*stats.Report, error) { return c.gatedReport(context.Background()) }

func (c *Compiled) gatedReport(ctx context.Context) (*stats.Report, error) {
	r, err := c.report(ctx)
	if err == nil {
		c.asked.limits().Check(r)
	}
	return r, err
}

func (c *Compiled) report(ctx context.Context) (*stats.Report, error) {
	if c.asked.RAM != nil {
		if err := c.requireTarget(ctx); err != nil {
			return nil, err
		}
	}
	var found report.Findings
	if c.asked.showsOthers() {
		found.Others = start(c.asked, func() []stats.OtherRuntime { return c.otherRuntimes(ctx) })
		defer found.Others() // so that nothing reads the model after an error
	}
	if c.asked.SkipAdvice {
		return c.now.Write(ctx, report.Figures, found)
	}
	found.Lead = func() ([]stats.Advice, error) {
		settings, err := tune.Lead(ctx, c.now)
		if err != nil && !errors.Is(err, source.ErrClosed) { // a closed model still has its figures
			return nil, err
		}
		// A copy is offered only where tensors take much of the RAM, and it then saves more than settings do.
		rewrite, err := shrinkAdvice(ctx, c.now)
		return append(rewrite, settings...), err
	}
	return c.now.Write(ctx, report.Advice, found)
}

// Totals is a quicker report with the same totals and RAM, but with no search for the best plan, no tensors and no advice.
func (c *Compiled) Totals(ctx context.Context) (*stats.Report, error) {
	return c.now.Write(ctx, report.Totals, report.Findings{})
}

func (q *question) showsOthers() bool { return q.OtherRuntimes && q.Target == "" }

func (c *Compiled) otherRuntimes(ctx context.Context) []stats.OtherRuntime {
	if c.others != nil {
		return c.others()
	}
	return c.asked.runtimesBut(ctx, c.now.Runtime, c.now.With)
}

// A compiler makes a fresh process of one model, at sizes that it knows.
type compiler func(context.Context, report.Setup) (*report.Scenario, error)

// runtimesBut returns the RAM on each other runtime that reads the model and has a figure for it.
// They get none of the options that belong to one runtime.
func (q *question) runtimesBut(ctx context.Context, own *target.Runtime, compile compiler) (others []stats.OtherRuntime) {
	q = new(*q)
	q.Settings, q.Precision, q.Sockets = nil, "", 1
	q.Planner, q.Reorder, q.DisablePasses = "runtime", false, nil
	for _, runtime := range all.For(q.model.Format()) {
		setup, err := q.setup(runtime)
		if err != nil || runtime == own {
			continue
		}
		s, err := compile(ctx, setup)
		if err != nil {
			continue
		}
		if ram, err := s.RAM(ctx); err == nil {
			others = append(others, stats.OtherRuntime{Target: runtime.Name, RAM: ram, Loads: s.Program.Rejected == ""})
		}
	}
	return others
}

// requireTarget refuses a gate on the RAM of a file that no one runtime owns, unless the runtime is named.
func (c *Compiled) requireTarget(ctx context.Context) error {
	if header := c.now.Header(); !header.NeedsTarget() {
		return nil
	}
	own, err := c.now.RAM(ctx)
	if err != nil {
		return err
	}
	var choices []string
	for _, r := range append([]stats.OtherRuntime{{Target: c.now.Runtime.Name, RAM: own}}, c.otherRuntimes(ctx)...) {
		choices = append(choices, fmt.Sprintf("--target %s (%s)", r.Target, bytesize.Format(r.RAM.Bytes)))
	}
	return &Error{
		Kind:  KindNeedsTarget,
		Err:   fmt.Errorf("an ONNX file runs on several runtimes, so a gate on its RAM needs one: add %s", target.Or(choices)),
		Flags: []string{"--target=" + c.now.Runtime.Name},
	}
}

// Passes compiles the model again, and returns what each pass did to its nodes and to its peak.
func (c *Compiled) Passes(ctx context.Context) (*stats.Passes, error) {
	if c.now.Model.Graph == nil {
		return nil, errors.New("a lifetime list has no graph for passes to change; give a model")
	}
	if c.now.Runtime.Passes == nil {
		return nil, noPasses(c.now.Runtime)
	}
	return c.now.Passes(ctx)
}
