package dump

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

//go:embed html/page.html html/page.css html/*.js
var assets embed.FS

// partColours is how many colours page.css has for the parts of a figure.
const partColours = 9

// A document is what the template shows.
type document struct {
	Title      string
	Warnings   []string
	Headline   []string // sentences, of which the first is the figure
	Answer     *answer
	Comparison *comparison // of a process's models, or of a model and its copy
	Panes      []pane      // shown one at a time
	Shown      int         // the pane that the page opens with
	Sweep      *stats.Sweep
	Details    template.HTML // tables, as Table prints them
}

// A pane has the chart, the maps and the tables of one model.
type pane struct {
	Name    string
	Report  *stats.Report
	Maps    *memoryMaps
	Details template.HTML
}

// An answer is the first screen of a report or a copy: its RAM, or its total if it has none.
type answer struct {
	Verdicts   []verdict
	Bytes      int64
	Accuracy   stats.Accuracy
	Parts      []stats.Figure // those that have bytes
	Allowances []stats.Allowance
	LimitName  string
	Limit      int64
	IfFixed    string // what the limit would be under fixed traffic
	KVCache    string
	Remarks    []string
	Advice     template.HTML
	Notes      []string
}

// Narrows reports whether some flag would lower an allowance.
func (a *answer) Narrows() bool {
	return slices.ContainsFunc(a.Allowances, func(allowance stats.Allowance) bool { return allowance.Narrow != "" })
}

// HTML writes one page that needs no other file and no network. A report gets memory maps
// to explore, for each of its models, and a sweep its curves. A shrink sets the copy beside the original.
// Every result gets its tables.
func HTML(w io.Writer, result stats.Result) error {
	doc := document{Title: subject(result.Head())}
	var err error
	switch r := result.(type) {
	case *stats.Report:
		err = doc.setReport(r)
	case *stats.Shrink:
		err = doc.setShrink(r)
	case *stats.Sweep:
		err = doc.setSweep(r)
	default:
		err = doc.setTables(result)
	}
	if err != nil {
		return err
	}

	t, err := template.New("page.html").Funcs(template.FuncMap{
		"script":    asset[template.JS],
		"style":     asset[template.CSS],
		"text":      page.Printable,
		"qualifier": qualifier,
		"subject":   subject,
		"limitName": limitName,
		"peakTitle": peakTitle,
		"size":      bytesize.Format[int64],
		"colour":    func(part int) int { return part % partColours },
		"share":     func(n, of int64) float64 { return 100 * float64(n) / float64(max(of, 1)) },
		"over":      excess,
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

func (doc *document) setTables(result stats.Result) error {
	var tables strings.Builder
	err := show(&tables, result, (*page.Page).HTML)
	doc.Details = template.HTML(tables.String()) // package page has escaped it
	return err
}

func (doc *document) setSweep(s *stats.Sweep) error {
	if len(s.Points) == 0 {
		return doc.setTables(s)
	}
	doc.Sweep = s
	doc.Headline = sweepHeadline(s)
	doc.Warnings = s.Warnings
	rest := *s
	rest.Warnings = nil
	rest.Notes = plainNotes(&s.Header)
	return doc.setTables(&rest)
}

func (doc *document) setReport(r *stats.Report) error {
	if err := r.CheckValid(); err != nil {
		return err
	}
	doc.Title += changedOptions(r)
	doc.Warnings = r.Warnings
	doc.Headline = reportHeadline(r)
	doc.Answer = answerOf(r)
	switch {
	case r.Models != nil:
		doc.setModels(r)
	case hasMaps(r):
		doc.addPane("", r)
	default:
		doc.Details = fragment(func(p *page.Page) { layBreakdown(p, r) })
	}
	return nil
}

func hasMaps(r *stats.Report) bool { return r != nil && r.Activations != nil && len(r.Regions) > 0 }

// addPane gives a report a pane, if it has something to draw.
func (doc *document) addPane(name string, r *stats.Report) {
	if hasMaps(r) {
		doc.Panes = append(doc.Panes, pane{name, r, mapsOf(r), fragment(func(p *page.Page) { layBreakdown(p, r) })})
	}
}

// fragment returns what lay puts on a page.
func fragment(lay func(*page.Page)) template.HTML {
	var p page.Page
	lay(&p)
	var out strings.Builder
	_ = p.HTML(&out)                   // a Builder takes every write
	return template.HTML(out.String()) // package page has escaped it
}

// plainNotes returns the notes that are not warnings.
func plainNotes(h *stats.Header) []string {
	return slices.DeleteFunc(slices.Clone(h.Notes), func(note string) bool { return slices.Contains(h.Warnings, note) })
}

func reportHeadline(r *stats.Report) []string {
	if r.RAM == nil {
		return []string{fmt.Sprintf("Total: %s, %s.", bytesize.Full(r.TotalBytes), qualifier(r.TotalAccuracy))}
	}
	return strings.SplitAfter(ramHeadline(r), ". ")
}

// sweepHeadline gives the range of the RAM, or nothing if a point has none.
func sweepHeadline(s *stats.Sweep) []string {
	var sizes, limits []int64
	accuracy := stats.Exact
	for _, point := range s.Points {
		if point.RAM == nil {
			return nil
		}
		sizes = append(sizes, point.RAM.Bytes)
		limits = append(limits, point.RAM.LimitBytes)
		accuracy = max(accuracy, point.RAM.Accuracy)
	}
	least := bytesize.Format(slices.Min(sizes))
	most := bytesize.Format(slices.Max(sizes))
	return []string{
		fmt.Sprintf("RAM: %s to %s, %s. ", least, most, qualifier(accuracy)),
		fmt.Sprintf("Highest %s: %s.", limitName(s.Points[0].RAM), bytesize.Full(slices.Max(limits))),
	}
}

func answerOf(r *stats.Report) *answer {
	a := &answer{
		Bytes:    r.TotalBytes,
		Accuracy: r.TotalAccuracy,
		Parts:    r.Parts,
		Advice:   fragment(func(p *page.Page) { layAdvice(p, r.Advice) }),
		Notes:    plainNotes(&r.Header),
	}
	if r.RAM != nil {
		a.setRAM(r.RAM)
		a.Parts = r.RAM.Parts
		a.IfFixed = limitIfFixed(r)
		a.Remarks = remarksOn(r)
	}
	a.Verdicts = append(a.Verdicts, verdictsOn(r)...)
	if r.KVCache != nil {
		a.KVCache = kvCacheText(r.KVCache)
	}
	a.Parts = slices.DeleteFunc(slices.Clone(a.Parts), func(part stats.Figure) bool { return part.Bytes == 0 })
	return a
}

func (a *answer) setRAM(ram *stats.RAM) {
	a.Bytes = ram.Bytes
	a.Accuracy = ram.Accuracy
	a.Allowances = ram.Allowances
	a.LimitName = capitalise(limitName(ram))
	a.Limit = ram.LimitBytes
	if missing := notCounted(ram); missing != "" {
		a.Verdicts = append(a.Verdicts, verdict{Text: missing})
	}
}
