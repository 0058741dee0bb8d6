package source

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesAreCalledWhatTheyAre(t *testing.T) {
	for content, want := range map[string]string{
		"":   "empty",
		"\n": "empty",
		"version https://git-lfs.github.com/spec/v1\noid sha256:0\n": "git lfs pull",
		"\ufeff\n<!-- a -->\n<!DOCTYPE HTML><html>":                  "HTML page",
		"GGUF\x03":                               "llama-fit-params",
		"PK\x03\x04\x00\x00model/data.pkl":       "PyTorch checkpoint; export",
		"\x10\x00\x00\x00\x00\x00\x00\x00{\"w\"": "safetensors",
		"<?xml version=\"1.0\"?><net>":           "",
		"id":                                     "",
	} {
		path := filepath.Join(t.TempDir(), "model.onnx")
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
		f, err := Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := Impostor(f.Data); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Impostor(%q) = %v, want %q", content, err, want)
		}
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	}
}
