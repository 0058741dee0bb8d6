// Package page holds headings, sentences and tables, and prints them for a terminal or as Markdown.
// Whatever text goes in stays text: it can neither steer a terminal nor become markup.
package page

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Page is a list of sections. The zero value is empty and ready to use.
type Page struct{ sections []section }

type section struct {
	heading string
	items   []any // each a sentence, some code or a *Table
}

// Section starts a section. The heading may be empty.
func (p *Page) Section(format string, args ...any) {
	p.sections = append(p.sections, section{heading: fmt.Sprintf(format, args...)})
}

// Say adds a sentence to the open section.
func (p *Page) Say(format string, args ...any) { p.add(fmt.Sprintf(format, args...)) }

// code is lines that are printed as they are, to be pasted.
type code []string

// Code adds lines of code to the open section.
func (p *Page) Code(lines ...string) {
	printable := make(code, len(lines))
	for i, line := range lines {
		printable[i] = Printable(line)
	}
	p.add(printable)
}

// Table adds a table to the open section. A title that starts with ">" is aligned to the right.
func (p *Page) Table(titles ...string) *Table {
	t := &Table{}
	for _, title := range titles {
		title, right := strings.CutPrefix(title, ">")
		t.columns = append(t.columns, column{title, right})
	}
	p.add(t)
	return t
}

func (p *Page) add(item any) {
	last := &p.sections[len(p.sections)-1]
	last.items = append(last.items, item)
}

// A Table is rows of cells. A column with no text in any row is left out, as is a table with no rows.
type Table struct {
	Whole   bool // never shorten a cell to fit the terminal
	columns []column
	rows    [][]string
}

type column struct {
	title string
	right bool
}

// Row adds a row, with one cell for each column.
func (t *Table) Row(cells ...string) { t.rows = append(t.rows, cells) }

// grid returns the columns in use and their cells, titles first, each passed through clean.
func (t *Table) grid(clean func(string) string) (columns []column, cells [][]string) {
	cells = make([][]string, 1+len(t.rows))
	for c, col := range t.columns {
		used := false
		for _, row := range t.rows {
			used = used || row[c] != ""
		}
		if !used {
			continue
		}
		columns = append(columns, col)
		cells[0] = append(cells[0], clean(col.title))
		for r, row := range t.rows {
			cells[1+r] = append(cells[1+r], clean(row[c]))
		}
	}
	return columns, cells
}

// Printable spells out control characters and invalid bytes, as Go would in a string.
func Printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, n := utf8.DecodeRuneInString(s)
		if (unicode.IsGraphic(r) || unicode.Is(unicode.Join_Control, r)) && (r != utf8.RuneError || n > 1) {
			b.WriteString(s[:n])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:n]), `"`))
		}
		s = s[n:]
	}
	return b.String()
}
