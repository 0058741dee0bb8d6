// Package recorded is for tests that hold memstat's figures to tables of what real runtimes did.
package recorded

import (
	"bytes"
	"encoding/csv"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A Row is one line of a table, by the names in its header.
type Row map[string]string

// Rows parses a CSV table. It fails the test if there is no row, since a loop over none would assert nothing.
func Rows(t testing.TB, table []byte) []Row {
	t.Helper()
	lines, err := csv.NewReader(bytes.NewReader(table)).ReadAll()
	if err != nil || len(lines) < 2 {
		t.Fatalf("the table has %d lines: %v", len(lines), err)
	}
	rows := make([]Row, len(lines)-1)
	for i, line := range lines[1:] {
		rows[i] = Row{}
		for column, name := range lines[0] {
			rows[i][name] = line[column]
		}
	}
	return rows
}

// File returns the rows of the table in a file.
func File(t testing.TB, path string) []Row {
	t.Helper()
	table, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return Rows(t, table)
}

// Int returns the whole number in a column. It fails the test if there is none.
func (r Row) Int(t testing.TB, column string) int64 {
	t.Helper()
	n, err := strconv.ParseInt(r[column], 10, 64)
	if err != nil {
		t.Fatalf("column %q: %v", column, err)
	}
	return n
}

// Number parses a whole number.
func Number(t testing.TB, text string) int64 {
	t.Helper()
	return Row{"": text}.Int(t, "")
}

// Numbers parses a list, such as "1x3x224" with the separator "x". An empty text is an empty list.
func Numbers(t testing.TB, text, separator string) (numbers []int64) {
	t.Helper()
	if text == "" {
		return nil
	}
	for item := range strings.SplitSeq(text, separator) {
		numbers = append(numbers, Number(t, item))
	}
	return numbers
}

// Error returns by what share of the real figure an estimate is too high, or with a minus too low.
func Error(got, want int64) float64 {
	if got == want {
		return 0
	}
	return float64(got-want) / float64(want)
}

// Within reports whether an estimate is off by at most a share of the real figure.
func Within(got, want int64, share float64) bool { return math.Abs(Error(got, want)) <= share }

// Median returns the middle value, or the higher of the middle two. There must be one.
func Median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
