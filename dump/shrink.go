package dump

import (
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func layShrink(p *page.Page, s *stats.Shrink) {
	p.Section("%s", shrinkHeadline(s))
	p.Say("%s", subject(&s.Header))
	if s.Saves() {
		before, after := &s.Before, &s.After
		t := p.Table("", ">Original", ">Copy", ">Saved")
		row := func(name string, was, is int64) {
			t.Row(name, bytesize.Format(was), bytesize.Format(is), bytesize.Percent(was-is, was))
		}
		row("RAM", before.Bytes, after.Bytes)
		row(capitalise(limitName(after)), before.LimitBytes, after.LimitBytes)
	}
	layChanges(p, s)
	if sentence := notCounted(&s.After); sentence != "" {
		p.Say("%s", sentence)
	}
	for _, v := range verdictsOnCopy(s) {
		p.Say("%s", v.Text)
	}
	layAdvice(p, s.Advice)
	if s.Output != "" {
		p.Section("")
		p.Say("Wrote %s", s.Output)
	}
}

func shrinkHeadline(s *stats.Shrink) string {
	limit := fmt.Sprintf("%s: %s.", capitalise(limitName(&s.After)), bytesize.Full(s.After.LimitBytes))
	if !s.Saves() {
		return fmt.Sprintf("No copy would take less. RAM: %s. %s", bytesize.Format(s.Before.Bytes), limit)
	}
	return fmt.Sprintf("RAM: %s, down from %s. %s", bytesize.Format(s.After.Bytes), bytesize.Format(s.Before.Bytes), limit)
}

// layChanges says what was done to a copy, and what keeps it from being smaller.
func layChanges(p *page.Page, s *stats.Shrink) {
	p.Section("")
	if s.Saves() {
		for _, change := range s.Changes {
			p.Say("%s", change)
		}
		sayWork(p, s.ExtraWorkPercent)
	}
	p.Section("")
	if s.Floor != "" {
		p.Say("%s", s.Floor)
	}
}

// verdictsOnCopy returns what the gate says of the RAM that a copy was held to, if there was one.
func verdictsOnCopy(s *stats.Shrink) []verdict {
	b := s.RAMBudget
	if b == nil {
		return nil
	}
	return []verdict{verdictOf("RAM", s.After.LimitBytes, b, s.DecideOn(&s.After, nil, b.AllowedBytes))}
}

func sayWork(p *page.Page, percent float64) {
	const leastShown = 0.05
	switch {
	case percent >= leastShown:
		p.Say("The copy does %.1f%% more arithmetic.", percent)
	case percent <= -leastShown:
		p.Say("The copy does %.1f%% less arithmetic.", -percent)
	default:
		p.Say("The copy does no more arithmetic.")
	}
}

type shrinkRow struct {
	Output      text    `csv:"output"`
	Before      int64   `csv:"before_bytes"`
	After       int64   `csv:"after_bytes"`
	BeforeLimit int64   `csv:"before_limit_bytes"`
	AfterLimit  int64   `csv:"after_limit_bytes"`
	ExtraWork   float64 `csv:"extra_work_percent"`
}

func shrinkRows(s *stats.Shrink) []shrinkRow {
	return []shrinkRow{{text(s.Output), s.Before.Bytes, s.After.Bytes, s.Before.LimitBytes, s.After.LimitBytes, s.ExtraWorkPercent}}
}
