package dump

import (
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

func layShrink(p *page.Page, s *stats.Shrink) {
	before, after := &s.Before, &s.After
	if !s.Saves() {
		p.Section("No copy would take less. RAM: %s. %s: %s.",
			bytesize.Format(before.Bytes), capitalise(limitName(before)), bytesize.Full(before.LimitBytes))
		p.Say("%s", subject(&s.Header))
	} else {
		p.Section("RAM: %s, down from %s. %s: %s.",
			bytesize.Format(after.Bytes), bytesize.Format(before.Bytes), capitalise(limitName(after)), bytesize.Full(after.LimitBytes))
		p.Say("%s", subject(&s.Header))
		t := p.Table("", ">Original", ">Copy", ">Saved")
		row := func(name string, was, is int64) {
			t.Row(name, bytesize.Format(was), bytesize.Format(is), bytesize.Percent(was-is, was))
		}
		row("RAM", before.Bytes, after.Bytes)
		row(capitalise(limitName(after)), before.LimitBytes, after.LimitBytes)

		p.Section("")
		for _, change := range s.Changes {
			p.Say("%s", change)
		}
		sayWork(p, s.ExtraWorkPercent)
	}

	p.Section("")
	for _, sentence := range []string{s.Floor, notCounted(after)} {
		if sentence != "" {
			p.Say("%s", sentence)
		}
	}
	if b := s.RAMBudget; b != nil {
		p.Say("%s", verdictOf("RAM", after.LimitBytes, b, s.DecideOn(after, nil, b.AllowedBytes)).Text)
	}
	layAdvice(p, s.Advice)
	if s.Output != "" {
		p.Section("")
		p.Say("Wrote %s", s.Output)
	}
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
