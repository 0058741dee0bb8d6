// Package dump prints the results of package stats, and reads reports back.
//
// Each format is a free function that derives no figures: [Table], [Markdown], [JSON]
// and [CSV] print any result, while [OpenVINO], [OpenVINOCSV] and [Pprof] print a report.
// [Statistics] writes a report wherever the debug configuration says.
package dump

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/atomicfile"
	"github.com/memstat/memstat/internal/page"
	"github.com/memstat/memstat/stats"
)

// A Format is a way to print results.
type Format struct {
	Name      string // as in --format
	Extension string // of a file that holds it
	Write     func(io.Writer, stats.Result) error
}

// Formats lists every format, the default first.
func Formats() []Format {
	return []Format{
		{"table", ".txt", Table},
		{"json", ".json", JSON},
		{"baseline", ".json", reportOnly("baseline", func(w io.Writer, r *stats.Report) error { return JSON(w, r.Baseline()) })},
		{"csv", ".csv", CSV},
		{"markdown", ".md", Markdown},
		{"html", ".html", HTML},
		{"pprof", ".pprof", reportOnly("pprof", Pprof)},
		{"openvino", ".txt", reportOnly("openvino", OpenVINO)},
		{"openvino-csv", ".csv", reportOnly("openvino-csv", OpenVINOCSV)},
	}
}

func reportOnly(name string, write func(io.Writer, *stats.Report) error) func(io.Writer, stats.Result) error {
	return func(w io.Writer, result stats.Result) error {
		if r, ok := result.(*stats.Report); ok {
			return write(w, r)
		}
		return unsupported(name, result)
	}
}

// unsupported is the error of a format that has no form for a result.
func unsupported(format string, result stats.Result) error {
	kind := strings.TrimPrefix(fmt.Sprintf("%T", result), "*stats.")
	return fmt.Errorf("the %s format cannot show a %s: %w", format, kind, errors.ErrUnsupported)
}

// Table prints a result for a terminal 100 columns wide.
func Table(w io.Writer, result stats.Result) error { return show(w, result, (*page.Page).Text) }

// Markdown prints what [Table] does, ready to paste into a pull request.
func Markdown(w io.Writer, result stats.Result) error { return show(w, result, (*page.Page).Markdown) }

func show(w io.Writer, result stats.Result, print func(*page.Page, io.Writer) error) error {
	if r, ok := result.(*stats.Report); ok && isSummary(r) {
		return print(summaryOf(r), w)
	}
	p := &page.Page{}
	head := result.Head()
	layWarnings(p, head)
	switch r := result.(type) {
	case *stats.Report:
		layReport(p, r)
	case *stats.TensorList:
		layTensors(p, r)
	case *stats.Usual:
		layUsual(p, r)
	case *stats.Sweep:
		laySweep(p, r)
	case *stats.Fit:
		layFit(p, r)
	case *stats.Diff:
		layDiff(p, r)
	case *stats.Tuning:
		layTuning(p, r)
	case *stats.TargetList:
		layTargets(p, r)
	case *stats.Passes:
		layPasses(p, r)
	case *stats.Plan:
		layPlan(p, r)
	case *stats.Shrink:
		layShrink(p, r)
	case *stats.Verdict:
		layVerdict(p, r)
	case *stats.Run:
		layRun(p, r)
	default:
		return unsupported("table", result)
	}
	layNotes(p, plainNotes(head))
	return print(p, w)
}

func layWarnings(p *page.Page, h *stats.Header) {
	p.Section("")
	for _, warning := range h.Warnings {
		p.Say("Warning: %s", warning)
	}
}

func layNotes(p *page.Page, notes []string) {
	p.Section("")
	for _, note := range notes {
		p.Say("Note: %s", note)
	}
}

// Statistics writes OpenVINO's dump of a report where, and in as much detail as, the
// configuration says: as CSV in a file, as text on stdout, or not at all.
func Statistics(config *debugcaps.Config, stdout io.Writer, r *stats.Report) error {
	if err := config.Check(); err != nil || config.StatisticsLevel == debugcaps.LevelOff || len(r.Streams) == 0 {
		return err
	}
	detailed := *r
	detailed.Level = config.StatisticsLevel
	path := config.StatisticsFile(cmp.Or(r.Model, "Model0"))
	if path == "" {
		return OpenVINO(stdout, &detailed)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return OpenVINOCSV(w, &detailed) })
}
