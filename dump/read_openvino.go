package dump

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/stats"
)

// A record is a group of figures. The text layout gives each a line, and CSV a column.
type record struct {
	header  string   // the title of the first CSV column, which holds the name or ID
	figures []string // in the order of the text layout
	keep    func(d *dumpReader, name string, id int, figures []uint64)
}

var (
	managerRecord = &record{"record name",
		[]string{"total regions", "total unique blocks", "total size", "optimal total size", "max region size"},
		func(d *dumpReader, name string, _ int, f []uint64) {
			c := last(last(d.streams).Controls)
			c.Managers = append(c.Managers, stats.Manager{
				Name: name, Regions: f[0], UniqueBlocks: f[1],
				TotalBytes: f[2], OptimalBytes: f[3], MaxRegionBytes: f[4],
			})
		}}
	scratchRecord = &record{"scratchpad id", []string{"size"},
		func(d *dumpReader, _ string, id int, f []uint64) {
			s := last(d.streams)
			s.Scratchpads = append(s.Scratchpads, stats.Scratchpad{ID: id, Bytes: f[0]})
		}}
	cacheRecord = &record{"socket id", []string{"total size", "total memory objects"},
		func(d *dumpReader, _ string, id int, f []uint64) {
			d.caches = append(d.caches, stats.Cache{Socket: id, Bytes: f[0], Objects: f[1]})
		}}
)

func last[T any](s []T) *T { return &s[len(s)-1] }

// A dumpReader follows both layouts line by line, and passes over any other line.
type dumpReader struct {
	reports []*stats.Report
	openDump
}

type openDump struct {
	open, isText bool
	model        string
	streams      []stats.Stream
	caches       []stats.Cache
	scratchSeen  bool // in the last stream
	cacheSeen    bool
	inDetail     bool // past the end of the dump, among the names of a higher level

	record    *record // the one being read, or nil
	columns   []int   // in CSV, of its name and then each figure
	separator rune
	name      string // in text, its name, ID and figures so far
	id        int
	figures   []uint64
}

func readDumps(r io.Reader) ([]*stats.Report, error) {
	var d dumpReader
	lines := bufio.NewScanner(r)
	lines.Split(splitLines)
	for n := 1; lines.Scan(); {
		line := lines.Text()
		if err := d.line(plain(line)); err != nil {
			return nil, fmt.Errorf("line %d: %w", n, err)
		}
		if len(line) < longestLine {
			n++
		}
	}
	if err := errors.Join(lines.Err(), d.finish()); err != nil {
		return nil, err
	}
	if len(d.reports) == 0 {
		return nil, ErrNoReport
	}
	return d.reports, nil
}

var colour = regexp.MustCompile("\x1b\\[[0-9;]*m")

// plain takes away what a coloured log or a web page has added to a line.
func plain(line string) string {
	if strings.Contains(line, "\x1b") {
		line = colour.ReplaceAllString(line, "")
	}
	return strings.Trim(strings.ReplaceAll(line, "\u00a0", " "), " ")
}

// longestLine is where a line of a log is cut in pieces, so that no file needs much memory.
const longestLine = 32 << 10

// splitLines ends a line at LF, CR LF or CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := bytes.IndexAny(data[:min(len(data), longestLine)], "\r\n")
	switch {
	case i >= 0 && bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	case i >= 0 && (data[i] == '\n' || i+1 < len(data) || atEOF):
		return i + 1, data[:i], nil
	case i < 0 && len(data) > 0 && (atEOF || len(data) >= longestLine):
		i = min(len(data), longestLine)
		return i, data[:i], nil
	}
	return 0, nil, nil
}

// after returns what follows a key in a line, whatever its letter case and whatever a logger put before it.
func after(line, lower, key string) (string, bool) {
	i := strings.Index(lower, strings.ToLower(key))
	if i < 0 {
		return "", false
	}
	return strings.TrimSpace(line[i+len(key):]), true
}

// fold lowers ASCII letters only, so that every byte keeps its place.
func fold(s string) string {
	b := []byte(s)
	for i, c := range b {
		if 'A' <= c && c <= 'Z' {
			b[i] = c + 'a' - 'A'
		}
	}
	return string(b)
}

var scratchLine = regexp.MustCompile(`scratchpad (\d{1,9}) size:(.*)`)

func (d *dumpReader) line(line string) error {
	lower := fold(line)
	if !d.open && !strings.Contains(lower, "memory") && !strings.Contains(lower, managerRecord.header) {
		return nil // most of a log
	}
	has := func(key string) bool { return strings.Contains(lower, strings.ToLower(key)) }
	switch {
	case has(modelKey):
		err := d.finish()
		d.openDump = openDump{open: true, isText: true}
		d.model = d.value(line, modelKey)
		return err
	case has(graphKey):
		return d.startStream(line)
	case d.inDetail:
		return nil
	case has(controlKey), has(recordKey), has(managerRecord.header) && has(managerRecord.figures[0]):
		if len(d.streams) == 0 || d.cacheSeen || has(recordKey) && !d.isText {
			firstKey := graphKey
			if has(recordKey) { // only the text layout names its model
				firstKey = modelKey
			}
			return fmt.Errorf("the start of this dump is missing: it begins with a line %q", firstKey)
		}
	case len(d.streams) == 0:
		return nil
	case strings.Trim(lower, cellEdges) == fold(detailTitle):
		err := d.finish()
		d.inDetail = true
		return err
	}
	stream := last(d.streams)
	switch {
	case has(controlKey):
		stream.Controls = append(stream.Controls, stats.Control{ID: d.value(line, controlKey)})
		return d.start(nil)
	case has(cacheTitle):
		d.cacheSeen = true
		return d.start(nil)
	case d.isText:
		return d.textLine(line, lower)
	}
	return d.csvLine(line)
}

