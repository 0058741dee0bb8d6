package dump

import (
	"encoding/csv"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/memplan"
)

// splitCells splits one line at its separator. Lines are split one by one, because
// those of a log around the dump need not be CSV at all.
func splitCells(line string, isText bool) (cells []string, separator rune) {
	for _, separator = range ";\t," {
		if !strings.ContainsRune(line, separator) && separator != ',' {
			continue
		}
		r := csv.NewReader(strings.NewReader(line))
		r.Comma, r.TrimLeadingSpace = separator, separator != '\t'
		if cells, _ = r.Read(); len(cells) > 1 {
			break
		}
	}
	used := 0
	for i := range cells {
		if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
			used++
		}
	}
	// A spreadsheet that expected commas has kept the whole row in its first cell.
	if !isText && used == 1 && strings.Contains(cells[0], ";") {
		return strings.Split(cells[0], ";"), ';'
	}
	if len(cells) == 0 { // stray quotes
		return strings.Split(line, ";"), ';'
	}
	return cells, separator
}

var unit = regexp.MustCompile(`\[(bytes|-)\].*`)

// title is a column's title without its unit, letter case and underscores.
func title(cell string) string {
	name := unit.ReplaceAllString(fold(cell), "")
	return strings.Join(strings.Fields(strings.ReplaceAll(name, "_", " ")), " ")
}

func (d *dumpReader) csvLine(line string) error {
	cells, separator := splitCells(line, false)
	titles := make([]string, len(cells))
	for i, cell := range cells {
		titles[i] = title(cell)
	}
	for _, r := range []*record{managerRecord, scratchRecord, cacheRecord} {
		first := slices.IndexFunc(titles, func(t string) bool { return strings.HasSuffix(t, r.header) })
		if first >= 0 && len(cells) > 1 {
			return d.csvHeader(r, first, titles, separator)
		}
	}
	if strings.Contains(fold(line), fold(scratchTitle)) {
		return d.start(nil)
	}
	if d.record == nil || d.columns[0] >= len(cells) {
		return nil
	}
	name, id, ok := d.rowKey(cells[d.columns[0]])
	if d.record == managerRecord { // a manager of another name still has a row as wide as the header
		wide := separator == d.separator && len(cells) > slices.Max(d.columns)
		ok = ok || wide && name != "" && cells[d.columns[1]] != ""
	} else {
		ok = ok && separator == d.separator && len(cells) > 1
	}
	if !ok {
		return nil
	}
	figures := make([]uint64, len(d.record.figures))
	for i, column := range d.columns[1:] {
		var cell string
		if column < len(cells) {
			cell = cells[column]
		}
		var err error
		if figures[i], err = parseFigure(cell, separator); err != nil {
			return fmt.Errorf("%s: %w", d.record.figures[i], err)
		}
	}
	d.record.keep(d, name, id, figures)
	return nil
}

func (d *dumpReader) csvHeader(r *record, first int, titles []string, separator rune) error {
	d.columns, d.separator = []int{first}, separator
	for _, figure := range r.figures {
		i := slices.Index(titles, figure)
		if i < 0 {
			return fmt.Errorf("the column %q is missing", capitalise(figure))
		}
		d.columns = append(d.columns, i)
	}
	d.scratchSeen = d.scratchSeen || r == scratchRecord
	d.cacheSeen = d.cacheSeen || r == cacheRecord
	return d.start(r)
}

// rowKey reads the name or ID that starts a row of the open record, after whatever a logger put before it.
func (d *dumpReader) rowKey(cell string) (name string, id int, ok bool) {
	if d.record == managerRecord {
		i := strings.Index(fold(cell), "memorymanager")
		return managerName(cell[max(0, i):]), 0, i >= 0
	}
	digits, _ := sheet.Digits(cell[strings.LastIndexByte(cell, ' ')+1:], d.separator)
	id, err := strconv.Atoi(digits)
	return "", id, err == nil
}

// managerName restores the letter case of a name that is known.
func managerName(name string) string {
	for _, known := range []string{memplan.StaticManager, memplan.SetsManager, memplan.IOManager} {
		if strings.EqualFold(name, known) {
			return known
		}
	}
	return name
}
