package dump

import (
	"encoding/csv"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gocarina/gocsv"

	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/stats"
)

// CSV prints a result as one flat table of exact bytes, with a header row.
func CSV(w io.Writer, result stats.Result) error {
	var rows any
	var out gocsv.CSVWriter = csv.NewWriter(w)
	switch r := result.(type) {
	case *stats.Report:
		rows = reportRows(r)
	case *stats.TensorList:
		rows = tensorRows(r)
	case *stats.Sweep:
		rows, out = pointRows(r), &dimColumns{CSVWriter: out, pending: dimCells(r)}
	case *stats.Fit:
		rows = fitRows(r)
	case *stats.Diff:
		rows = diffRows(r)
	case *stats.Tuning:
		rows = optionRows(r)
	case *stats.TargetList:
		rows = settingRows(r)
	case *stats.Passes:
		rows = passRows(r)
	case *stats.Plan:
		rows = planRows(r)
	case *stats.Shrink:
		rows = shrinkRows(r)
	case *stats.Verdict:
		rows = verdictRows(r)
	case *stats.Run:
		rows = runRows(r)
	default:
		return unsupported("csv", result)
	}
	return gocsv.MarshalCSV(rows, out)
}

// text is a cell that a spreadsheet must not take for a formula.
type text string

func (t text) MarshalCSV() (string, error) { return t.cell(), nil }

func (t text) cell() string { return sheet.Escape(page.Printable(string(t))) }

// number is a cell that holds an integer, or is empty.
type number string

func num[T int | int64 | uint64](n T) number { return number(fmt.Sprint(n)) }

// unlessZero is the cell of a figure that is 0 when it was not worked out.
func unlessZero(n int64) number {
	if n == 0 {
		return ""
	}
	return num(n)
}

type tensorRow struct {
	ID         text   `csv:"id"`
	Name       text   `csv:"name"`
	DType      text   `csv:"dtype"`
	Shape      string `csv:"shape"`
	Bytes      int64  `csv:"bytes"`
	Exact      bool   `csv:"exact"`
	Kind       text   `csv:"kind"`
	Written    string `csv:"producer_step"`
	LastRead   string `csv:"last_reader_step"`
	Producer   text   `csv:"producer"`
	LastReader text   `csv:"last_reader"`
	Storage    text   `csv:"storage"`
}

func tensorRows(list *stats.TensorList) []tensorRow {
	node := func(step int) text {
		if step < 0 || step >= len(list.Steps) {
			return ""
		}
		return text(list.Steps[step])
	}
	rows := make([]tensorRow, len(list.Tensors))
	for i, t := range list.Tensors {
		rows[i] = tensorRow{text(t.ID), text(t.Name), text(t.DType), t.ShapeText(), t.Bytes, t.Exact, text(t.Kind),
			stepText(t.Producer), stepText(t.LastReader), node(t.Producer), node(t.LastReader), text(t.Storage)}
	}
	return rows
}

type pointRow struct {
	LowerBound int64  `csv:"lower_bound_bytes"`
	Best       int64  `csv:"best_bytes"`
	Runtime    int64  `csv:"runtime_bytes"`
	Optimal    bool   `csv:"optimal"`
	KVCache    number `csv:"kv_cache_bytes"`
	Total      int64  `csv:"total_bytes"`
	Activation string `csv:"activations_accuracy"`
	Accuracy   string `csv:"total_accuracy"`
	RAM        number `csv:"ram_bytes"`
	Limit      number `csv:"ram_limit_bytes"`
}

func pointRows(s *stats.Sweep) []pointRow {
	rows := make([]pointRow, len(s.Points))
	for i, p := range s.Points {
		a := p.Activations
		rows[i] = pointRow{
			LowerBound: a.LowerBoundBytes, Best: a.BestBytes, Runtime: a.RuntimeBytes, Optimal: a.Optimal,
			Total: p.TotalBytes, Activation: a.Accuracy.String(), Accuracy: p.TotalAccuracy.String(),
		}
		if p.RAM != nil {
			rows[i].RAM = num(p.RAM.Bytes)
			rows[i].Limit = num(p.RAM.LimitBytes)
		}
		if p.KVCache != nil {
			rows[i].KVCache = num(p.KVCache.Bytes)
		}
	}
	return rows
}

// dimColumns puts a column for each dimension before the others, as no struct can name them.
type dimColumns struct {
	gocsv.CSVWriter
	pending [][]string
}

func (d *dimColumns) Write(row []string) error {
	row = slices.Concat(d.pending[0], row)
	d.pending = d.pending[1:]
	return d.CSVWriter.Write(row)
}

