package tflite

import (
	"path/filepath"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/stats"
)

var onABoard = []string{"pointer=32", "kernels=reference"}

// goals holds the most that each model's copy may take.
var goals = []struct {
	model string
	bytes int64
}{
	{"shrink/tf2_mobilenet_v2_1.0_224_ptq.tflite", 394_384},
	{"tflite/person_detect.tflite", 48_992},
	{"tflite/pretrainedResnet_quant.tflite", 29_872},
	{"tflite/vww_96_int8.tflite", 59_120},
	{"shrink/mcunet_vww.tflite", 139_872},
	{"tflite/kws_ref_model.tflite", 16_864},
}

func TestCorpusReachesItsGoals(t *testing.T) {
	for _, goal := range goals {
		if r := shrunk(t, corpus.Read(t, goal.model), usual, onABoard...); r.Copy == nil {
			t.Errorf("%s has no copy", goal.model)
		} else if r.RAM.Bytes > goal.bytes {
			t.Errorf("%s takes %d bytes, want at most %d", goal.model, r.RAM.Bytes, goal.bytes)
		}
	}
}

func BenchmarkShrink(b *testing.B) {
	for _, goal := range goals {
		for name, settings := range map[string][]string{"named": onABoard, "any": nil} {
			b.Run(filepath.Base(goal.model)+"/"+name, func(b *testing.B) {
				file := corpus.Read(b, goal.model)
				for b.Loop() {
					shrunk(b, file, usual, settings...)
				}
			})
		}
	}
}

func BenchmarkAdvise(b *testing.B) {
	for _, goal := range goals {
		b.Run(filepath.Base(goal.model), func(b *testing.B) {
			p := compile(b, corpus.Read(b, goal.model))
			for b.Loop() {
				Advise(b.Context(), p, stats.RAM{})
			}
		})
	}
}
