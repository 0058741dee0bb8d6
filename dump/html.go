package dump

import (
	"cmp"
	"embed"
	"html/template"
	"io"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

//go:embed html/page.html html/page.css html/*.js
var assets embed.FS

// A document is what the template shows.
type document struct {
	Title   string
	Notes   []string
	Report  *stats.Report
	Sweep   *stats.Sweep
	Details template.HTML // what Table prints
	Data    any           // for the scripts; nil if there is nothing to draw
}

// HTML writes one page that needs no other file and no network. A report gets
// memory maps to explore, and a sweep its curves. Every result gets its tables.
func HTML(w io.Writer, result stats.Result) error {
	doc := document{Title: subject(result.Head())}
	switch r := result.(type) {
	case *stats.Report:
		if err := r.CheckValid(); err != nil {
			return err
		}
		if doc.Report, doc.Notes = r, r.Notes; r.Activations != nil && len(r.Regions) > 0 {
			doc.Data = mapData(r)
		}
		rest := *r
		rest.Advice, rest.Notes = nil, nil // they stand at the top of the page
		result = &rest
	case *stats.Sweep:
		if len(r.Points) > 0 {
			doc.Sweep, doc.Data = r, r
		}
	}
	var details strings.Builder
	if err := show(&details, result, (*page.Page).HTML); err != nil {
		return err
	}
	doc.Details = template.HTML(details.String()) // package page has escaped it

	t, err := template.New("page.html").Funcs(template.FuncMap{
		"script":    asset[template.JS],
		"style":     asset[template.CSS],
		"text":      page.Printable,
		"qualifier": qualifier,
		"size":      bytesize.Format[int64],
		"commas":    bytesize.Commas[int64],
		"share":     func(n, of int64) float64 { return 100 * float64(n) / float64(max(of, 1)) },
		"over":      func(n, bound int64) string { return signedPercent(n-bound, bound) },
	}).ParseFS(assets, "html/page.html")
	if err != nil {
		return err
	}
	return t.Execute(w, doc)
}

func asset[T ~string](name string) (T, error) {
	data, err := assets.ReadFile("html/" + name)
	return T(data), err
}

// mapData is the part of a report that the scripts need, in the layout that
// html/model.js declares. Rows are lists, a third of the size of objects.
func mapData(r *stats.Report) map[string]any {
	peak := -1
	if r.Peak != nil {
		peak = r.Peak.Step
	}
	return map[string]any{
		"activations": r.Activations,
		"peak":        peak,
		"blocks": tuples(r.Blocks, func(b stats.Block) []any {
			return []any{shortManager(b.Manager), b.Offset, b.Bytes}
		}),
		"steps": tuples(r.Steps, func(s stats.Step) []any {
			return []any{page.Printable(s.Node), page.Printable(s.Op)}
		}),
		"regions": tuples(r.Regions, func(g stats.Region) []any {
			return []any{page.Printable(g.Name), g.Start, g.End, g.Bytes, caveat(g.Accuracy), g.Block, g.Offset, g.BestOffset, g.Tensors}
		}),
		"tensors": tuples(r.Tensors, func(t stats.Tensor) []any {
			return []any{page.Printable(cmp.Or(t.Name, t.ID)), t.Kind, typeText(t), t.Bytes, caveat(tensorAccuracy(t)), t.Producer, t.LastReader, t.Storage}
		}),
	}
}

func tuples[T any](items []T, tuple func(T) []any) [][]any {
	rows := make([][]any, len(items))
	for i, item := range items {
		rows[i] = tuple(item)
	}
	return rows
}