// dimCells returns the names of the dimensions, the swept ones first, and then each point's values.
func dimCells(s *stats.Sweep) [][]string {
	names := slices.Clone(s.Swept)
	if len(s.Points) > 0 {
		for _, name := range slices.Sorted(maps.Keys(s.Points[0].Dims)) {
			if !slices.Contains(s.Swept, name) {
				names = append(names, name)
			}
		}
	}
	cells := make([][]string, 1+len(s.Points))
	for _, name := range names {
		cells[0] = append(cells[0], text(name).cell())
		for i, p := range s.Points {
			cells[1+i] = append(cells[1+i], fmt.Sprint(p.Dims[name]))
		}
	}
	return cells
}

type diffRow struct {
	Section  string `csv:"section"`
	Name     text   `csv:"name"`
	Old      int64  `csv:"old_bytes"`
	New      int64  `csv:"new_bytes"`
	Growth   int64  `csv:"growth_bytes"`
	Accuracy string `csv:"accuracy"`
	Reason   text   `csv:"reason"`
}

func diffRows(d *stats.Diff) (rows []diffRow) {
	add := func(section string, c stats.Change, reason string) {
		rows = append(rows, diffRow{
			Section: section, Name: text(c.Name), Reason: text(reason),
			Old: c.OldBytes, New: c.NewBytes, Growth: c.Growth(), Accuracy: c.Accuracy.String(),
		})
	}
	add("total", d.Total, "")
	if d.RAM != nil {
		add("ram", *d.RAM, "")
	}
	for _, c := range d.Figures {
		add("figure", c, "")
	}
	for _, c := range d.Tensors {
		add("tensor", c.Change, c.Reason)
	}
	return rows
}

type passRow struct {
	Section  string `csv:"section"`
	Name     text   `csv:"name"`
	Nodes    number `csv:"nodes"`
	Peak     number `csv:"peak_bytes"`
	Accuracy string `csv:"accuracy"`
	Calls    number `csv:"calls"`
	Time     int64  `csv:"time_ns"`
}

func passRows(r *stats.Passes) []passRow {
	rows := []passRow{}
	for _, p := range r.Passes {
		row := passRow{Section: "pass", Name: text(p.Name), Nodes: num(p.Nodes), Time: p.Time.Nanoseconds()}
		if p.PeakBytes >= 0 {
			row.Peak, row.Accuracy = num(p.PeakBytes), p.Accuracy.String()
		}
		if p.Disabled {
			row.Section = "disabled_pass"
		}
		rows = append(rows, row)
	}
	folds := func(section string, folds []stats.Fold) {
		for _, f := range folds {
			row := passRow{Section: section, Name: text(f.Op), Calls: num(f.Calls), Time: f.Time.Nanoseconds()}
			rows = append(rows, row)
		}
	}
	folds("fold_library", r.FoldLibrary)
	folds("fold_builtin", r.FoldBuiltin)
	return rows
}

type planRow struct {
	Regions    int    `csv:"regions"`
	LowerBound int64  `csv:"lower_bound_bytes"`
	Best       int64  `csv:"best_bytes"`
	Runtime    number `csv:"runtime_bytes"`
	Optimal    bool   `csv:"optimal"`
	Accuracy   string `csv:"accuracy"`
	Capacity   number `csv:"capacity_bytes"`
}

func planRows(p *stats.Plan) []planRow {
	return []planRow{{
		Regions: p.Regions, LowerBound: p.LowerBoundBytes, Best: p.BestBytes, Runtime: unlessZero(p.RuntimeBytes),
		Optimal: p.Optimal, Accuracy: p.Accuracy.String(), Capacity: allowed(p.Budget),
	}}
}

func allowed(b *stats.Budget) number {
	if b == nil {
		return ""
	}
	return num(b.AllowedBytes)
}

type verdictRow struct {
	Valid      bool   `csv:"valid"`
	Regions    int    `csv:"regions"`
	LowerBound int64  `csv:"lower_bound_bytes"`
	Arena      int64  `csv:"arena_bytes"`
	Capacity   number `csv:"capacity_bytes"`
	Fault      text   `csv:"fault"`
}

func verdictRows(v *stats.Verdict) []verdictRow {
	return []verdictRow{{v.Valid, v.Regions, v.LowerBoundBytes, v.ArenaBytes, allowed(v.Budget), text(v.Fault)}}
}

type runRow struct {
	Name      text   `csv:"name"`
	Predicted number `csv:"predicted_bytes"`
	Held      int64  `csv:"held_bytes"`
	Accuracy  string `csv:"prediction_accuracy"`
}

func runRows(r *stats.Run) (rows []runRow) {
	for _, c := range predictions(r) {
		rows = append(rows, runRow{text(c.Name), num(c.OldBytes), c.NewBytes, c.Accuracy.String()})
	}
	if r.PeakResidentBytes > 0 {
		rows = append(rows, runRow{Name: "peak resident", Held: r.PeakResidentBytes})
	}
	return rows
}
