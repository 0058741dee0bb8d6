package lifetimes

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/memplan/pack"
)

// Write writes a list as UTF-8 with commas. One that was read keeps its columns
// and their order. With offsets, one for each region, it is written as that plan.
//
// Text that a spreadsheet would run as a formula gets an apostrophe in front,
// which [Read] takes off again.
func Write(w io.Writer, l *List, offsets []int64) error {
	n := len(l.Regions)
	if len(l.IDs) != n || offsets != nil && len(offsets) != n ||
		slices.ContainsFunc(l.Extra, func(c Column) bool { return len(c.Cells) != n }) {
		return fmt.Errorf("the list has %d regions, but another number of ids, offsets or extra cells", n)
	}
	header := l.headerToWrite(offsets != nil)
	gapCells, err := l.gapCells()
	if err != nil {
		return err
	}
	out := csv.NewWriter(w)
	row := make([]string, len(header))
	for j, h := range header {
		row[j] = sheet.Escape(h.name)
	}
	if err := out.Write(row); err != nil {
		return err
	}
	for i, r := range l.Regions {
		if offsets != nil {
			r.Fixed, r.Offset = true, offsets[i]
		}
		for j, h := range header {
			if h.field == gaps {
				row[j] = strings.Join(gapCells[i], " ")
			} else {
				row[j] = l.cell(i, r, h)
			}
		}
		if err := out.Write(row); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// headerToWrite returns the columns that were read, then those that the list needs besides.
func (l *List) headerToWrite(plan bool) []heading {
	dropped := func(h heading) bool { return h.field == extra && h.extra >= len(l.Extra) }
	header := slices.DeleteFunc(slices.Clone(l.header), dropped)
	need := func(f field, extra int, name string) {
		if !slices.ContainsFunc(header, func(h heading) bool { return h.field == f && h.extra == extra }) {
			header = append(header, heading{name, f, extra})
		}
	}
	for f := range alignment {
		need(f, 0, names[f][0])
	}
	if slices.ContainsFunc(l.Regions, func(r pack.Region) bool { return r.Align > 1 }) {
		need(alignment, 0, names[alignment][0])
	}
	if len(l.Gaps) > 0 {
		need(gaps, 0, names[gaps][0])
	}
	for i, c := range l.Extra {
		need(extra, i, c.Name)
	}
	if plan || slices.ContainsFunc(l.Regions, func(r pack.Region) bool { return r.Fixed }) {
		need(offset, 0, names[offset][0])
	}
	return header
}

func (l *List) cell(i int, r pack.Region, h heading) string {
	switch h.field {
	case id:
		return sheet.Escape(l.IDs[i])
	case lower:
		return strconv.Itoa(r.Start)
	case upper:
		if h.name == inclusiveEnd {
			r.End--
		}
		return strconv.Itoa(r.End)
	case size:
		return strconv.FormatInt(r.Size, 10)
	case alignment:
		return strconv.FormatInt(max(r.Align, 1), 10)
	case offset:
		if !r.Fixed {
			return ""
		}
		return strconv.FormatInt(r.Offset, 10)
	}
	return sheet.Escape(l.Extra[h.extra].Cells[i])
}
