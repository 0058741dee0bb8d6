package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/stats"
)

// generated are the awkward inputs that are too large to store.
var generated = map[string]func() []byte{
	"chain_100k.onnx": func() []byte {
		parts := []ot.Part{ot.Input("t0", graph.Float32, 1, 128), ot.Output("t100000")}
		for i := range 100_000 {
			parts = append(parts, ot.Node("Neg", fmt.Sprint("t", i), fmt.Sprint("t", i+1)))
		}
		return ot.Model(17, parts...)
	},
	"embedded_400mb.onnx": func() []byte { // with one of its hundred layers, to spare the disk
		return ot.Model(17, ot.Input("x", graph.Float32, 1, 1024), ot.Zeros("w", graph.Float32, 1024, 1024), ot.Node("MatMul", "x w", "y"), ot.Output("y"))
	},
}

func TestAwkwardInputs(t *testing.T) {
	rows, err := csv.NewReader(bytes.NewReader(corpus.Read(t, "awkward/expected.csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range rows[1:] {
		name, outcome, flags, want := row[0], row[1], row[2], row[3]
		t.Run(name, func(t *testing.T) {
			path := corpus.Path(t, "awkward/"+name)
			if generate := generated[name]; generate != nil {
				path = filepath.Join(t.TempDir(), name)
				if err := os.WriteFile(path, generate(), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			args := append([]string{path, "--target", "plain"}, strings.Fields(flags)...)
			if outcome == "ok" {
				if got := result[struct{ Activations stats.Activations }](t, args...).Activations.LowerBoundBytes; fmt.Sprint(got) != want {
					t.Errorf("the peak is %d, want %s", got, want)
				}
				return
			}
			status, stdout, stderr := execute(t.Context(), append(args, "--format=csv")...)
			message := strings.ToLower(strings.ReplaceAll(stderr, path, "")) // the file's name gives the answer away
			for word := range strings.FieldsSeq(strings.ToLower(want)) {
				if status != exitBadInput || stdout != "" || !strings.Contains(message, word) {
					t.Errorf("status %d, and %q should mention %q", status, stderr, word)
				}
			}
		})
	}
}

var bert = []string{"onnx/bert_base.onnx", "--dim=batch=1", "--dim=seq=128"}

var decode7B = []string{"onnx/llama_7b_fp16_kv_dynamo.onnx", "--dim=batch=1", "--dim=seq=1", "--dim=past_seq=2047", "--dim=total_seq=past_seq+seq"}

func corpusArgs(t testing.TB, model []string, more ...string) []string {
	return append(append(more, corpus.Path(t, model[0])), model[1:]...)
}

func TestReportFitsOneScreen(t *testing.T) {
	models := [][]string{bert, decode7B, append(bert, "--target=openvino"), {"onnx/densenet121.onnx"}, {"onnx/ssdlite_nms.onnx"}}
	for _, name := range slices.Concat(corpus.Glob(t, "tflite/*.tflite"), corpus.Glob(t, "executorch/*.pte")) {
		models = append(models, []string{name})
	}
	for _, model := range models {
		status, stdout, stderr := execute(t.Context(), corpusArgs(t, model)...)
		if lines := strings.Count(stdout, "\n"); status != exitOK || lines > 32 {
			t.Errorf("%s: status %d, %d lines: %s", model[0], status, lines, stderr)
		}
		for line := range strings.Lines(stdout) {
			if isCommand := strings.HasPrefix(line, "  memstat "); utf8.RuneCountInString(line) > 101 && !isCommand {
				t.Errorf("%s: too wide: %s", model[0], line)
			}
		}
	}
}

func BenchmarkCommand(b *testing.B) {
	paceCollector()
	onBERT := func(args ...string) []string {
		return append(args, corpus.Path(b, "onnx/bert_base.onnx"), "--dim=batch=16", "--dim=seq=256")
	}
	onLlama := func(args ...string) []string {
		return append(args, corpus.Path(b, "onnx/llama_135m_kv.onnx"),
			"--dim=batch=1", "--dim=seq=128", "--dim=past_seq=128", "--dim=total_seq=past_seq+seq")
	}
	const ort = "--target=onnxruntime"
	for name, args := range map[string][]string{
		"report_bert_batch": onBERT(),
		"tune_bert":         onBERT("tune"),
		"report_llama":      onLlama(),
		"tune_llama":        onLlama("tune"),
		"streams_llama":     onLlama(ort, "--streams=16"),
		"replay_100_llama":  append(onLlama("sweep", ort, "--replay"), "--dim=seq=1..100"),
		"fit_static_llama":  {"fit", corpus.Path(b, "onnx/llama_135m_kv.onnx"), ort, "--solve=context", "--static", "--ram=2GiB"},
		"report_bert":       corpusArgs(b, bert),
		"sweep_100_bert":    append(corpusArgs(b, bert, "sweep"), "--dim=seq=5..500:5"),
		"fit_7b":            corpusArgs(b, decode7B, "fit", "--solve=past_seq", "--target=openvino", "--ram=80GiB"),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if status, _, stderr := execute(b.Context(), args...); status != exitOK {
					b.Fatal(stderr)
				}
			}
		})
	}
}
