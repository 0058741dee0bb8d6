package dump

import (
	"cmp"
	"fmt"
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

// ramVerdict sets a RAM against its budget. It never says that a model fits unless that is known.
func ramVerdict(ram *stats.RAM, loads *bool, b *stats.Budget) string {
	allowed := bytesize.Full(b.AllowedBytes)
	switch {
	case loads != nil && !*loads:
		return fmt.Sprintf("It does not pass the RAM of %s, since the runtime would not run it.", allowed)
	case !b.Exceeded() && len(ram.NotCounted) > 0:
		return fmt.Sprintf("What is counted is within the RAM of %s, but the whole may not be.", allowed)
	}
	return budgetText("RAM", ram.LimitBytes, b)
}

// layRAM opens a report with its RAM, the verdicts on it, and its parts.
func layRAM(p *page.Page, r *stats.Report) {
	p.Section("%s", ramHeadline(r))
	p.Say("%s", subject(&r.Header)+changedOptions(r))
	if sentence := notCounted(r.RAM); sentence != "" {
		p.Say("%s", sentence)
	}
	if r.RAMBudget != nil {
		p.Say("%s", ramVerdict(r.RAM, r.Loads, r.RAMBudget))
	}
	if r.FileBytes != nil {
		sayBudget(p, "flash", *r.FileBytes, r.FlashBudget)
	}
	layParts(p, r.RAM.Parts, r.RAM.Bytes)
	sayKVCache(p, r.KVCache)
	if r.RAM.Note != "" {
		p.Say("%s", r.RAM.Note)
	}
	for _, other := range r.Others {
		p.Say("%s", otherRuntime(other))
	}
}

// changedOptions ends a report's subject with the number of requests that it serves at once.
func changedOptions(r *stats.Report) string {
	if len(r.Streams) < 2 {
		return ""
	}
	return fmt.Sprintf(", %d requests at once", len(r.Streams))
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
		for _, f := range ram.Parts {
			rows = append(rows, figureRow("ram_part", f.Name, f.Bytes, f.Accuracy))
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
