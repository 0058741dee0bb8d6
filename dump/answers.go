package dump

import (
	"fmt"
	"slices"
	"time"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func layPasses(p *page.Page, r *stats.Passes) {
	p.Section("%s", subject(&r.Header))
	p.Section("The graph after each pass")
	t := p.Table("Pass", ">Nodes", ">Change", ">Peak", ">Change", "Accuracy", ">Time")
	for i, pass := range r.Passes {
		before := r.Passes[max(0, i-1)]
		var nodes, peak, growth, elapsed string
		if pass.Nodes != before.Nodes {
			nodes = fmt.Sprintf("%+d", pass.Nodes-before.Nodes)
		}
		if pass.PeakBytes >= 0 {
			peak = bytesize.Format(pass.PeakBytes)
			if before.PeakBytes >= 0 && pass.PeakBytes != before.PeakBytes {
				growth = signed(pass.PeakBytes - before.PeakBytes)
			}
		}
		if pass.Disabled {
			elapsed = "disabled"
		} else if pass.Time > 0 {
			elapsed = milliseconds(pass.Time)
		}
		t.Row(pass.Name, bytesize.Commas(pass.Nodes), nodes, peak, growth, caveat(pass.Accuracy), elapsed)
	}
	layFolds(p, "library", r.FoldLibrary)
	layFolds(p, "built-in", r.FoldBuiltin)
}

func layFolds(p *page.Page, kernels string, folds []stats.Fold) {
	if len(folds) == 0 {
		p.Section("Constants folded by %s kernels: none", kernels)
		return
	}
	p.Section("Constants folded by %s kernels", kernels)
	t := p.Table("Operator", ">Calls", ">Time")
	for _, f := range folds {
		t.Row(f.Op, bytesize.Commas(f.Calls), milliseconds(f.Time))
	}
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.3f ms", 1e3*d.Seconds()) }

func layPlan(p *page.Page, r *stats.Plan) {
	p.Section("%s", subject(&r.Header))
	p.Section("An arena for %s, %s", bytesize.Count(r.Regions, "region"), qualifier(r.Accuracy))
	layPlans(p, r.LowerBoundBytes, r.BestBytes, r.RuntimeBytes, r.Optimal)
	p.Section("")
	if saved := r.RuntimeBytes - r.BestBytes; saved > 0 {
		p.Say("The plan saves %s, %s of the runtime's.", bytesize.Full(saved), bytesize.Percent(saved, r.RuntimeBytes))
	}
	if ram := r.RAM; ram != nil {
		p.Say("RAM with the plan: %s. %s: %s.",
			bytesize.Format(ram.Bytes), capitalise(limitName(ram)), bytesize.Full(ram.LimitBytes))
		if sentence := notCounted(ram); sentence != "" {
			p.Say("%s", sentence)
		}
		if r.RAMBudget != nil {
			p.Say("%s", verdictOf("RAM", ram.LimitBytes, r.RAMBudget, r.DecideOn(ram, r.Loads, r.RAMBudget.AllowedBytes)).Text)
		}
	}
	sayBudget(p, "capacity", r.BestBytes, r.Budget)
	if r.Infeasible {
		p.Say("It is proved that no plan fits.")
	} else if r.Budget != nil && r.Budget.ExcessBytes > 0 {
		p.Say("A plan that fits may exist: the search ended before it could tell.")
	}
	if r.Output != "" {
		p.Say("Wrote %s", r.Output)
	}
}

func layVerdict(p *page.Page, v *stats.Verdict) {
	p.Section("%s", subject(&v.Header))
	if !v.Valid {
		p.Section("The plan is not valid")
		p.Say("%s.", capitalise(v.Fault))
		return
	}
	p.Section("The plan is valid")
	regions := bytesize.Count(v.Regions, "region")
	bound := bytesize.Count(v.LowerBoundBytes, "byte")
	p.Say("%s in an arena of %s; the lower bound is %s.", regions, bytesize.Full(v.ArenaBytes), bound)
	sayBudget(p, "capacity", v.ArenaBytes, v.Budget)
}

func layRun(p *page.Page, r *stats.Run) {
	p.Section("%s", subject(&r.Header))
	verb := "Ran"
	if r.Dry {
		verb = "Found every tensor intact in a dry run of"
	}
	p.Section("%s %s on %s", verb, bytesize.Count(r.Requests, "request"), bytesize.Count(r.Streams, "stream"))
	t := p.Table("Part", ">Predicted", ">Held", ">Difference", "Prediction")
	for _, c := range predictions(r) {
		t.Row(c.Name, bytesize.Format(c.OldBytes), bytesize.Format(c.NewBytes), signed(c.Growth()), c.Accuracy.String())
	}
	if r.PeakResidentBytes > 0 {
		p.Say("The process's peak resident memory was %s.", bytesize.Format(r.PeakResidentBytes))
	}
	p.Section("")
	t = p.Table("Output", "Type", ">Bytes")
	for _, x := range top(p, r.Outputs, 20) {
		t.Row(x.Name, typeText(x), bytesize.Commas(x.Bytes))
	}
}

// predictions pairs each predicted part, as the old size, with what was held. The last is the total.
func predictions(r *stats.Run) (pairs []stats.Change) {
	total := stats.Change{Name: "total"}
	for _, f := range r.Predicted {
		c := stats.Change{Name: f.Name, OldBytes: f.Bytes, Accuracy: f.Accuracy}
		if i := slices.IndexFunc(r.Held, func(h stats.Figure) bool { return h.Name == f.Name }); i >= 0 {
			c.NewBytes = r.Held[i].Bytes
		}
		total.OldBytes += c.OldBytes
		total.NewBytes += c.NewBytes
		total.Accuracy = max(total.Accuracy, c.Accuracy)
		pairs = append(pairs, c)
	}
	return append(pairs, total)
}
