package tflite

import (
	"slices"
	"strings"
	"testing"

	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

var twoSignatures = tt.Model{Subgraphs: []tt.Subgraph{relu, choice(0, 0)}, Signatures: []string{"decode", "prefill"}}

func TestEntryChoosesASignature(t *testing.T) {
	for entry, want := range map[string]struct {
		input    string
		uncalled int
	}{"": {"0:0", 1}, "decode": {"0:0", 1}, "prefill": {"1:0", 0}} {
		m, err := ReadEntry(twoSignatures.Bytes(), entry)
		if err != nil {
			t.Fatal(err)
		}
		if got := m.Graph.Inputs[0].Key; got != want.input || len(m.Uncalled) != want.uncalled {
			t.Errorf("entry %q starts from %s and leaves %d subgraphs, want %v", entry, got, len(m.Uncalled), want)
		}
		listsThem := func(note string) bool { return strings.Contains(note, `"decode", "prefill"`) }
		if slices.ContainsFunc(m.Notes, listsThem) != (entry == "") {
			t.Errorf("entry %q has the notes %q", entry, m.Notes)
		}
	}
}

func TestUnknownEntry(t *testing.T) {
	for want, file := range map[string][]byte{
		`"decode", "prefill"`: twoSignatures.Bytes(),
		"no signatures":       tt.File(relu),
	} {
		if _, err := ReadEntry(file, "other"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func TestLargeCustomOptionsAreWeights(t *testing.T) {
	for size, want := range map[int]int64{200: 0, 12_000: 12_000} {
		custom := tt.Op(tt.Custom, 0, 1)
		custom.CustomOptions = make([]byte, size)
		calledTwice := tt.Graph(relu.Tensors, custom)
		m, err := Read(tt.File(choice(1, 1), calledTwice))
		if err != nil {
			t.Fatal(err)
		}
		const condition = 1
		if m.AttributeBytes != want || m.StoredBytes != want+condition {
			t.Errorf("options of %d bytes count as %d, of %d stored", size, m.AttributeBytes, m.StoredBytes)
		}
	}
}
