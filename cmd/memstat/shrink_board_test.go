package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	pte "github.com/memstat/memstat/internal/graph/executorch/ptetest"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/stats"
)

func written(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// widening returns a TFLite model with an image of 16 channels between two of one.
func widening() []byte {
	filter := func(out, in int32) tt.Tensor {
		return tt.Tensor{Shape: []int32{out, 3, 3, in}, Data: make([]byte, 4*out*3*3*in)}
	}
	tensors := []tt.Tensor{tt.Floats(1, 32, 32, 1), filter(16, 1), tt.Floats(1, 32, 32, 16), filter(1, 16), tt.Floats(1, 32, 32, 1)}
	strides := tt.Table{1: int32(1), 2: int32(1)}
	return tt.File(tt.Graph(tensors, tt.Op(tt.Conv2D, 0, 1, 2).With(strides), tt.Op(tt.Conv2D, 2, 3, 4).With(strides)))
}

// wasteful returns an ExecuTorch program that gives each tensor of a chain a place of its own.
func wasteful() []byte {
	const size = 1 << 16
	var values []pte.Value
	var chain []pte.Instruction
	for i := range int32(6) {
		values = append(values, pte.At(int64(i)*size, size))
		if i > 0 {
			chain = append(chain, pte.Op("aten::relu", i-1, i))
		}
	}
	return pte.File(pte.Forward(6*size, values, chain...))
}

func TestACopyForADeviceHasThePromisedRAM(t *testing.T) {
	for _, c := range []struct {
		model, copy string
		data        []byte
		flags       []string
	}{
		{"model.tflite", "small.tflite", widening(), []string{"--set=pointer=32", "--streams=2"}},
		{"model.tflite", "small.h", widening(), []string{"--set=kernels=cmsis-nn"}},
		{"model.tflite", "small.cc", widening(), nil},
		{"model.pte", "small.pte", wasteful(), []string{"--streams=2"}},
	} {
		model := written(t, c.model, c.data)
		small := filepath.Join(filepath.Dir(model), c.copy)
		s := result[stats.Shrink](t, append([]string{"shrink", model, "-o", small}, c.flags...)...)
		if diff := cmp.Diff(s.After, *result[stats.Report](t, append([]string{small}, c.flags...)...).RAM); diff != "" {
			t.Errorf("%s (-shrink +report):\n%s", c.copy, diff)
		}
		if saved := s.Before.Bytes - s.After.Bytes; saved < 40_000 {
			t.Errorf("%s saves %d bytes", c.copy, saved)
		}
		if status, _, stderr := execute(t.Context(), "verify", small); status != exitOK {
			t.Errorf("verify %s: %s", c.copy, stderr)
		}
	}
}

func TestAReportAndTuneAdviseLoopsOverRows(t *testing.T) {
	model := written(t, "model.tflite", widening())
	for _, advice := range [][]stats.Advice{result[stats.Report](t, model).Advice, result[stats.Tuning](t, "tune", model).Advice} {
		if len(advice) == 0 || !strings.HasPrefix(advice[0].Command, "memstat shrink ") {
			t.Errorf("the advice is %+v", advice)
		}
	}
}
