package onnxruntime_test

import (
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/recorded"
)

// looseCases are where the estimate is known to be rough, with the error that they may have.
// The limit must hold there too.
var looseCases = map[string]float64{
	"arena=off": 0.35, // it depends on how glibc's heap is broken up
}

// The rows were recorded from onnxruntime 1.32.0, on the models of models_test.go. See testdata/cases.txt.
func TestRecordedProcesses(t *testing.T) {
	paths := map[string]string{}
	for name, model := range models {
		paths[name+".onnx"] = write(t, build(model))
	}
	for _, row := range recorded.File(t, "testdata/recorded.csv") {
		line := row["case"]
		c := parseCase(t, line)
		r := c.report(t, paths[c.models[0]])
		peak := max(row.Int(t, "load_bytes"), row.Int(t, "run_bytes"))
		t.Logf("%6.1f MiB: RAM %+5.1f%%, limit %.2f: %s",
			float64(peak)/mib, 100*recorded.Error(r.RAM.Bytes, peak), float64(r.RAM.LimitBytes)/float64(peak), line)

		tolerance := 0.15
		for word, looser := range looseCases {
			if strings.Contains(line, word) {
				tolerance = looser
			}
		}
		if !recorded.Within(r.RAM.Bytes, peak, tolerance) || r.RAM.LimitBytes < peak || !*r.Loads {
			t.Errorf("%s: RAM %d, limit %d, loads %t; the real peak is %d",
				line, r.RAM.Bytes, r.RAM.LimitBytes, *r.Loads, peak)
		}
		var parts int64
		for _, part := range r.RAM.Parts {
			parts += part.Bytes
		}
		if parts != r.RAM.Bytes {
			t.Errorf("%s: the parts add up to %d, not %d", line, parts, r.RAM.Bytes)
		}

		// The transposes around integer convolutions are not modelled.
		hasBlock := row["pattern_block_bytes"] != "" && c.then == nil && line != "static_int8.onnx --dim batch=16"
		if got := record(r, "MemoryPattern"); hasBlock && got != row.Int(t, "pattern_block_bytes") {
			t.Errorf("%s: the block is %d, want %s", line, got, row["pattern_block_bytes"])
		}
		if got := record(r, "BFCArena"); row["arena_bytes"] != "" && !recorded.Within(got, row.Int(t, "arena_bytes"), 0.15) {
			t.Errorf("%s: the arena's regions are %d, want about %s", line, got, row["arena_bytes"])
		}
	}
}
