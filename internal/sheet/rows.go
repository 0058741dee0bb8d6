package sheet

import (
	"bytes"
	"slices"
	"strings"
)

// titleLines is how many lines above a header may have numbers in them, without their being taken for rows.
const titleLines = 64

// HasMoreRows reports whether text plainly has more than n rows of numbers. It parses nothing, and so is quick.
func HasMoreRows(text []byte, n int) bool {
	if bytes.Count(text, []byte("\n")) <= n {
		return false
	}
	rows := 0
	for line := range bytes.Lines(text) {
		if bytes.ContainsAny(line, "0123456789") {
			rows++
		}
	}
	return rows > n+titleLines
}

// IsTotal reports whether a cell is the label of a spreadsheet's row of sums.
func IsTotal(cell string) bool {
	return slices.ContainsFunc([]string{"total", "totals", "grand total"}, func(label string) bool {
		return strings.EqualFold(cell, label)
	})
}
