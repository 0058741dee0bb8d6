package dump

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// maxSizesWidth is the most columns of flags that fit beside the figures.
const maxSizesWidth = 72

func layUsual(p *page.Page, u *stats.Usual) {
	p.Section("The RAM depends on sizes that were not given. These are usual ones.")
	p.Say("%s", subject(&u.Header))
	isWide := slices.ContainsFunc(u.Rows, func(row stats.UsualRow) bool { return len(row.Sizes) > maxSizesWidth })
	t := p.Table(">#", ">RAM", ">"+capitalise(limitName(&u.Rows[0].RAM)), "Sizes")
	t.Whole = true
	for i, row := range u.Rows {
		ram, limit := bytesize.Format(row.RAM.Bytes), bytesize.Format(row.RAM.LimitBytes)
		if isWide {
			t.Row(fmt.Sprint(i+1), ram, limit, "")
		} else {
			t.Row("", ram, limit, row.Sizes)
		}
	}
	if sentence := notCounted(&u.Rows[0].RAM); sentence != "" {
		p.Say("%s", sentence)
	}
	for i, row := range u.Rows {
		if isWide { // they are not wrapped, so that they can be pasted
			p.Section("Sizes %d", i+1)
			p.Code(row.Sizes)
		}
	}
	p.Section("")
	p.Say("For a whole report, add those flags with the largest sizes that you will serve.")
}
