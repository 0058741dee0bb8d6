package page

import (
	"bytes"
	"fmt"
	"html"
	"io"
)

// HTML prints the page as a fragment of HTML. Cells aligned to the right have the class "number".
func (p *Page) HTML(w io.Writer) error {
	var out bytes.Buffer
	for _, s := range p.sections {
		if s.heading != "" {
			fmt.Fprintf(&out, "<h3>%s</h3>\n", escapeHTML(s.heading))
		}
		for _, item := range s.items {
			switch item := item.(type) {
			case string:
				fmt.Fprintf(&out, "<p>%s</p>\n", escapeHTML(item))
			case code:
				fmt.Fprintf(&out, "<pre>%s</pre>\n", html.EscapeString(item.indented("")))
			case *Table:
				item.html(&out)
			}
		}
	}
	_, err := out.WriteTo(w)
	return err
}

func (t *Table) html(out *bytes.Buffer) {
	if len(t.rows) == 0 {
		return
	}
	columns, cells := t.grid(escapeHTML)
	out.WriteString("<table>\n")
	tag := "th"
	for _, row := range cells {
		out.WriteString("<tr>")
		for c, cell := range row {
			class := ""
			if columns[c].right {
				class = ` class="number"`
			}
			fmt.Fprintf(out, "<%s%s>%s</%[1]s>", tag, class, cell)
		}
		out.WriteString("</tr>\n")
		tag = "td"
	}
	out.WriteString("</table>\n")
}

func escapeHTML(s string) string { return html.EscapeString(Printable(s)) }
