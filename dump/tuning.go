package dump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func layTuning(p *page.Page, t *stats.Tuning) {
	if len(t.Options) == 0 {
		p.Section("No runtime would load %s", subject(&t.Header))
		return
	}
	best := t.Options[0]
	p.Section("Lowest limit: %s on %s, with %s", bytesize.Format(best.RAM.LimitBytes), best.Target, settingsText(best))
	p.Say("%s", subject(&t.Header))
	var fitsTitle string
	if t.Budget != nil {
		fitsTitle = "Within " + bytesize.Format(t.Budget.AllowedBytes)
	}
	table := p.Table(">#", "Target", "Settings", ">RAM", ">Limit", ">Saves", fitsTitle)
	table.Whole = true
	for i, o := range t.Options {
		var saves string
		if o.SavedLimitBytes > 0 {
			saves = bytesize.Percent(o.SavedLimitBytes, o.RAM.LimitBytes+o.SavedLimitBytes)
		}
		table.Row(fmt.Sprint(i+1), o.Target, settingsText(o),
			bytesize.Format(o.RAM.Bytes), bytesize.Format(o.RAM.LimitBytes), saves, fits(t, &o.RAM))
	}
	if sentence := notCounted(&best.RAM); sentence != "" {
		p.Say("%s", sentence)
	}
	if !slices.ContainsFunc(t.Options, func(o stats.Option) bool { return o.SavedLimitBytes != 0 }) {
		p.Say("No setting saves enough to be worth changing.")
	}
	if f := t.LargestBatch; f != nil {
		p.Say("None fits. With the first, the largest %s that does is %d, at a limit of %s.", f.Dim, f.Value, bytesize.Format(f.RAM.LimitBytes))
	}
	layAdvice(p, t.Advice)
	for i, o := range t.Options {
		if len(o.How) == 0 {
			continue
		}
		p.Section("%d. %s, with %s", i+1, o.Target, settingsText(o))
		p.Code(o.How...)
		if o.Cost != "" {
			p.Say("Cost: %s.", o.Cost)
		}
	}
}

func settingsText(o stats.Option) string { return cmp.Or(pairsText(o.Settings), "its defaults") }

// fits is the cell that says if an option is within the tuning's budget, if it has one.
func fits(t *stats.Tuning, ram *stats.RAM) string {
	if t.Budget == nil {
		return ""
	}
	return string(t.DecideOn(ram, nil, t.Budget.AllowedBytes).Answer)
}

type optionRow struct {
	Target   text   `csv:"target"`
	Settings text   `csv:"settings"`
	RAM      int64  `csv:"ram_bytes"`
	Limit    int64  `csv:"ram_limit_bytes"`
	Accuracy string `csv:"ram_accuracy"`
	Saved    int64  `csv:"saved_bytes"`
	How      text   `csv:"how"`
	Cost     text   `csv:"cost"`
}

func optionRows(t *stats.Tuning) []optionRow {
	rows := []optionRow{}
	for _, o := range t.Options {
		rows = append(rows, optionRow{
			Target: text(o.Target), Settings: text(pairsText(o.Settings)),
			RAM: o.RAM.Bytes, Limit: o.RAM.LimitBytes, Accuracy: o.RAM.Accuracy.String(), Saved: o.SavedBytes,
			How: text(strings.Join(o.How, " | ")), Cost: text(o.Cost),
		})
	}
	return rows
}

func layTargets(p *page.Page, list *stats.TargetList) {
	for _, t := range list.Targets {
		p.Section("%s: %s", t.Name, t.Title)
		sentence := "Takes any file."
		if len(t.Reads) > 0 {
			sentence = "Reads " + formatsText(t.Reads) + "."
		}
		if len(t.Default) > 0 {
			sentence += " The default for " + formatsText(t.Default) + "."
		}
		p.Say("%s", sentence)
		table := p.Table("Setting", "Values, the default first", "What it is")
		table.Whole = true
		for _, s := range t.Settings {
			table.Row(s.Name, valuesText(s), s.Summary)
		}
	}
}

func formatsText(formats []string) string {
	var names []string
	for _, f := range formats {
		names = append(names, cmp.Or(formatNames[f], f))
	}
	return strings.Join(names, ", ")
}

func valuesText(s stats.Setting) string {
	values := s.Values
	if s.Most > 0 {
		values = append(slices.Clip(values), fmt.Sprint("1 to ", s.Most))
	}
	if s.FromFile {
		return "the file's, or " + strings.Join(values, ", ")
	}
	return strings.Join(values, ", ")
}

type settingRow struct {
	Target  text `csv:"target"`
	Reads   text `csv:"reads"`
	Setting text `csv:"setting"`
	Default text `csv:"default"`
	Values  text `csv:"values"`
	Summary text `csv:"summary"`
}

// settingRows has a row for each target, and then one for each of its settings.
func settingRows(list *stats.TargetList) (rows []settingRow) {
	for _, t := range list.Targets {
		name, reads := text(t.Name), text(strings.Join(t.Reads, " "))
		rows = append(rows, settingRow{Target: name, Reads: reads, Summary: text(t.Title)})
		for _, s := range t.Settings {
			row := settingRow{name, reads, text(s.Name), text(s.Default), text(valuesText(s)), text(s.Summary)}
			rows = append(rows, row)
		}
	}
	return rows
}
