package dump

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// ramHeadline is the first line of a report that has a RAM.
func ramHeadline(r *stats.Report) string {
	line := fmt.Sprintf("RAM: %s, %s.", bytesize.Format(r.RAM.Bytes), qualifier(r.RAM.Accuracy))
	line += fmt.Sprintf(" %s: %s.", capitalise(limitName(r.RAM)), bytesize.Full(r.RAM.LimitBytes))
	if r.InFlash && r.FileBytes != nil {
		line += fmt.Sprintf(" Flash: %s.", bytesize.Format(*r.FileBytes))
	}
	return line
}

func limitName(ram *stats.RAM) string { return cmp.Or(ram.LimitName, "limit to set") }

// notCounted says what a RAM leaves out, or is empty.
func notCounted(ram *stats.RAM) string {
	if len(ram.NotCounted) == 0 {
		return ""
	}
	return "Not counted: " + strings.Join(ram.NotCounted, " and ") + "."
}

// A verdict says how a figure stands against what was allowed.
type verdict struct {
	Text   string
	Passes bool
}

// verdictOf words a gate's decision on one limit, such as the "RAM". Only a yes says that the model is within it.
func verdictOf(limit string, needed int64, b *stats.Budget, d stats.Decision) verdict {
	if d.Answer == stats.Yes || d.Answer == stats.No && b.Exceeded() {
		return verdict{budgetText(limit, needed, b), d.Answer == stats.Yes}
	}
	why, _, _ := strings.Cut(d.Reason, ";") // the remedy is for the error, and any warning stands above
	why, _, _ = strings.Cut(why, ":")
	return verdict{Text: fmt.Sprintf("It does not pass the %s of %s: %s.", limit, bytesize.Full(b.AllowedBytes), why)}
}

// verdictsOn returns what the gate says of each limit that a report was held to.
func verdictsOn(r *stats.Report) (verdicts []verdict) {
	if r.RAMBudget != nil {
		verdicts = append(verdicts, verdictOf("RAM", r.RAM.LimitBytes, r.RAMBudget, r.DecideRAM()))
	}
	if r.FlashBudget != nil {
		verdicts = append(verdicts, verdictOf("flash", *r.FileBytes, r.FlashBudget, r.DecideFlash()))
	}
	if r.Budget != nil {
		verdicts = append(verdicts, verdict{budgetText("budget", r.TotalBytes, r.Budget), !r.Budget.Exceeded()})
	}

	// A gate also refuses a limit that the report has no figure for.
	refused := r.Gate != nil && r.Gate.Answer != stats.Yes
	if refused && !slices.ContainsFunc(verdicts, func(v verdict) bool { return !v.Passes }) {
		verdicts = append(verdicts, verdict{Text: "It does not pass: " + r.Gate.Reason + "."})
	}
	return verdicts
}

// layRAM opens a report with its RAM, the verdicts on it, and its parts.
func layRAM(p *page.Page, r *stats.Report) {
	p.Section("%s", ramHeadline(r))
	p.Say("%s", subject(&r.Header)+changedOptions(r))
	if sentence := notCounted(r.RAM); sentence != "" {
		p.Say("%s", sentence)
	}
	for _, v := range verdictsOn(r) {
		p.Say("%s", v.Text)
	}
	layRAMParts(p, r.RAM)
	sayKVCache(p, r.KVCache)
	if sentence := limitIfFixed(r); sentence != "" {
		p.Say("%s", sentence)
	}
	for _, remark := range remarksOn(r) {
		p.Say("%s", remark)
	}
}

// layRAMParts adds up the RAM from its parts, and then the limit from its allowances, in one table.
func layRAMParts(p *page.Page, ram *stats.RAM) {
	t := p.Table("Part", ">Size", ">Share", "Accuracy, or what narrows it")
	t.Whole = true
	for _, part := range ram.Parts {
		t.Row(part.Name, bytesize.Format(part.Bytes), bytesize.Percent(part.Bytes, ram.Bytes), part.Accuracy.String())
	}
	for _, a := range ram.Allowances {
		t.Row("+ "+a.Name, bytesize.Format(a.Bytes), "", a.Narrow)
	}
}

// limitIfFixed says what the limit would be under fixed traffic, or is empty if that is no lower.
func limitIfFixed(r *stats.Report) string {
	if r.FixedLimitBytes == 0 {
		return ""
	}
	const format = "The limit holds for any mix of sizes up to these. With --traffic fixed it is %s."
	return fmt.Sprintf(format, bytesize.Format(r.FixedLimitBytes))
}