// cellEdges are what a spreadsheet puts around a line that it took for one cell.
const cellEdges = " \t\";,"

// value returns the name that follows a key in a line that has it.
func (d *dumpReader) value(line, key string) string {
	if !d.isText || strings.HasPrefix(line, `"`) {
		cells, _ := splitCells(line, d.isText)
		if i := slices.IndexFunc(cells, func(c string) bool { return strings.Contains(fold(c), fold(key)) }); i >= 0 {
			line = cells[i]
		}
	}
	name, _ := after(line, fold(line), key)
	return strings.TrimRight(name, " \t;,")
}

func (d *dumpReader) startStream(line string) error {
	if d.cacheSeen {
		if err := d.finish(); err != nil {
			return err
		}
	}
	if err := errors.Join(d.start(nil), d.checkStream()); err != nil {
		return err
	}
	d.open, d.scratchSeen, d.inDetail = true, false, false
	stream := stats.Stream{Controls: []stats.Control{}, Scratchpads: []stats.Scratchpad{}}
	stream.Graph = d.value(line, graphKey)
	d.streams = append(d.streams, stream)
	return nil
}

// start ends the open record, and starts another unless r is nil.
func (d *dumpReader) start(r *record) error {
	if d.isText && d.record != nil {
		next := d.record.figures[len(d.figures)]
		return fmt.Errorf("the dump is cut short: the line %q is missing", capitalise(next)+":")
	}
	if r == managerRecord && len(last(d.streams).Controls) == 0 {
		return fmt.Errorf("the line %q is missing above this one", controlKey)
	}
	d.record, d.figures = r, nil
	return nil
}

func (d *dumpReader) textLine(line, lower string) error {
	if strings.Contains(lower, fold(recordKey)) {
		err := d.start(managerRecord)
		d.name = managerName(d.value(line, recordKey))
		return err
	}
	if m := scratchLine.FindStringSubmatch(lower); m != nil && !d.cacheSeen {
		id, _ := strconv.Atoi(m[1])
		size, err := textNumber(m[2])
		scratchRecord.keep(d, "", id, []uint64{size})
		return errors.Join(err, d.start(nil))
	}
	if value, ok := after(line, lower, cacheRecord.header+":"); ok && d.cacheSeen {
		id, err := strconv.Atoi(strings.Trim(value, cellEdges))
		if err != nil {
			return fmt.Errorf("%.40q is not a socket ID", value)
		}
		d.id = id
		return d.start(cacheRecord)
	}
	if d.record == nil {
		return nil
	}
	want := d.record.figures[len(d.figures)]
	value, ok := after(line, lower, want+":")
	if !ok || want == "total size" && strings.Contains(lower, "optimal") {
		return nil
	}
	n, err := textNumber(value)
	if d.figures = append(d.figures, n); len(d.figures) == len(d.record.figures) {
		d.record.keep(d, d.name, d.id, d.figures)
		d.record = nil
	}
	return err
}

func textNumber(value string) (uint64, error) {
	return parseFigure(strings.Trim(strings.TrimSuffix(fold(strings.Trim(value, cellEdges)), "bytes"), cellEdges), ',')
}

func parseFigure(cell string, separator rune) (uint64, error) {
	digits, err := sheet.Digits(cell, separator)
	if err != nil {
		return 0, err
	}
	n, err := strconv.ParseUint(digits, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a whole number from 0 to 2^64-1", cell)
	}
	return n, nil
}

// checkStream looks for signs that the last stream has lost lines.
func (d *dumpReader) checkStream() error {
	if len(d.streams) == 0 {
		return nil
	}
	s := last(d.streams)
	for _, c := range s.Controls {
		if len(c.Managers) < 3 {
			return fmt.Errorf("the dump is cut short: control %q has %d of its 3 records", c.ID, len(c.Managers))
		}
	}
	if !d.isText && !d.scratchSeen {
		return fmt.Errorf("the dump is cut short: graph %q has no %q", s.Graph, scratchTitle)
	}
	return nil
}

// finish turns the open dump, if there is one, into a report.
func (d *dumpReader) finish() error {
	if !d.open {
		return nil
	}
	if err := d.start(nil); err != nil {
		return err
	}
	switch err := d.checkStream(); {
	case err != nil:
		return err
	case d.isText && !d.cacheSeen:
		return fmt.Errorf("the dump is cut short: the line %q is missing", cacheTitle)
	case !d.isText && d.cacheSeen && len(d.caches) == 0:
		return fmt.Errorf("the dump is cut short: no socket follows %q", cacheTitle)
	}
	header := stats.Header{Model: d.model, Format: "openvino-dump"}
	d.reports = append(d.reports, stats.FromRecords(header, d.streams, d.caches))
	d.openDump = openDump{}
	return nil
}
