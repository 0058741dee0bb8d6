// Package sheet reads CSV as people and spreadsheets save it, and keeps text
// from being taken for a formula when a spreadsheet opens it.
package sheet

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// HeadSize is how many bytes of text are searched for the first row.
const HeadSize = 64 << 10

// ErrNoHeader means that no row near the start of the text was recognised.
var ErrNoHeader = errors.New("no header row")

// Text decodes UTF-8, or UTF-16 with a byte-order mark, and drops the mark.
func Text(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// A Reader yields the rows that are not empty, without the spaces around their
// cells and without trailing empty cells.
type Reader struct{ csv *csv.Reader }

// NewReader finds the first line that isFirst recognises when it is split at
// commas, semicolons or tabs. It reads on from that line, with that separator.
func NewReader(r io.Reader, isFirst func(row []string) bool) (*Reader, error) {
	return newReader(r, 1, func(row []string) int {
		if isFirst(row) {
			return 1
		}
		return 0
	})
}

// NewBestReader is [NewReader] for the first of the lines near the start that score highest, and above 0.
func NewBestReader(r io.Reader, score func(row []string) int) (*Reader, error) {
	return newReader(r, math.MaxInt, score)
}

// newReader reads on from the line with the highest score. It looks no further once a line scores enough.
func newReader(r io.Reader, enough int, score func(row []string) int) (*Reader, error) {
	text := bufio.NewReaderSize(Text(r), HeadSize)
	head, err := text.Peek(HeadSize)
	if err != nil && err != io.EOF {
		return nil, err
	}
	if bytes.IndexByte(head, '\n') < 0 && bytes.IndexByte(head, '\r') >= 0 { // Excel's "CSV (Macintosh)"
		return newReader(transform.NewReader(text, runes.Map(returnToNewline)), enough, score)
	}
	type start struct {
		score, offset, line int
		separator           rune
	}
	var best, here start
	buffer := bufio.NewReader(nil)
	for line := range bytes.Lines(head) {
		for _, separator := range ",;\t" {
			buffer.Reset(bytes.NewReader(line))
			if row, err := split(buffer, separator).Read(); err == nil && best.score < enough {
				here.score, here.separator = score(row), separator
				if here.score > best.score {
					best = here
				}
			}
		}
		if best.score >= enough {
			break
		}
		here.offset += len(line)
		here.line++
	}
	if best.score == 0 {
		return nil, ErrNoHeader
	}
	text.Discard(best.offset)                 // cannot fail: the bytes are buffered
	blanks := strings.Repeat("\n", best.line) // they stand in for the lines above, to keep the line numbers
	return split(io.MultiReader(strings.NewReader(blanks), text), best.separator), nil
}

func returnToNewline(r rune) rune {
	if r == '\r' {
		return '\n'
	}
	return r
}

func split(r io.Reader, separator rune) *Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord = separator, -1, true
	c.TrimLeadingSpace = separator != '\t' // it would swallow empty cells
	return &Reader{c}
}

// Read returns the next row, or io.EOF. The next call reuses the slice.
func (r *Reader) Read() ([]string, error) {
	for {
		row, err := r.csv.Read()
		if err != nil {
			if e, ok := errors.AsType[*csv.ParseError](err); ok {
				err = fmt.Errorf("line %d: %w; put the cell in quotes, and double those inside it", e.StartLine, e.Err)
			}
			return nil, err
		}
		used := 0
		for i, cell := range row {
			if row[i] = strings.TrimSpace(cell); row[i] != "" {
				used = i + 1
			}
		}
		if used > 0 {
			return row[:used], nil
		}
	}
}

// Line returns the line, counted from 1, on which the last row began.
func (r *Reader) Line() int {
	line, _ := r.csv.FieldPos(0)
	return line
}

// Separator returns the character between cells.
func (r *Reader) Separator() rune { return r.csv.Comma }