// remarksOn returns the sentences that follow the parts of a report's RAM.
func remarksOn(r *stats.Report) (remarks []string) {
	if r.RAM.Note != "" {
		remarks = append(remarks, r.RAM.Note)
	}
	if r.WhatIf != nil {
		const format = "That is for the file as it is. If the runtime worked as you asked, the RAM would be %s, and the %s %s."
		ram, limit := bytesize.Format(r.WhatIf.Bytes), bytesize.Format(r.WhatIf.LimitBytes)
		remarks = append(remarks, fmt.Sprintf(format, ram, limitName(r.WhatIf), limit))
	}
	for _, other := range r.Others {
		remarks = append(remarks, otherRuntime(other))
	}
	return remarks
}

// layModels lists the models of a process.
func layModels(p *page.Page, r *stats.Report) {
	p.Section("Each model in a process of its own")
	t := p.Table("Model", "Target", ">RAM", ">Limit", ">Activations")
	for _, m := range r.Models {
		var activations string
		if m.Activations != nil {
			activations = bytesize.Format(m.Activations.RuntimeBytes)
		}
		t.Row(nameWithin(r, m), m.Target, bytesize.Format(m.RAM.Bytes), bytesize.Format(m.RAM.LimitBytes), activations)
	}
	for _, best := range adviceOnModels(r) {
		layAdvice(p, []stats.Advice{best})
	}
}

// nameWithin names one model of a process by its file, with the folder if another file has the same name.
func nameWithin(process, m *stats.Report) string {
	name := fileName(&m.Header)
	isNamesake := func(other *stats.Report) bool { return other.File != m.File && fileName(&other.Header) == name }
	if slices.ContainsFunc(process.Models, isNamesake) {
		return m.File
	}
	return name
}

// adviceOnModels returns the best saving on each model of a process.
func adviceOnModels(r *stats.Report) (advice []stats.Advice) {
	for _, m := range r.Models {
		if len(m.Advice) > 0 && (m.Advice[0].SavedBytes > 0 || m.Advice[0].Command != "") {
			best := m.Advice[0]
			best.Text = nameWithin(r, m) + ": " + best.Text
			advice = append(advice, best)
		}
	}
	return advice
}

// changedOptions ends a report's subject with the number of requests that it serves at once, and where they come from.
func changedOptions(r *stats.Report) string {
	if r.Options == nil {
		return ""
	}
	var words string
	if r.StreamsCount > 1 {
		words = fmt.Sprintf(", %d requests at once", r.StreamsCount)
	}
	if r.Traffic != "" && r.Traffic != stats.TrafficMixed && r.Traffic != stats.TrafficFixed {
		words += ", the largest request in " + filepath.Base(r.Traffic)
	}
	return words
}

func otherRuntime(other stats.OtherRuntime) string {
	if !other.Loads {
		return fmt.Sprintf("With --target %s: that runtime would not load the model.", other.Target)
	}
	return fmt.Sprintf("With --target %s: RAM %s, %s %s.", other.Target,
		bytesize.Format(other.RAM.Bytes), limitName(&other.RAM), bytesize.Format(other.RAM.LimitBytes))
}

func ramRows(r *stats.Report) (rows []reportRow) {
	if ram := r.RAM; ram != nil {
		rows = append(rows,
			figureRow("ram", "ram", ram.Bytes, ram.Accuracy),
			figureRow("ram", "limit", ram.LimitBytes, ram.Accuracy),
			figureRow("ram", "load", ram.LoadBytes, ram.Accuracy),
			figureRow("ram", "anonymous", ram.AnonymousBytes, ram.Accuracy))
		if ram.RestBytes > 0 {
			rows = append(rows, figureRow("ram", "rest", ram.RestBytes, ram.Accuracy))
		}
		for _, f := range ram.Parts {
			rows = append(rows, figureRow("ram_part", f.Name, f.Bytes, f.Accuracy))
		}
		for _, a := range ram.Allowances {
			rows = append(rows, figureRow("allowance", a.Name, a.Bytes, stats.Estimate))
		}
		for _, m := range r.Models {
			rows = append(rows, figureRow("model", nameWithin(r, m), m.RAM.Bytes, m.RAM.Accuracy))
		}
		rows = append(rows, budgetRows("ram_budget", r.RAMBudget, ram.Accuracy)...)
	}
	if r.FileBytes != nil {
		rows = append(rows, figureRow("file", "file", *r.FileBytes, stats.Exact))
		rows = append(rows, budgetRows("flash_budget", r.FlashBudget, stats.Exact)...)
	}
	return rows
}

func budgetRows(section string, b *stats.Budget, accuracy stats.Accuracy) []reportRow {
	if b == nil {
		return nil
	}
	return []reportRow{
		figureRow(section, "allowed", b.AllowedBytes, stats.Exact),
		figureRow(section, "excess", b.ExcessBytes, accuracy),
	}
}
