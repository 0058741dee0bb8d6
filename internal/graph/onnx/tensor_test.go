package onnx_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
)

func w(t graph.DType, size int64, fields ...Part) Part {
	return Weight("w", graph.Tensor{Type: t, Shape: []int64{size}}, fields...)
}

// sparse returns the 2 by 2 bytes {0, 7, 9, 0}, by indices of the given shape.
func sparse(shape []int64, indices ...int64) Part {
	values := Message(1, Numbers(1, 2), Numbers(2, int64(graph.Uint8)), Message(8, "w"), Numbers(5, 7, 9))
	places := Message(2, Numbers(1, shape...), Numbers(2, int64(graph.Int64)), Numbers(7, indices...))
	return Message(15, values, places, Numbers(3, 2, 2))
}

// storage holds each way to store a tensor w, and its bytes.
var storage = map[string]struct {
	part Part
	want string
}{
	"raw":                {w(graph.Int16, 1, Message(9, "ab")), "ab"},
	"packed floats":      {w(graph.Float32, 2, Message(4, "abcd"), Message(4, "efgh")), "abcdefgh"},
	"single floats":      {Floats("w", 2), "\x00\x00\x00\x40"},
	"doubles":            {w(graph.Float64, 1, Message(10, "abcdefgh")), "abcdefgh"},
	"packed int64":       {w(graph.Int64, 1, Message(7, "\x81\x02")), "\x01\x01\x00\x00\x00\x00\x00\x00"},
	"negative int8":      {w(graph.Int8, 2, Numbers(5, -1, 2)), "\xff\x02"},
	"float16":            {w(graph.Float16, 1, Numbers(5, 0x3c00)), "\x00\x3c"},
	"uint32":             {w(graph.Uint32, 1, Numbers(11, 1<<31)), "\x00\x00\x00\x80"},
	"int4":               {w(graph.Int4, 3, Numbers(5, 0x21, 3)), "\x21\x03"},
	"float6":             {w(graph.Float6E2M3, 2, Numbers(5, 1, 63)), "\xc1\x0f"},
	"sparse positions":   {sparse([]int64{2}, 1, 2), "\x00\x07\x09\x00"},
	"sparse coordinates": {sparse([]int64{2, 2}, 0, 1, 1, 0), "\x00\x07\x09\x00"},
	"given twice":        {append(w(graph.Int8, 1, Message(9, "a")), w(graph.Int8, 1, Message(9, "b"))...), "b"},
	"constant node":      {Node("Constant", "", "w", "value_int", 258), "\x02\x01\x00\x00\x00\x00\x00\x00"},
}

func TestStorage(t *testing.T) {
	for name, tt := range storage {
		model := Model(17, tt.part, Output("w"))
		before := slices.Clone(model)
		got, err := Read(t, model).Graph.Outputs[0].Load()
		if err != nil || string(got.Data) != tt.want || !bytes.Equal(model, before) {
			t.Errorf("%s: loaded %q, %v; want %q, and the file unchanged", name, got.Data, err, tt.want)
		}
	}
}

func TestExternalData(t *testing.T) {
	outside := t.TempDir()
	dir := filepath.Join(outside, "model")
	if err := os.MkdirAll(filepath.Join(dir, "sub"), 0o755); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{filepath.Join(dir, "sub", "w.bin"), filepath.Join(outside, "other.bin")} {
		if err := os.WriteFile(path, []byte("abcdef"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for _, tt := range []struct {
		file   string
		offset int
		want   string
	}{
		{"sub/w.bin", 2, "cdef"},
		{"sub/w.bin", 3, `"sub/w.bin": it is truncated`},
		{"sub/w.bin", -1, `its offset in "sub/w.bin"`},
		{"gone.bin", 0, `"gone.bin" is missing`},
		{"sub", 0, "not a regular file"},
		{"../other.bin", 0, "escapes"},
		{filepath.Join(outside, "other.bin"), 0, "escapes"},
	} {
		model := Model(17, External("w", tt.file, tt.offset, graph.Uint8, 4), Output("w"))
		m, err := onnx.Read(model, filepath.Join(dir, "model.onnx"))
		if err != nil {
			t.Fatal(err)
		}
		x, err := m.Graph.Outputs[0].Load()
		if got := fmt.Sprint(string(x.Data), err); !strings.Contains(got, tt.want) {
			t.Errorf("%s at %d gives %s, want %s", tt.file, tt.offset, got, tt.want)
		}
		if want := []string{filepath.Join(dir, tt.file)}; !slices.Equal(m.Files, want) {
			t.Errorf("Files = %q, want %q", m.Files, want)
		}
	}
}

// TestLinkedData lays files out as Hugging Face's cache does. onnxruntime accepts and refuses
// the same, except that it also takes the location that climbs into the folder of the model's real file.
func TestLinkedData(t *testing.T) {
	cache := t.TempDir()
	for _, folder := range []string{"blobs", "other", "snapshots/main"} {
		if err := os.MkdirAll(filepath.Join(cache, folder), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for _, file := range []string{"blobs/model", "blobs/data", "other/data", "snapshots/main/copy.onnx"} {
		if err := os.WriteFile(filepath.Join(cache, file), []byte("abcd"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(filepath.Join(cache, "snapshots/main"))
	for link, file := range map[string]string{"linked.onnx": "blobs/model", "w": "blobs/data", "stray": "other/data"} {
		if err := os.Symlink("../../"+file, link); err != nil {
			t.Skip(err)
		}
	}
	for _, tt := range []struct{ model, location, want string }{
		{"linked.onnx", "w", "abcd"},
		{filepath.Join(cache, "snapshots/main/linked.onnx"), "w", "abcd"},
		{"linked.onnx", "copy.onnx", "abcd"},
		{"linked.onnx", "stray", "escapes"},
		{"linked.onnx", "../../blobs/data", "escapes"},
		{"linked.onnx", "data", "missing"},
		{"copy.onnx", "w", "escapes"},
	} {
		m, err := onnx.Read(Model(17, External("w", tt.location, 0, graph.Uint8, 4), Output("w")), tt.model)
		if err != nil {
			t.Fatal(err)
		}
		x, err := m.Graph.Outputs[0].Load()
		if got := fmt.Sprint(string(x.Data), err); !strings.Contains(got, tt.want) {
			t.Errorf("%s beside %s gives %s, want %s", tt.location, tt.model, got, tt.want)
		}
	}
}
