package main

import (
	"bytes"
	"os"
	"testing"
)

func TestFileIsCurrent(t *testing.T) {
	stored, err := os.ReadFile("../../../../testdata/example.onnx")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(stored, model()) {
		t.Error("testdata/example.onnx is out of date; run go generate ./...")
	}
}
