package lifetimes

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/memplan/pack"
)

// maxColumns bounds what short rows under a wide header can cost.
const maxColumns = 256

// MaxBuffers is the length of the longest list. It keeps the search for a plan within 2 GiB.
const MaxBuffers = 4_000_000

const tooManyRows = "line %d: the list has more than %d buffers, which is the limit"

const usualHeader = "id,lower,upper,size"

// Sniff reports whether a file that begins with these bytes looks like a list:
// whether its first 64 KiB have a row with at least two of the columns' names.
func Sniff(head []byte) bool {
	_, err := sheet.NewReader(bytes.NewReader(head), isHeader)
	return err == nil
}

// isHeader is lenient, so that a header with a column missing gets its own message.
func isHeader(row []string) bool {
	found := 0
	for _, aliases := range names[:alignment] {
		if slices.ContainsFunc(row, func(cell string) bool { return slices.Contains(aliases, strings.ToLower(cell)) }) {
			found++
		}
	}
	return found >= 2
}

// Read reads a list whose ids are unique. Its errors name the line and the id.
//
// It takes the file as a spreadsheet may have saved it: in UTF-8 or UTF-16, with
// commas, semicolons or tabs, with a title and empty rows, and with its columns,
// at most 256, in any order and letter case.
func Read(r io.Reader) (*List, error) {
	rows, err := sheet.NewReader(r, isHeader)
	if errors.Is(err, sheet.ErrNoHeader) {
		return nil, fmt.Errorf("%w: the list must begin with %s", err, usualHeader)
	} else if err != nil {
		return nil, err
	}
	row, err := rows.Read()
	if err != nil {
		return nil, err
	}
	l := new(List)
	if err := l.readHeader(row); err != nil {
		return nil, fmt.Errorf("line %d: %w", rows.Line(), err)
	}
	for {
		row, err := rows.Read()
		if err == io.EOF {
			break
		} else if err != nil {
			return nil, err
		} else if len(l.IDs) == MaxBuffers {
			return nil, fmt.Errorf(tooManyRows, rows.Line(), MaxBuffers)
		}
		if err := l.readRow(rows, row); err != nil {
			return nil, fmt.Errorf("%s: %w", l.describe(len(l.IDs)-1), err)
		}
	}
	if err := cmp.Or(l.checkIDs(), l.checkTotalRow()); err != nil {
		return nil, err
	}
	if len(l.Gaps) > 0 {
		if err := l.Gaps.Check(l.Regions); err != nil {
			return nil, l.Explain(err)
		}
	}
	return l, nil
}

func (l *List) readHeader(row []string) error {
	if len(row) > maxColumns {
		return fmt.Errorf("the header has %d columns; the limit is %d", len(row), maxColumns)
	}
	l.header = make([]heading, len(row))
	folded := make([]string, len(row))
	for i, name := range row {
		l.header[i] = heading{name: sheet.Unescape(name), field: extra}
		folded[i] = strings.ToLower(name)
	}
	for f, aliases := range names {
		alias := slices.IndexFunc(aliases, func(name string) bool { return slices.Contains(folded, name) })
		if alias < 0 && field(f) < alignment {
			return fmt.Errorf("the header has no column %q; it needs %s", aliases[0], usualHeader)
		} else if alias < 0 {
			continue
		}
		name := aliases[alias]
		i := slices.Index(folded, name)
		if slices.Contains(folded[i+1:], name) {
			return fmt.Errorf("the header has two columns %q: rename one", name)
		}
		l.header[i] = heading{name: name, field: field(f)}
	}
	for i, h := range l.header {
		if h.field == extra {
			l.header[i].extra = len(l.Extra)
			l.Extra = append(l.Extra, Column{Name: h.name})
		}
	}
	return nil
}

// readRow appends the row's id even if it fails, for the message.
func (l *List) readRow(rows *sheet.Reader, row []string) error {
	var r pack.Region
	var problem error
	for i, h := range l.header {
		cell := ""
		if i < len(row) {
			cell = row[i]
		}
		switch {
		case h.field == id:
			l.IDs = append(l.IDs, sheet.Unescape(cell))
			l.lines = append(l.lines, rows.Line())
		case h.field == gaps:
			problem = cmp.Or(problem, l.readGaps(cell))
		case h.field == extra:
			l.Extra[h.extra].Cells = append(l.Extra[h.extra].Cells, sheet.Unescape(cell))
		case problem == nil && (cell != "" || h.field < alignment):
			n, err := rows.Int(cell)
			if err == nil {
				err = h.set(&r, n)
			}
			if err != nil {
				problem = fmt.Errorf("%s: %w", h.name, err)
			}
		}
	}
	l.Regions = append(l.Regions, r)
	switch {
	case len(row) > len(l.header):
		hint := fmt.Sprintf("is there a %q inside a cell?", rows.Separator())
		return fmt.Errorf("it has %d cells under a header of %d; %s", len(row), len(l.header), hint)
	case problem == nil && r.End <= r.Start:
		const rule = "upper is exclusive, so it must be above lower"
		return fmt.Errorf("the lifetime [%d, %d) is empty; %s", r.Start, r.End, rule)
	}
	return problem
}

func (h heading) set(r *pack.Region, n int64) error {
	if n < 0 && h.field != offset { // a plan with a negative offset can be read, and is invalid
		return fmt.Errorf("%d is negative", n)
	}
	if (h.field == lower || h.field == upper) && n >= math.MaxInt {
		return fmt.Errorf("step %d is too large", n)
	}
	switch h.field {
	case lower:
		r.Start = int(n)
	case upper:
		r.End = int(n)
		if h.name == inclusiveEnd {
			r.End++
		}
	case size:
		r.Size = n
	case alignment:
		r.Align = n
	case offset:
		r.Fixed, r.Offset = true, n
	}
	return nil
}

func (l *List) checkIDs() error {
	if i := slices.Index(l.IDs, ""); i >= 0 {
		return fmt.Errorf("line %d: the id is empty", l.lines[i])
	}
	// On long lists, sorting hashes takes a fraction of a map's time and memory.
	seed := maphash.MakeSeed()
	hashes := make([]uint64, len(l.IDs))
	for i, id := range l.IDs {
		hashes[i] = maphash.String(seed, id)
	}
	slices.Sort(hashes)
	if len(slices.Compact(hashes)) == len(l.IDs) {
		return nil
	}
	first := map[string]int{}
	for i, id := range l.IDs {
		if j, repeated := first[id]; repeated {
			return fmt.Errorf("%s: line %d has the same id; give each buffer its own", l.describe(i), l.lines[j])
		}
		first[id] = i
	}
	return nil
}

// checkTotalRow keeps a spreadsheet's row of sums from being planned as a buffer.
func (l *List) checkTotalRow() error {
	last := len(l.IDs) - 1
	if last < 1 || !sheet.IsTotal(l.IDs[last]) {
		return nil
	}
	rest := l.Regions[last].Size
	for i := 0; i < last && rest >= 0; i++ {
		rest -= l.Regions[i].Size
	}
	if rest != 0 {
		return nil
	}
	return fmt.Errorf("%s is the sum of the rows above: delete it, or rename it if it is a buffer", l.describe(last))
}
