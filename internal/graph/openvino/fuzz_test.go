package openvino_test

import (
	"testing"

	"github.com/memstat/memstat/internal/exercise"
	"github.com/memstat/memstat/internal/graph/openvino"
)

func FuzzRead(f *testing.F) {
	for i, files := range openvino.Seeds() {
		f.Add(files[0], files[1], uint8(i))
	}
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, text, bin []byte, choice uint8) {
		exercise.Write(t, folder, "model.bin", bin)
		exercise.File(t, exercise.Write(t, folder, "model.xml", text), choice)
	})
}
