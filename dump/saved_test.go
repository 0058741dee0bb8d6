package dump

import (
	"strconv"
	"strings"
	"testing"
)

func TestAnEditedReportNamesItsKey(t *testing.T) {
	part := `{"name": "p", "bytes": 7, "accuracy": "estimate"}`
	saved := `{"schema": 1, "streams": [], "total_bytes": 7, "total_accuracy": "estimate", "parts": [` + part + `],
		"budget": {"allowed_bytes": 5, "excess_bytes": 2}, "activations": {"accuracy": "exact"},
		"ram": {"bytes": 7, "limit_bytes": 9, "accuracy": "estimate", "parts": [` + part + `]},
		"ram_budget": {"allowed_bytes": 8, "excess_bytes": 1}}`
	if _, err := Read(strings.NewReader(saved)); err != nil {
		t.Fatal(err)
	}
	for _, edit := range []struct{ old, new, key string }{
		{`"total_accuracy": "estimate",`, ``, "total_accuracy"},
		{`"total_accuracy": "estimate"`, `"total_accuracy": "exact"`, "total_accuracy"},
		{`7, "accuracy": "estimate"}`, `7}`, "parts.accuracy"},
		{`{"accuracy": "exact"}`, `{}`, "activations.accuracy"},
		{`"total_bytes": 7`, `"total_bytes": 1`, "total_bytes"},
		{`"excess_bytes": 2`, `"excess_bytes": 0`, "budget"},
		{`"excess_bytes": 1`, `"excess_bytes": 0`, "ram_budget"},
		{`{"bytes": 7,`, `{"bytes": 6,`, "ram.bytes"},
		{`"limit_bytes": 9,`, ``, "ram.limit_bytes"},
		{`9, "accuracy": "estimate",`, `9,`, "ram.accuracy"},
	} {
		_, err := Read(strings.NewReader(strings.Replace(saved, edit.old, edit.new, 1)))
		if err == nil || !strings.Contains(err.Error(), strconv.Quote(edit.key)) {
			t.Errorf("with %s in place of %s: %v, want %q named", edit.new, edit.old, err, edit.key)
		}
	}
}
