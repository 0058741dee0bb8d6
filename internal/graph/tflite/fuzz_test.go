package tflite_test

import (
	"testing"

	"github.com/memstat/memstat/internal/exercise"
	"github.com/memstat/memstat/internal/graph/tflite"
)

func FuzzRead(f *testing.F) {
	for i, file := range tflite.Seeds() {
		f.Add(file, uint8(0))
		f.Add(file, uint8(i))
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		exercise.File(t, exercise.Write(t, folder, "model.tflite", data), choice)
		if out, err := (tflite.Plan{}).AddTo(data); err == nil && !tflite.Sniff(out) {
			t.Error("the rewritten file is no TFLite file")
		}
	})
}
