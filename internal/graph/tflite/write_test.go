package tflite

import (
	"archive/zip"
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// labelArchive returns a zip of so many files, whose positions count as if it came after start bytes.
func labelArchive(t testing.TB, files, start int) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	w.SetOffset(int64(start))
	for i := range files {
		if _, err := w.CreateRaw(&zip.FileHeader{Name: fmt.Sprint("labels", i), Comment: "c"}); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestAnAppendedArchiveMovesWithTheModel(t *testing.T) {
	model := tt.File(relu)
	for name, c := range map[string]struct {
		files     int
		fromModel bool
	}{
		"positions from the start of the model":   {3, true},
		"positions from the start of the archive": {3, false},
		"enough files for zip64":                  {1 << 16, true},
	} {
		start := func(before int) int {
			if c.fromModel {
				return before
			}
			return 0
		}
		archive := labelArchive(t, c.files, start(len(model)))
		out, err := Plan{}.AddTo(slices.Concat(model, archive))
		if err != nil {
			t.Fatal(err)
		}
		if want := labelArchive(t, c.files, start(len(out)-len(archive))); !bytes.HasSuffix(out, want) {
			t.Errorf("%s: the archive differs from one that was written at its new place", name)
		}
	}
}

func FuzzMoveArchive(f *testing.F) {
	f.Add(labelArchive(f, 2, 0))
	f.Fuzz(func(t *testing.T, data []byte) {
		moved := slices.Clone(data)
		if moveArchive(moved, 0); !bytes.Equal(moved, data) {
			t.Error("a move by no bytes changed the file")
		}
	})
}

func TestTheRecordGoesWithItsPlan(t *testing.T) {
	file := tt.File(relu)
	for _, record := range []graph.PlanRecord{{Kernels: "reference", Sharing: "overlap"}, {Kernels: "esp-nn"}, {}} {
		var err error
		if file, err = (Plan{Record: record}).AddTo(file); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(record, mustRead(t, file).Record); diff != "" {
			t.Errorf("record (-want +got):\n%s", diff)
		}
	}
	file, _ = Plan{Record: graph.PlanRecord{Kernels: "reference"}}.AddTo(tt.File(relu))
	_, err := Read(bytes.Replace(file, []byte(`{"kernels"`), []byte(`["kernels"`), 1))
	if err == nil || !strings.Contains(err.Error(), "memstat_plan metadata is damaged") {
		t.Errorf("a damaged record gave the error %v", err)
	}
}

func TestThePlansHeaderCountsSubgraphsAndTensors(t *testing.T) {
	file := tt.File(relu, relu)
	var header [planHeader]uint32
	words := planWords(newFile(file).Root(), nil)
	for i := range header {
		header[i] = le.Uint32(words[4*i:])
	}
	if want := [...]uint32{1, 2, uint32(2 * len(relu.Tensors))}; header != want {
		t.Errorf("the header is %v, want %v", header, want)
	}
}
