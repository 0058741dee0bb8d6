package target

import (
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/pass"
)

// Passes is what each pass did to a program, and what folding constants took.
type Passes struct {
	Rows                       []PassRow // the first is the model as read
	LibraryFolds, BuiltinFolds pass.Folds
}

// PassRow is the state of a program after one pass.
type PassRow struct {
	pass.Outcome
	Nodes   int
	Regions []Region
}

// NewUnit returns the unit in which a runtime's passes change p's graph.
func (p *Program) NewUnit() *pass.Unit {
	return pass.New(&p.Inferred, pass.Options{
		Disable: p.DisablePasses,
		Library: kernel.Library,
		Builtin: kernel.Builtin,
		Debug:   p.Debug,
		Check:   p.CheckPasses,
	})
}

// Measure records the graph as it is now and after each of u's passes, if the options ask for that.
// makeRegions gives a trial program the steps and regions of the graph as it stands.
func (p *Program) Measure(u *pass.Unit, makeRegions func(trial *Program)) {
	if !p.MeasurePasses {
		return
	}
	p.Passes = &Passes{LibraryFolds: u.LibraryFolds, BuiltinFolds: u.BuiltinFolds}
	u.After = func(result pass.Outcome) {
		trial := &Program{Options: p.Options, Settings: p.Settings, Model: p.Model, Inferred: p.Inferred, Pools: p.Pools}
		makeRegions(trial)
		p.Passes.Rows = append(p.Passes.Rows, PassRow{result, trial.CompiledNodes(), trial.Regions})
	}
	u.After(pass.Outcome{Name: "(as read)"})
}
