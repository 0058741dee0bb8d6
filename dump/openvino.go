package dump

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/stats"
)

// The words of OpenVINO's two layouts, for the writers and the reader.
const (
	modelKey     = "Memory stats for model name:"
	graphKey     = "Memory stats for graph name:"
	controlKey   = "Memory control ID:"
	recordKey    = "Memory profile record:"
	scratchTitle = "Scratchpad stats"
	cacheTitle   = "Weights cache statistics"
	detailTitle  = "Memory blocks" // ours: what follows is levels 2 and 3
)

// OpenVINO prints a report as OpenVINO's CPU plugin does on standard output, byte for
// byte. Levels 2 and 3 add to the end.
func OpenVINO(w io.Writer, r *stats.Report) error {
	out := bufio.NewWriter(w)
	line := func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }
	line("%s %s", modelKey, page.Printable(r.Model))
	for _, s := range r.Streams {
		line("%s %s\n", graphKey, page.Printable(s.Graph))
		for _, c := range s.Controls {
			line("%s %s", controlKey, page.Printable(c.ID))
			for _, m := range c.Managers {
				line("%s %s", recordKey, page.Printable(m.Name))
				line("Total regions: %d", m.Regions)
				line("Total unique blocks: %d", m.UniqueBlocks)
				line("Total size: %d bytes", m.TotalBytes)
				line("Optimal total size: %d bytes", m.OptimalBytes)
				line("Max region size: %d bytes\n", m.MaxRegionBytes)
			}
		}
		for _, pad := range s.Scratchpads {
			line("Scratchpad %d size: %d bytes\n", pad.ID, pad.Bytes)
		}
	}
	line(cacheTitle)
	for _, c := range r.WeightsCache {
		line("Socket ID: %d\nTotal size: %d bytes\nTotal memory objects: %d", c.Socket, c.Bytes, c.Objects)
	}
	for _, d := range details(r) {
		line("\n%s", page.Printable(d.title))
		for _, row := range d.rows {
			var facts []string
			for i, cell := range row[1:] {
				facts = append(facts, fmt.Sprint(strings.ToLower(d.columns[1+i]), " ", cell))
			}
			line("%s: %s", page.Printable(fmt.Sprint(row[0])), page.Printable(strings.Join(facts, ", ")))
		}
	}
	return out.Flush()
}

const recordHeader = "Record name;Total regions [-];Total unique blocks [-];" +
	"Total size [bytes];Optimal total size [bytes];Max region size [bytes]"

// OpenVINOCSV prints a report as OpenVINO's CPU plugin does in a CSV file, byte for
// byte, ragged rows included. Levels 2 and 3 add to the end.
func OpenVINOCSV(w io.Writer, r *stats.Report) error {
	out := bufio.NewWriter(w)
	line := func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }
	for _, s := range r.Streams {
		line("%s %s;;;;;;", graphKey, unquotable(s.Graph))
		for _, c := range s.Controls {
			line("%s %s;;;;;;", controlKey, unquotable(c.ID))
			line(recordHeader)
			for _, m := range c.Managers {
				name := sheet.Escape(unquotable(m.Name))
				line("%s;%d;%d;%d;%d;%d;",
					name, m.Regions, m.UniqueBlocks, m.TotalBytes, m.OptimalBytes, m.MaxRegionBytes)
			}
		}
		line(";;;;;;\n%s;;;;;;\nScratchpad ID;Size [bytes];;;;;", scratchTitle)
		for _, pad := range s.Scratchpads {
			line("%d;%d;;;;;", pad.ID, pad.Bytes)
		}
	}
	if len(r.WeightsCache) > 0 {
		line(";;;;;;\n%s;;;;;;\nSocket ID;Total size [bytes];Total memory objects [-];;;", cacheTitle)
	}
	for _, c := range r.WeightsCache {
		line("%d;%d;%d;;;;;", c.Socket, c.Bytes, c.Objects)
	}
	for _, d := range details(r) {
		line(";;;;;;\n%s;;;;;;\n%s", unquotable(d.title), strings.Join(d.columns, ";"))
		for _, row := range d.rows {
			cells := make([]string, 7)
			for i, cell := range row {
				cells[i] = fmt.Sprint(cell)
				if _, isText := cell.(string); isText {
					cells[i] = sheet.Escape(unquotable(cells[i]))
				}
			}
			line("%s", strings.Join(cells, ";"))
		}
	}
	return out.Flush()
}

// separators are replaced in a layout that has no quoting. A comma counts, as a
// spreadsheet may split there too, and run what follows as a formula.
var separators = strings.NewReplacer(";", "_", ",", "_", `"`, "_")

func unquotable(name string) string { return separators.Replace(page.Printable(name)) }

// A detail is a table that a higher level adds to both layouts. It has at most seven columns.
type detail struct {
	title   string
	columns []string
	rows    [][]any
}

func details(r *stats.Report) []detail {
	if r.Level < debugcaps.LevelBlocks || r.Activations == nil {
		return nil
	}
	blocks := detail{title: detailTitle, columns: []string{"Block", "Manager", "Regions", "Bytes"}}
	for i, b := range r.Blocks {
		blocks.rows = append(blocks.rows, []any{fmt.Sprint("Block ", i), cmp.Or(b.Manager, "none"), b.Regions, b.Bytes})
	}
	parts := detail{title: "Parts of the total", columns: []string{"Part", "Bytes", "Accuracy"}}
	for _, f := range r.Parts {
		parts.rows = append(parts.rows, []any{f.Name, f.Bytes, f.Accuracy})
	}
	columns := []string{"Name", "Bytes", "Start", "End", "Block", "Offset", "Accuracy"}
	row := func(name string, g stats.Region) []any {
		return []any{name, g.Bytes, g.Start, g.End, g.Block, offsetInBlock(r, g), g.Accuracy}
	}
	all := []detail{blocks, parts}
	if p := r.Peak; p != nil {
		title := fmt.Sprintf("Tensors at the peak of %d bytes at step %d %s", p.Bytes, p.Step, p.Node)
		peak := detail{title: strings.TrimSpace(title), columns: columns}
		for _, l := range largestRegions(r) {
			peak.rows = append(peak.rows, row(l.Name, r.Regions[l.Region]))
		}
		all = append(all, peak)
	}
	if r.Level >= debugcaps.LevelRegions {
		regions := detail{title: "Memory regions", columns: columns}
		for _, g := range r.Regions {
			regions.rows = append(regions.rows, row(g.Name, g))
		}
		all = append(all, regions)
	}
	return all
}
