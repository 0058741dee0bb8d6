package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/stats"
)

// shrunkONNX holds what copies really took, in bytes. tools/oracle/shrink_onnx.py records it.
// The goal on OpenVINO is 215 MiB, and 12 for the copy of the output that Python's infer() returns.
const shrunkONNX = "testdata/shrunk_onnx.csv"

func rowName(row recorded.Row) string {
	return strings.Join([]string{filepath.Base(row["model"]), row["target"], row["sizes"], row["threads"]}, ",")
}

// shrinkRow returns the command that writes a row's copy, and the flags that state its request.
func shrinkRow(t testing.TB, row recorded.Row, copy string) (command, request []string) {
	model := corpus.Path(t, row["model"])
	if _, err := os.Stat(model); err != nil && strings.HasPrefix(row["model"], "hub/") {
		t.Skipf("download %s from Hugging Face", model)
	}
	request = []string{"--target=" + row["target"]}
	for size := range strings.FieldsSeq(row["sizes"]) {
		request = append(request, "--dim="+size)
	}
	command = []string{"shrink", model, "-o", copy, "--max-extra-work=" + row["max_extra_work"], "--last-logits=" + row["last_logits"]}
	return append(command, request...), request
}

func TestShrunkCopiesTakeWhatIsPredicted(t *testing.T) {
	const tolerance = 0.15
	for _, row := range recorded.File(t, shrunkONNX) {
		t.Run(rowName(row), func(t *testing.T) {
			small := filepath.Join(t.TempDir(), "small.onnx")
			command, request := shrinkRow(t, row, small)
			result[stats.Shrink](t, command...)

			// The record is of one request repeated, and leaves out the idle process. That is the narrowest limit.
			request = append(request, small, "--traffic=fixed", "--base=0")
			if row["target"] == "onnxruntime" {
				request = append(request, "--set=threads="+row["threads"])
			}
			ram, real := result[stats.Report](t, request...).RAM, row.Int(t, "after")
			if !recorded.Within(ram.Bytes, real, tolerance) || ram.LimitBytes < real {
				t.Errorf("the RAM is %d and the limit %d, but the copy really took %d", ram.Bytes, ram.LimitBytes, real)
			}
			if row["goal_mib"] != "" && real > row.Int(t, "goal_mib")<<20 {
				t.Errorf("the copy really took %d bytes, over its goal of %s MiB", real, row["goal_mib"])
			}
			t.Logf("error %+.1f%%, limit %+.1f%%", 100*recorded.Error(ram.Bytes, real), 100*recorded.Error(ram.LimitBytes, real))
		})
	}
}

func BenchmarkShrinkONNX(b *testing.B) {
	for _, row := range recorded.File(b, shrunkONNX) {
		if row["goal_mib"] == "" || row["threads"] != "1" {
			continue
		}
		b.Run(rowName(row), func(b *testing.B) {
			command, _ := shrinkRow(b, row, filepath.Join(b.TempDir(), "small.onnx"))
			for b.Loop() {
				if status, _, stderr := execute(b.Context(), command...); status != exitOK {
					b.Fatal(stderr)
				}
			}
		})
	}
}
