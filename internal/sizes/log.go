package sizes

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/sheet"
)

// maxRequests is the length of the longest log. With four columns it takes about 1 GiB.
const maxRequests = 20_000_000

// A Log is the sizes of some requests, in the order in which they are served.
type Log struct {
	Columns []string  // the dimensions that it gives
	Rows    [][]int64 // at least one, each with a value for each column

	values [][]int64 // by column
}

// Values returns the distinct values in a column, ascending.
func (l *Log) Values(column int) []int64 { return l.values[column] }

// At returns the dimensions of one request.
func (l *Log) At(row []int64) map[string]int64 {
	dims := make(map[string]int64, len(row))
	for i, name := range l.Columns {
		dims[name] = row[i]
	}
	return dims
}

// CheckFree refuses other values for dimensions that the log, which may be nil, gives.
func (l *Log) CheckFree(dims map[string]int64) error {
	for _, name := range cmp.Or(l, &Log{}).Columns {
		if _, varied := dims[name]; varied {
			return fmt.Errorf("the file of traffic gives every request its %q; vary another dimension, or drop that column", name)
		}
	}
	return nil
}

// ErrNoColumn is the error for a log that gives none of a model's dimensions.
var ErrNoColumn = errors.New("no column is named after a dimension")

// ReadLog reads a CSV with a row for each request. It takes the columns that are named after one of the dimensions,
// in any letter case and perhaps after the prefix, and ignores the others.
func ReadLog(r io.Reader, dims []string, prefix string) (*Log, error) {
	if len(dims) == 0 {
		return nil, fmt.Errorf("%w, as the model has none with a name; "+
			"name its free axes, as in --shape input=1,3,height,width", ErrNoColumn)
	}
	// A title may hold a dimension's name too, so the header is the line with the most of them.
	text, err := sheet.NewBestReader(r, func(row []string) int { return len(columnsOf(row, dims, prefix)) })
	if errors.Is(err, sheet.ErrNoHeader) {
		return nil, fmt.Errorf("%w; name one or more of them %s", ErrNoColumn, graph.Quoted(dims))
	} else if err != nil {
		return nil, err
	}
	header, err := text.Read()
	if err != nil {
		return nil, err
	}
	log := &Log{}
	columns := columnsOf(header, dims, prefix)
	for _, c := range columns {
		if slices.Contains(log.Columns, c.dim) {
			return nil, fmt.Errorf("line %d: two columns give %q; keep one", text.Line(), c.dim)
		}
		log.Columns = append(log.Columns, c.dim)
	}
	values, err := readValues(text, columns)
	if err != nil {
		return nil, err
	}
	log.Rows = slices.AppendSeq(make([][]int64, 0, len(values)/len(columns)), slices.Chunk(values, len(columns)))
	for i := range columns {
		distinct := map[int64]bool{}
		for _, row := range log.Rows {
			distinct[row[i]] = true
		}
		log.values = append(log.values, slices.Sorted(maps.Keys(distinct)))
	}
	return log, nil
}

// A column is where a log has a dimension.
type column struct {
	index int
	dim   string
}

func columnsOf(header, dims []string, prefix string) (columns []column) {
	for i, title := range header {
		title = strings.TrimPrefix(title, prefix)
		at := slices.Index(dims, title) // which tells apart names that differ only in case
		if at < 0 {
			at = slices.IndexFunc(dims, func(name string) bool { return strings.EqualFold(name, title) })
		}
		if at >= 0 {
			columns = append(columns, column{i, dims[at]})
		}
	}
	return columns
}

// readValues returns the cells of these columns, row after row. It leaves out a spreadsheet's last row of sums.
func readValues(text *sheet.Reader, columns []column) (values []int64, err error) {
	lastIsTotal := false
	for {
		row, err := text.Read()
		switch {
		case err == io.EOF && values == nil:
			return nil, errors.New("it has a header but no requests; add a row for each")
		case err == io.EOF && lastIsTotal && endsWithSums(values, len(columns)):
			return values[:len(values)-len(columns)], nil
		case err == io.EOF:
			return values, nil
		case err != nil:
			return nil, err
		case len(values) == maxRequests*len(columns):
			return nil, fmt.Errorf("it has over %d requests; keep a part, with the largest among them", maxRequests)
		}
		lastIsTotal = slices.ContainsFunc(row, sheet.IsTotal)
		for _, c := range columns {
			var cell string
			if c.index < len(row) {
				cell = row[c.index]
			}
			n, err := text.Int(cell)
			if err == nil && n < 0 {
				err = fmt.Errorf("%d is negative, which no size can be", n)
			}
			if err != nil {
				return nil, fmt.Errorf("line %d, column %q: %w", text.Line(), c.dim, err)
			}
			values = append(values, n)
		}
	}
}

// endsWithSums reports whether the last of some rows of a width holds the sums of the others.
func endsWithSums(values []int64, width int) bool {
	above, last := values[:len(values)-width], values[len(values)-width:]
	sums := make([]int64, width)
	for i, value := range above {
		sums[i%width] += value
	}
	return len(above) > 0 && slices.Equal(sums, last)
}

// maxLargest is how many of the requests with the most elements are candidates for the largest.
const maxLargest = 48

// Largest returns the few requests that may take the most memory: first the largest in each column,
// and then those with the greatest product of sizes.
func (l *Log) Largest() [][]int64 {
	product := func(row []int64) float64 {
		p := 1.0
		for _, size := range row {
			p *= float64(size) + 1 // an empty past must not hide a long prompt
		}
		return p
	}
	byColumn := slices.Repeat(l.Rows[:1], len(l.Columns))
	var top [][]int64 // distinct, the greatest product first
	for _, row := range l.Rows {
		p := product(row)
		for i, best := range byColumn {
			if row[i] > best[i] || row[i] == best[i] && p > product(best) {
				byColumn[i] = row
			}
		}
		if len(top) == maxLargest && p <= product(top[maxLargest-1]) {
			continue
		}
		if !slices.ContainsFunc(top, func(kept []int64) bool { return slices.Equal(kept, row) }) {
			at := len(top)
			for at > 0 && product(top[at-1]) < p {
				at--
			}
			top = slices.Insert(top, at, row)
			top = top[:min(len(top), maxLargest)]
		}
	}
	return append(byColumn, top...)
}
