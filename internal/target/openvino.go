package target

import (
	"errors"

	"github.com/memstat/memstat/internal/graph"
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
	pass.Result
	Nodes   int
	Regions []Region
}

// checkPasses makes the runner verify the graph after each pass. Tests set it.
var checkPasses = false

// lowerOpenVINO compiles the graph as OpenVINO's CPU plugin does.
func lowerOpenVINO(p *Program) error {
	u := pass.New(&p.Inferred, pass.Options{
		Precision: p.Precision, Disable: p.DisablePasses, Compiled: p.Model.Format == graph.ExecGraph,
		Library: kernel.Library, Builtin: kernel.Builtin, Debug: p.Debug, Check: checkPasses, Arrange: p.arrange,
	})
	if u.Compiled && p.Precision != graph.Undefined {
		return errors.New("an execution graph has its precision already; open the model itself to try another")
	}
	if p.MeasurePasses {
		p.Passes = &Passes{LibraryFolds: u.LibraryFolds, BuiltinFolds: u.BuiltinFolds}
		u.After = func(r pass.Result) {
			trial := &Program{Options: p.Options, Inferred: p.Inferred}
			trial.layOut(u)
			p.Passes.Rows = append(p.Passes.Rows, PassRow{r, trial.CompiledNodes(), trial.Regions})
		}
		u.After(pass.Result{Name: "(as read)"})
	}
	if err := u.Run(); err != nil {
		return err
	}
	p.Values = append(p.Values, u.Made...)
	p.layOut(u)
	p.cacheWeights(isLLM(p.Model.Graph))
	p.Scratch = largestScratch(p.Graph)
	return nil
}
