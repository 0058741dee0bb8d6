package dump

import (
	"cmp"
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// A comparison draws several RAMs as bars on one scale. A part has the same colour in each.
type comparison struct {
	Title  string
	Bars   []bar
	Parts  []string // by colour
	Scale  int64    // the highest limit
	Remark string
	Advice template.HTML

	// These are a copy's.
	Table, Changes template.HTML
	Charts         bool // each pane's live bytes are drawn side by side
}

// A bar is one RAM, and then what its limit adds.
type bar struct {
	Name string
	RAM  *stats.RAM
	// Parts are in the order of the comparison's, and have no bytes where this RAM lacks one.
	Parts   []stats.Figure
	Allowed int64
}

// compare gives the parts that the page has coloured already the same colours again.
func compare(title string, coloured []stats.Figure, bars []bar) *comparison {
	c := &comparison{Title: title, Bars: bars}

	// Every part gets a place, with the most bytes that it has in any bar.
	all := slices.Clone(coloured)
	for _, b := range bars {
		c.Scale = max(c.Scale, b.RAM.LimitBytes)
		for _, part := range b.RAM.Parts {
			if at := slices.IndexFunc(all, named(part.Name)); at >= 0 {
				all[at].Bytes = max(all[at].Bytes, part.Bytes)
			} else if part.Bytes > 0 {
				all = append(all, part)
			}
		}
	}

	// If there are too few colours, the smallest parts share the last.
	all = largestParts(all, partColours)
	for i := range bars {
		b := &bars[i]
		b.Allowed = b.RAM.LimitBytes - b.RAM.Bytes
		for _, part := range all {
			b.Parts = append(b.Parts, stats.Figure{Name: part.Name})
		}
		for _, part := range b.RAM.Parts {
			if at := slices.IndexFunc(all, named(part.Name)); at >= 0 {
				b.Parts[at].Bytes += part.Bytes
			} else if part.Bytes > 0 {
				b.Parts[len(all)-1].Bytes += part.Bytes
			}
		}
	}
	for _, part := range all {
		c.Parts = append(c.Parts, part.Name)
	}
	return c
}

func named(name string) func(stats.Figure) bool {
	return func(f stats.Figure) bool { return f.Name == name }
}

// setModels gives each model of a process a bar and a pane.
func (doc *document) setModels(process *stats.Report) {
	var bars []bar
	seen := map[string]int{}
	for _, m := range process.Models {
		name := nameWithin(process, m)
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, seen[name])
		}
		bars = append(bars, bar{Name: name, RAM: m.RAM})
		doc.addPane(name, m)
	}
	doc.Comparison = compare("Each model in a process of its own", doc.Answer.Parts, bars)
	doc.Comparison.Advice = fragment(func(p *page.Page) { layAdvice(p, adviceOnModels(process)) })
	doc.Comparison.Remark = "These do not add up to the figures above: one process pays once for what its models share."
}

// setShrink sets a copy beside its original.
func (doc *document) setShrink(s *stats.Shrink) error {
	for _, r := range []*stats.Report{s.Original, s.Copy} {
		if err := cmp.Or(r, &stats.Report{}).CheckValid(); err != nil {
			return err
		}
	}
	doc.Warnings = s.Warnings
	doc.Headline = strings.SplitAfter(shrinkHeadline(s), ". ")
	doc.Answer = &answer{Advice: fragment(func(p *page.Page) { layAdvice(p, s.Advice) }), Notes: plainNotes(&s.Header)}
	doc.Answer.setRAM(&s.After)
	doc.Answer.Verdicts = append(doc.Answer.Verdicts, verdictsOnCopy(s)...)
	doc.addPane("Original", s.Original)

	if s.Saves() {
		doc.Comparison = compare("Before and after", nil, []bar{{Name: "Original", RAM: &s.Before}, {Name: "Copy", RAM: &s.After}})
		doc.Comparison.Table = fragment(func(p *page.Page) { layBeforeAndAfter(p, doc.Comparison.Bars[0], doc.Comparison.Bars[1]) })
		doc.addPane("Copy", s.Copy)
	} else {
		doc.Comparison = compare("Where it goes", nil, []bar{{Name: "Original", RAM: &s.Before}})
	}
	doc.Comparison.Changes = fragment(func(p *page.Page) {
		layChanges(p, s)
		if s.Output == "" {
			p.Say("No copy was written.")
		} else {
			p.Say("Wrote %s", s.Output)
		}
	})
	doc.Comparison.Charts = len(doc.Panes) > 1
	doc.Shown = len(doc.Panes) - 1
	return nil
}

// layBeforeAndAfter says how each part of the RAM has changed.
func layBeforeAndAfter(p *page.Page, before, after bar) {
	p.Section("")
	t := p.Table("Part", ">Original", ">Copy", ">Change")
	row := func(name string, was, is int64) {
		change := ""
		if is != was {
			change = signed(is - was)
		}
		t.Row(name, bytesize.Format(was), bytesize.Format(is), change)
	}
	for i, part := range before.Parts {
		row(part.Name, part.Bytes, after.Parts[i].Bytes)
	}
	row("RAM", before.RAM.Bytes, after.RAM.Bytes)
	row(capitalise(limitName(after.RAM)), before.RAM.LimitBytes, after.RAM.LimitBytes)
}
