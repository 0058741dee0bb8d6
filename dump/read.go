package dump

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/stats"
)

// ErrNoReport is the error for input that has no trace of a report.
var ErrNoReport = errors.New("neither a saved JSON report nor an OpenVINO memory dump")

// maxJSON is the size of the largest saved report: about a million regions.
const maxJSON = 512 << 20

// Read reads a report that [JSON] saved, or every OpenVINO dump in a text. A dump may be in
// either layout and either revision, among the lines of a log, or saved again by a spreadsheet.
// The CSV layout does not name the model. Without an error there is at least one report.
func Read(r io.Reader) ([]*stats.Report, error) {
	text := bufio.NewReader(sheet.Text(r))
	head, err := text.Peek(text.Size())
	if err != nil && err != io.EOF {
		return nil, err
	}
	if bytes.IndexByte(head, 0) >= 0 { // not text, and perhaps gigabytes of it
		return nil, fmt.Errorf("%w: it is not text", ErrNoReport)
	}
	if !bytes.HasPrefix(bytes.TrimSpace(head), []byte("{")) {
		return readDumps(text)
	}
	data, err := io.ReadAll(io.LimitReader(text, maxJSON+1))
	switch {
	case err != nil:
		return nil, err
	case !bytes.Contains(data, []byte(`"schema"`)): // a log that starts with a brace
		return readDumps(io.MultiReader(bytes.NewReader(data), text))
	case len(data) > maxJSON:
		return nil, fmt.Errorf("the saved report is larger than the limit of %d MiB", maxJSON>>20)
	}
	report, err := readJSON(data)
	if err != nil {
		return nil, err
	}
	return []*stats.Report{report}, nil
}

func readJSON(data []byte) (*stats.Report, error) {
	// The outer fields shadow the report's, to tell a missing key from a zero.
	var saved struct {
		stats.Report
		Schema *stats.Schema `json:"schema"`
		Total  *int64        `json:"total_bytes"`
	}
	err := json.Unmarshal(data, &saved)
	if e, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("line %d: the JSON is damaged or cut short: %w", lineAt(data, e.Offset), err)
	}
	e, mistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch r := &saved.Report; {
	case err != nil && !mistyped:
		return nil, err
	case saved.Schema == nil || saved.Total == nil || r.Activations == nil && r.Streams == nil:
		return nil, errors.New("this JSON is not a saved report: save one with memstat MODEL --format json")
	case mistyped:
		return nil, fmt.Errorf("line %d: %q cannot be a JSON %s", lineAt(data, e.Offset), e.Field, e.Value)
	default:
		r.TotalBytes = *saved.Total
		if err := r.CheckValid(); err != nil {
			return nil, err
		}
		return r, checkSaved(data, r)
	}
}

func lineAt(data []byte, offset int64) int {
	return 1 + bytes.Count(data[:min(offset, int64(len(data)))], []byte("\n"))
}
