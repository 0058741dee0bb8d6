package onnx

import (
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/shrink"
)

var smallSizes = dims{"batch": 3, "seq": 9, "past_seq": 2, "total_seq": 11, "height": 96, "width": 32}

// realCopies returns a model of the corpus and copies of it with loops, unless it has no free dimension.
func realCopies(t *testing.T, path string) (original []byte, copies [][]byte) {
	original = corpus.Read(t, path)
	m, err := onnx.Read(original, path)
	must(t, err)
	if len(ops.DimNames(m.Graph)) == 0 {
		return nil, nil
	}
	job, err := newJob(t.Context(), original, path, "plain", smallSizes, shrink.Options{})
	must(t, err)
	s, err := newSearch(t.Context(), job)
	must(t, err)
	for _, regions := range forcedPlans(s, rand.New(rand.NewPCG(1, 1)), 1) {
		copies = append(copies, fileOf(t, s, regions))
	}
	return original, copies
}

func TestWriteCorpus(t *testing.T) {
	if *writeTo == "" {
		t.Skip("give -write DIR")
	}
	for _, path := range corpus.Glob(t, "onnx/*.onnx") {
		if original, copies := realCopies(t, path); len(copies) > 0 && !strings.Contains(path, "7b") { // too large to run
			writeCase(t, strings.TrimSuffix(filepath.Base(path), ".onnx"), original, copies)
		}
	}
}

func TestSmallRealModelsGiveTheSameResults(t *testing.T) {
	for _, path := range corpus.Glob(t, "onnx/tiny_*.onnx") {
		original, copies := realCopies(t, path)
		if len(copies) == 0 {
			t.Errorf("%s takes no loop", path)
		}
		for _, sizes := range []dims{smallSizes, {"batch": 5, "seq": 4, "past_seq": 0, "total_seq": 4}} {
			want, err := run(t.Context(), original, path, sizes)
			must(t, err)
			for i, file := range copies {
				got, err := run(t.Context(), file, path, sizes)
				must(t, err)
				if why := difference(want, got); why != "" {
					t.Errorf("%s, copy %d, at %v: %s", path, i, sizes, why)
				}
			}
		}
	}
}

// goals are real requests, and the most that each copy may take on its runtime.
var goals = []struct {
	model, runtime string
	sizes          dims
	options        shrink.Options
	mostMiB        int64
}{
	{"bert_base", "onnxruntime", dims{"batch": 32, "seq": 256}, usual, 500},
	{"bert_base", "openvino", dims{"batch": 32, "seq": 256}, usual, 950},
	{"efficientnet_b0_dynamo", "onnxruntime", dims{"batch": 32}, usual, 100},
	{"whisper_tiny_encoder", "onnxruntime", dims{"batch": 1}, usual, 85},
	{"unet", "onnxruntime", dims{"batch": 1, "height": 512, "width": 512}, shrink.Options{MaxExtraWork: 45}, 170},
	{"llama_135m_gqa_int4", "onnxruntime", dims{"batch": 1, "seq": 2048, "total_seq": 2048, "past_seq": 0}, shrink.Options{LastLogits: true}, 390},
	{"llama_135m_kv", "onnxruntime", dims{"batch": 1, "seq": 2048, "total_seq": 2048, "past_seq": 0}, shrink.Options{LastLogits: true}, 1400},
}

func TestRealModelsShrink(t *testing.T) {
	for _, g := range goals {
		c, outcome := shrunk(t, corpus.Read(t, "onnx/"+g.model+".onnx"), filepath.Join(t.TempDir(), "m.onnx"), g.runtime, g.sizes, g.options)
		if c == nil {
			t.Errorf("%s on %s: %s", g.model, g.runtime, outcome.Floor)
		} else if c.RAM.Bytes>>20 > g.mostMiB {
			t.Errorf("%s on %s takes %d MiB, want at most %d: %s", g.model, g.runtime, c.RAM.Bytes>>20, g.mostMiB, c.Changes)
		}
	}
}

func BenchmarkShrink(b *testing.B) {
	for _, g := range goals {
		b.Run(g.model+"/"+g.runtime, func(b *testing.B) {
			file, path := corpus.Read(b, "onnx/"+g.model+".onnx"), filepath.Join(b.TempDir(), "m.onnx")
			for b.Loop() {
				job, err := newJob(b.Context(), file, path, g.runtime, g.sizes, g.options)
				must(b, err)
				_, err = Shrink(b.Context(), job)
				must(b, err)
			}
		})
	}
}
