package page

import (
	"bytes"
	"cmp"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/olekukonko/tablewriter"
	"github.com/olekukonko/tablewriter/renderer"
	"github.com/olekukonko/tablewriter/tw"
)

// width is the number of columns that text is fitted to. It is fixed, so that output is repeatable.
const width = 100

const gap = "  " // between columns

// Text prints the page for a terminal.
func (p *Page) Text(w io.Writer) error {
	var out bytes.Buffer
	for _, s := range p.sections {
		if out.Len() > 0 && (s.heading != "" || len(s.items) > 0) {
			out.WriteByte('\n')
		}
		wrap(&out, Printable(s.heading))
		for _, item := range s.items {
			switch item := item.(type) {
			case string:
				wrap(&out, Printable(item))
			case code:
				out.WriteString(item.indented(gap))
			case *Table:
				if err := item.text(&out); err != nil {
					return err
				}
			}
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// Markdown prints the page as GitHub Flavored Markdown.
func (p *Page) Markdown(w io.Writer) error {
	var blocks []string
	level := "## " // the first heading is the title
	for _, s := range p.sections {
		if s.heading != "" {
			blocks = append(blocks, level+escape(s.heading)+"\n")
			level = "### "
		}
		for _, item := range s.items {
			switch item := item.(type) {
			case string:
				blocks = append(blocks, escape(item)+"\n")
			case code:
				blocks = append(blocks, item.indented("    "))
			case *Table:
				if len(item.rows) == 0 {
					continue
				}
				columns, cells := item.grid(escape)
				table, err := render(columns, cells, tablewriter.WithRenderer(renderer.NewMarkdown()))
				if err != nil {
					return err
				}
				blocks = append(blocks, table)
			}
		}
	}
	_, err := io.WriteString(w, strings.Join(blocks, "\n"))
	return err
}

func (c code) indented(by string) string { return by + strings.Join(c, "\n"+by) + "\n" }

func (t *Table) text(out *bytes.Buffer) error {
	if len(t.rows) == 0 {
		return nil
	}
	columns, cells := t.grid(Printable)
	if !t.Whole {
		shorten(columns, cells)
	}
	table, err := render(columns, cells,
		tablewriter.WithRendition(tw.Rendition{
			Borders:  tw.BorderNone,
			Symbols:  tw.NewSymbols(tw.StyleNone),
			Settings: tw.Settings{Lines: tw.LinesNone, Separators: tw.SeparatorsNone},
		}))
	for line := range strings.Lines(table) {
		out.WriteString(" " + strings.TrimRight(line, " \n") + "\n")
	}
	return err
}

// render is the one place that builds a tablewriter table.
func render(columns []column, cells [][]string, options ...tablewriter.Option) (string, error) {
	var align tw.CellAlignment
	for _, c := range columns {
		align.PerColumn = append(align.PerColumn, map[bool]tw.Align{false: tw.AlignLeft, true: tw.AlignRight}[c.right])
	}
	var out strings.Builder // tablewriter drops write errors, so it gets a writer that has none
	table := tablewriter.NewTable(&out, append(options,
		tablewriter.WithHeaderAutoFormat(tw.Off), tablewriter.WithTrimSpace(tw.Off),
		tablewriter.WithHeaderAutoWrap(tw.WrapNone), tablewriter.WithRowAutoWrap(tw.WrapNone),
		tablewriter.WithEastAsian(tw.Off), // else the locale would change the output
		tablewriter.WithHeaderAlignmentConfig(align), tablewriter.WithRowAlignmentConfig(align))...)
	table.Header(cells[0])
	err := cmp.Or(table.Bulk(cells[1:]), table.Render())
	return out.String(), err
}

// shorten elides the longest cells in text columns until the table fits.
func shorten(columns []column, cells [][]string) {
	widths := make([]int, len(columns))
	for _, row := range cells {
		for c, cell := range row {
			widths[c] = max(widths[c], utf8.RuneCountInString(cell))
		}
	}
	const narrowest = 16
	limit := width
	for ; limit > narrowest; limit-- {
		total := 0
		for c, w := range widths {
			if !columns[c].right {
				w = min(w, limit)
			}
			total += len(gap) + w
		}
		if total <= width {
			break
		}
	}
	for _, row := range cells {
		for c, cell := range row {
			if !columns[c].right {
				row[c] = Elide(cell, limit)
			}
		}
	}
}

// Elide cuts s to limit characters. It keeps the end, which is where the names of layers differ.
func Elide(s string, limit int) string {
	runes := []rune(s)
	if len(runes) <= limit {
		return s
	}
	return "…" + string(runes[len(runes)-(limit-1):])
}

// wrap writes text in lines that fit, indenting all but the first.
func wrap(out *bytes.Buffer, text string) {
	column := 0
	for word := range strings.FieldsSeq(text) {
		n := utf8.RuneCountInString(word)
		switch {
		case column == 0:
		case column+1+n > width:
			out.WriteString("\n" + gap)
			column = len(gap)
		default:
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += n
	}
	if column > 0 {
		out.WriteByte('\n')
	}
}

// escape keeps text from becoming markup, a table's border, a mention or a formula.
func escape(s string) string {
	runes := []rune(Printable(s))
	inWord := func(i int) bool {
		return 0 <= i && i < len(runes) && (unicode.IsLetter(runes[i]) || unicode.IsDigit(runes[i]))
	}
	var b strings.Builder
	for i, r := range runes {
		if strings.ContainsRune("\\`*[]<>|~&#$@", r) || r == '_' && !(inWord(i-1) && inWord(i+1)) {
			b.WriteByte('\\')
		}
		b.WriteRune(r)
	}
	return b.String()
}
