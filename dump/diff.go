package dump

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func layDiff(p *page.Page, d *stats.Diff) {
	if len(d.Options) > 0 {
		p.Section("The two sides were compiled in different ways")
		t := p.Table("Option", "Old", "New")
		for _, o := range d.Options {
			t.Row(o.Name, o.Old, o.New)
		}
	}
	figures := append([]stats.Change{d.Total}, d.Figures...)
	headline := growthText("total", d.Total)
	if d.RAM != nil {
		figures = slices.Insert(figures, 0, *d.RAM)
		ram := *d.RAM
		ram.OldBytes -= d.CodeSavedBytes
		headline = growthText("RAM", ram)
	}
	if d.CodeSavedBytes > 0 {
		headline += ", apart from library code"
	}
	if d.NotCounted != nil {
		headline += ", as far as it is counted"
	}
	p.Section("%s", headline)
	p.Say("Old: %s", subject(&d.Old))
	p.Say("New: %s", subject(&d.New))
	if d.CodeSavedBytes > 0 {
		p.Say("The estimate of library code fell by %s. It is too rough to count as a saving.", bytesize.Format(d.CodeSavedBytes))
	}
	if d.NotCounted != nil {
		p.Say("%s", notCounted(&stats.RAM{NotCounted: d.NotCounted}))
	}
	decision := *cmp.Or(d.Gate, &stats.Decision{Answer: stats.Yes})
	if d.RAMBudget != nil {
		p.Say("%s", verdictOf("RAM growth limit", d.RAM.NewBytes, d.RAMBudget, decision).Text)
	}
	if d.Budget != nil {
		p.Say("%s", verdictOf("growth limit", d.Total.NewBytes, d.Budget, decision).Text)
	}

	p.Section("")
	t := p.Table("Figure", ">Old", ">New", ">Change", ">%", "Accuracy")
	for i, c := range figures {
		if i == 0 || max(c.OldBytes, c.NewBytes) > 0 {
			t.Row(c.Name, bytesize.Format(c.OldBytes), bytesize.Format(c.NewBytes),
				signed(c.Growth()), signedPercent(c.Growth(), c.OldBytes), c.Accuracy.String())
		}
	}
	if len(d.Tensors) > 0 {
		layTensorChanges(p, d.Tensors)
	}
}

func growthText(name string, c stats.Change) string {
	switch growth := c.Growth(); {
	case growth > 0:
		return fmt.Sprintf("The %s grew by %s", name, bytesize.Full(growth))
	case growth < 0:
		return fmt.Sprintf("The %s shrank by %s", name, bytesize.Full(-growth))
	}
	return fmt.Sprintf("The %s is unchanged", name)
}

func layTensorChanges(p *page.Page, changes []stats.TensorChange) {
	p.Section("Tensors responsible")
	t := p.Table("Tensor", ">Old", ">New", "Accuracy", "What changed")
	t.Whole = true
	rows := 12
	if counting := slices.IndexFunc(changes, func(c stats.TensorChange) bool { return !c.Counts }); counting > 0 {
		rows = min(rows, counting)
	}
	for _, c := range top(p, changes, rows) {
		reason := c.Reason
		if !c.Counts {
			reason += " (off the peak)"
		}
		name := page.Elide(c.Name, 40)
		t.Row(name, bytesize.Format(c.OldBytes), bytesize.Format(c.NewBytes), caveat(c.Accuracy), reason)
	}
}
