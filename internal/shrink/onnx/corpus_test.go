package onnx

import (
	"fmt"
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

// BenchmarkAdvise shows what the advice adds to a report: next to nothing for a small request, and an analysis for a large one.
func BenchmarkAdvise(b *testing.B) {
	for _, request := range []struct {
		model      string
		batch, seq int64
	}{{"bert_base", 1, 128}, {"bert_base", 32, 256}, {"llama_135m_kv", 1, 1}, {"llama_135m_kv", 1, 2048}, {"llama_135m_kv", 1, 8192}} {
		b.Run(fmt.Sprintf("%s/%dx%d", request.model, request.batch, request.seq), func(b *testing.B) {
			sizes := dims{"batch": request.batch, "seq": request.seq, "total_seq": request.seq, "past_seq": 0}
			job, err := newJob(b.Context(), corpus.Read(b, "onnx/"+request.model+".onnx"), "", "onnxruntime", sizes, usual)
			must(b, err)
			for b.Loop() {
				Advise(b.Context(), job.Program, job.Before)
			}
		})
	}
}
