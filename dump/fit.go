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
	if f.RAM == nil {
		return
	}
	p.Say("%s", verdictOf("RAM", f.RAM.LimitBytes, stats.NewBudget(f.BudgetBytes, f.RAM.LimitBytes), f.Decide()).Text)
	if bytes, value := f.NextBytes, f.NextValue; bytes > 0 {
		gap := ""
		if value > f.Value+1 {
			gap = ", the next that the model takes,"
		}
		p.Say("At %s=%d%s the limit is %s, which is %s over.",
			f.Dim, value, gap, bytesize.Full(bytes), bytesize.Format(bytes-f.BudgetBytes))
	}
	if f.How != "" {
		p.Say("The runtime reserves its whole cache at once, so this holds only with max_length set to %d:", f.MaxLength)
		p.Code(f.How)
	}
	layPhases(p, f)
	p.Section("%s", ramHeadline(&stats.Report{RAM: f.RAM}))
	layRAMParts(p, f.RAM)
	sayKVCache(p, f.KVCache)
	for _, sentence := range []string{notCounted(f.RAM), f.RAM.Note} {
		if sentence != "" {
			p.Say("%s", sentence)
		}
	}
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
		p.Say("The prompt limits the context.")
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
	Prompt        number `csv:"prompt_bytes"` // the RAM's limit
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
		bytes := cmp.Or(phase.RAM, &stats.RAM{}).LimitBytes
		if phase.Name == stats.PhasePrompt {
			row.Prompt = unlessZero(bytes)
		} else {
			row.Generation = unlessZero(bytes)
		}
	}
	return []fitRow{row}
}
