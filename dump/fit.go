package dump

import (
	"cmp"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func layFit(p *page.Page, f *stats.Fit) {
	p.Section("%s", subject(&f.Header))
	switch {
	case !f.Fits:
		p.Section("No %s fits, not even %d", f.Dim, f.Smallest())
	case f.LimitedBy == stats.LimitedByModel:
		p.Section("The largest %s that fits is %d, limited by the model", f.Dim, f.Value)
	default:
		p.Section("The largest %s that fits is %d", f.Dim, f.Value)
	}
	budget, figure := "budget", "total"
	if f.BudgetOn == stats.OnRAM {
		budget, figure = "RAM budget", "RAM limit"
	}
	needed := f.NeededBytes()
	sayBudget(p, budget, needed, stats.NewBudget(f.BudgetBytes, needed))
	if bytes := cmp.Or(f.NextBytes, f.NextTotalBytes); bytes > 0 {
		value := cmp.Or(f.NextValue, f.Value+1)
		gap := ""
		if value > f.Value+1 {
			gap = ", the next that the model takes,"
		}
		p.Say("At %s=%d%s the %s is %s, which is %s over.",
			f.Dim, value, gap, figure, bytesize.Full(bytes), bytesize.Format(bytes-f.BudgetBytes))
	}
	layPhases(p, f)
	if f.RAM != nil {
		p.Section("%s", ramHeadline(&stats.Report{RAM: f.RAM}))
	}
	if f.BudgetOn == stats.OnRAM && f.RAM != nil {
		layParts(p, f.RAM.Parts, f.RAM.Bytes)
		sayKVCache(p, f.KVCache)
		for _, sentence := range []string{notCounted(f.RAM), f.RAM.Note} {
			if sentence != "" {
				p.Say("%s", sentence)
			}
		}
		return
	}
	p.Section("Total: %s, %s", bytesize.Full(f.TotalBytes), qualifier(f.TotalAccuracy))
	layParts(p, f.Parts, f.TotalBytes)
	sayKVCache(p, f.KVCache)
}

// layPhases sets the prompt of a context beside its generation.
func layPhases(p *page.Page, f *stats.Fit) {
	if len(f.Phases) == 0 {
		return
	}
	p.Section("")
	t := p.Table("Phase", ">Past tokens", ">New tokens", ">RAM", ">RAM limit", ">Total")
	for _, phase := range f.Phases {
		var ram, limit string
		if phase.RAM != nil {
			ram = bytesize.Format(phase.RAM.Bytes)
			limit = bytesize.Format(phase.RAM.LimitBytes)
		}
		past, tokens := bytesize.Commas(phase.PastTokens), bytesize.Commas(phase.NewTokens)
		t.Row(phase.Name, past, tokens, ram, limit, bytesize.Format(phase.TotalBytes))
	}
	switch gain := f.SmallerChunk; {
	case !f.Fits:
	case f.LimitedBy == stats.LimitedByModel:
		p.Say("Neither phase reaches the budget, so no chunk size gains any context.")
	case gain != nil:
		p.Say("The prompt limits the context. With --chunk %d it would be %s tokens, %s more.",
			gain.Chunk, bytesize.Commas(gain.Value), bytesize.Commas(gain.Value-f.Value))
	case f.LimitingPhase == stats.PhasePrompt:
		p.Say("The prompt limits the context, and smaller chunks would gain nothing.")
	default:
		p.Say("Generation limits the context, so no chunk size gains any.")
	}
}

// A fitRow's first seven columns are those of every release.
type fitRow struct {
	Dim      text   `csv:"dim"`
	Value    int64  `csv:"value"`
	Fits     bool   `csv:"fits"`
	Budget   int64  `csv:"budget_bytes"`
	Total    int64  `csv:"total_bytes"`
	Next     number `csv:"next_total_bytes"`
	Accuracy string `csv:"accuracy"`

	RAM           number `csv:"ram_bytes"`
	RAMLimit      number `csv:"ram_limit_bytes"`
	BudgetOn      text   `csv:"budget_on"`
	LimitedBy     text   `csv:"limited_by"`
	LimitingPhase text   `csv:"limiting_phase"`
	Prompt        number `csv:"prompt_bytes"` // the figure that the budget is on
	Generation    number `csv:"generation_bytes"`
}

func fitRows(f *stats.Fit) []fitRow {
	row := fitRow{
		Dim:           text(f.Dim),
		Value:         f.Value,
		Fits:          f.Fits,
		Budget:        f.BudgetBytes,
		Total:         f.TotalBytes,
		Next:          unlessZero(f.NextTotalBytes),
		Accuracy:      f.TotalAccuracy.String(),
		BudgetOn:      text(f.BudgetOn),
		LimitedBy:     text(f.LimitedBy),
		LimitingPhase: text(f.LimitingPhase),
	}
	if f.RAM != nil {
		row.RAM = unlessZero(f.RAM.Bytes)
		row.RAMLimit = unlessZero(f.RAM.LimitBytes)
	}
	for _, phase := range f.Phases {
		bytes := phase.TotalBytes
		if f.BudgetOn == stats.OnRAM && phase.RAM != nil {
			bytes = phase.RAM.LimitBytes
		}
		if phase.Name == stats.PhasePrompt {
			row.Prompt = unlessZero(bytes)
		} else {
			row.Generation = unlessZero(bytes)
		}
	}
	return []fitRow{row}
}
