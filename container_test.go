package memstat_test

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/carray"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// rectifiers has a signature for each size, whose peak is 8 bytes for each element.
func rectifiers(sizes ...int32) []byte {
	m := tt.Model{Signatures: []string{"first", "second"}[:len(sizes)]}
	for _, n := range sizes {
		m.Subgraphs = append(m.Subgraphs, tt.Graph([]tt.Tensor{tt.Floats(n), tt.Floats(n)}, tt.Op(tt.Relu, 0, 1)))
	}
	return m.Bytes()
}

func bundled(members map[string][]byte) []byte {
	archive := bytes.NewBuffer([]byte{0, 0})
	w := zip.NewWriter(archive)
	for name, data := range members {
		member, _ := w.Create(name)
		member.Write(data)
	}
	w.Close()
	return archive.Bytes()
}

func asSource(name string, model []byte) []byte {
	var text bytes.Buffer
	carray.Write(&text, carray.File{Name: name, Data: model})
	return text.Bytes()
}

func TestEntryChoosesWithinAFile(t *testing.T) {
	files := map[string][]byte{
		"one.task": bundled(map[string][]byte{"LLM": rectifiers(4, 8), "labels.txt": []byte("cat")}),
		"many.task": bundled(map[string][]byte{
			"a.tflite": rectifiers(4), "x/b.tflite": rectifiers(8, 12), "x/c.tflite": nil, "y/c.tflite": nil,
		}),
		"none.zip": bundled(map[string][]byte{"weights.h5": []byte("HDF")}),
		"one.cc":   asSource("one.cc", rectifiers(4)),
		"two.txt":  append(asSource("a.h", rectifiers(4)), asSource("b.h", rectifiers(8))...),
	}
	for _, c := range []struct {
		file, entry string
		peak        int64
		fault       string
	}{
		{file: "one.task", peak: 32},
		{file: "one.task", entry: "second", peak: 64},
		{file: "one.task", entry: "LLM:second", peak: 64},
		{file: "one.task", entry: "third", fault: `signatures are "first", "second"`},
		{file: "many.task", fault: "holds 4 models; choose one with --entry"},
		{file: "many.task", entry: "a.tflite", peak: 32},
		{file: "many.task", entry: "b:second", peak: 96},
		{file: "many.task", entry: "c", fault: "could be any of"},
		{file: "many.task", entry: "x/c.tflite", fault: `"x/c.tflite": not a TFLite file`},
		{file: "many.task", entry: "d", fault: `there is no entry "d"`},
		{file: "none.zip", fault: "no TFLite model"},
		{file: "one.cc", peak: 32},
		{file: "two.txt", fault: `"a_tflite", "b_tflite"`},
		{file: "two.txt", entry: "b_tflite", peak: 64},
	} {
		path := filepath.Join(t.TempDir(), c.file)
		if err := os.WriteFile(path, files[c.file], 0o644); err != nil {
			t.Fatal(err)
		}
		m, err := memstat.OpenEntry(path, c.entry)
		if err != nil || c.fault != "" {
			if err == nil || c.fault == "" || !strings.Contains(err.Error(), c.fault) {
				t.Errorf("%s, entry %q: error %v, want %q", c.file, c.entry, err, c.fault)
			}
			continue
		}
		t.Cleanup(func() { m.Close() })
		r, err := compile(t, m, memstat.Options{Target: "plain"}).Report()
		if err != nil || r.Activations.LowerBoundBytes != c.peak {
			t.Errorf("%s, entry %q: error %v, or a peak other than %d", c.file, c.entry, err, c.peak)
		}
	}
}
