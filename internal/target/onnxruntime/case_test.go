package onnxruntime_test

import (
	"bytes"
	"encoding/csv"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/stats"
)

const mib = 1 << 20

// A testCase is a line of the cases that tools/oracle/record_onnxruntime.py takes: a model, and its flags.
type testCase struct {
	model   string
	options memstat.Options
	then    []map[string]int64 // the sizes of later requests
}

func parseCase(t testing.TB, line string) testCase {
	t.Helper()
	words := strings.Fields(line)
	c := testCase{model: words[0]}
	c.options = memstat.Options{
		Target: "onnxruntime", Dims: map[string]int64{}, Settings: map[string]string{}, Debug: &debugcaps.Config{},
	}
	for flag := range slices.Chunk(words[1:], 2) {
		name, value, _ := strings.Cut(flag[1], "=")
		switch flag[0] {
		case "--dim":
			c.options.Dims[name] = number(t, value)
		case "--shape":
			shape := memstat.Shape{Tensor: name}
			for size := range strings.SplitSeq(value, "x") {
				shape.Sizes = append(shape.Sizes, number(t, size))
			}
			c.options.Shapes = append(c.options.Shapes, shape)
		case "--set":
			c.options.Settings[name] = value
		case "--streams":
			c.options.Streams = int(number(t, name))
		case "--then":
			c.then = append(c.then, map[string]int64{name: number(t, value)})
		case "--static":
			c.options.Static = true
		default:
			t.Fatalf("unknown flag in %q", line)
		}
	}
	return c
}

func number(t testing.TB, text string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(text, 10, 64)
	must(t, err)
	return n
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (c testCase) compile(t testing.TB, path string) *memstat.Compiled {
	t.Helper()
	m, err := memstat.Open(path)
	must(t, err)
	t.Cleanup(func() { m.Close() })
	compiled, err := m.Compile(c.options)
	must(t, err)
	return compiled
}

// report returns the totals after the case's last request.
func (c testCase) report(t testing.TB, path string) *stats.Report {
	t.Helper()
	compiled := c.compile(t, path)
	r, err := compiled.Totals(t.Context())
	must(t, err)
	for _, dims := range c.then {
		must(t, compiled.Replay(dims))
		r, err = compiled.Totals(t.Context())
		must(t, err)
	}
	return r
}

// record returns the total of the first stream's record of that name, or 0.
func record(r *stats.Report, name string) int64 {
	for _, control := range r.Streams[0].Controls {
		for _, m := range control.Managers {
			if control.ID == "main" && m.Name == name {
				return int64(m.TotalBytes)
			}
		}
	}
	return 0
}

// readRows returns each row of a CSV file, by the names of its columns.
func readRows(t testing.TB, data []byte) []map[string]string {
	t.Helper()
	lines, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	must(t, err)
	var rows []map[string]string
	for _, line := range lines[1:] {
		row := map[string]string{}
		for i, name := range lines[0] {
			row[name] = line[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func relativeError(got, want int64) float64 { return float64(got-want) / float64(want) }

func within(got, want int64, share float64) bool { return math.Abs(relativeError(got, want)) <= share }

// closeEnough is the goal for a resident size: within 15%, or 8 MiB.
func closeEnough(got, want int64) bool {
	return within(got, want, 0.15) || max(got-want, want-got) <= 8*mib
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
