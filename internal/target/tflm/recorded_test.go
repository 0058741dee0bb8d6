package tflm

import (
	"encoding/csv"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
)

// testdata/recorded.csv says what real builds of the interpreter did with each sample: the head, the tail and, for
// some, the least arena in which it started. A cell is empty if the build refused the model, or failed an
// assertion on it. The Python package has no assertions, so its cell is also empty where that of x86-64 is.
// docs/targets/tflm.md describes the builds.
var recordedBuilds = map[string]struct {
	kernels, pointer string
	leastOver        int64 // how far below the real tail the estimate may be; the margin must cover that
}{
	"x86-64":       {"reference", "64", 0},
	"i386":         {"reference", "32", 0},
	"arm":          {"reference", "32", 0},
	"cmsis-nn":     {"cmsis-nn", "32", 0},
	"cmsis-nn-mve": {"cmsis-nn-mve", "32", 0},
	"esp-nn":       {"esp-nn", "32", 0},
	"python":       {"reference", "64", -288}, // it has the recording allocator
}

// mostOver is how far above the real tail the estimate may be.
const mostOver = 160

func compileFor(t *testing.T, file []byte, kernels, pointer string) *interpreter {
	t.Helper()
	m, err := tflite.Read(file)
	if err != nil {
		t.Fatal(err)
	}
	given := map[string]string{kernelsSetting: kernels, pointerSetting: pointer}
	p, err := target.Compile(t.Context(), m, target.Options{Runtime: Runtime, Given: given, Debug: &debugcaps.Config{}})
	if err != nil {
		t.Fatal(err)
	}
	return p.Lowered.(*interpreter)
}

func TestRecordedBuilds(t *testing.T) {
	text, err := os.ReadFile("testdata/recorded.csv")
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	files := samples()
	if err != nil || len(rows) != 1+len(files) {
		t.Fatalf("%d rows for %d samples: %v", len(rows)-1, len(files), err)
	}
	for _, row := range rows[1:] {
		for i, cell := range row[1:] {
			name := rows[0][1+i]
			b := recordedBuilds[name]
			if row[0] == "DEPTHWISE_CONV_2D.19" && name == "cmsis-nn-mve" {
				continue // its scratch depends on a stride that the kernel leaves unset
			}
			p := compileFor(t, files[row[0]], b.kernels, b.pointer)
			if fault := disagreement(p, cell, b.leastOver); fault != "" {
				t.Errorf("%s in the %s build: %s", row[0], name, fault)
			}
		}
	}
}

func disagreement(p *interpreter, cell string, leastOver int64) string {
	if (cell == "") != (p.Rejected != "") {
		return fmt.Sprintf("the record is %q, but the rejection is %q", cell, p.Rejected)
	}
	if cell == "" {
		return ""
	}
	var head, tail, least int64
	fmt.Sscan(cell, &head, &tail, &least) // the last may be missing
	plan, err := p.runtimePlan()
	b := p.Env.Binding()
	over := b.Range(p.tail).Hi - tail
	arena := p.arenaToDeclare(b, plan.Size)
	switch {
	case err != nil || plan.Size != head:
		return fmt.Sprintf("the head is %d, want %d (%v)", plan.Size, head, err)
	case over < leastOver || over > mostOver:
		return fmt.Sprintf("the tail is %d over the real %d", over, tail)
	case arena < head+tail || arena-p.margin < least:
		return fmt.Sprintf("the arena is %d, its margin %d, its need %d", arena, p.margin, max(head+tail, least))
	}
	return ""
}

func TestRejectionNamesTheNode(t *testing.T) {
	files := samples()
	outside := tt.Tensor{Shape: []int32{2}, Outside: [2]int64{8, 8}}
	files["outside"] = tt.File(tt.Graph([]tt.Tensor{tt.Floats(2), outside, tt.Floats(2)}, tt.Op(tt.Add, 0, 1, 2)))
	for name, want := range map[string]string{
		"FULLY_CONNECTED.hybrid": `node "0:2", operator 0 of subgraph 0, has float32 input with int8 weights`,
		"DEQUANTIZE.f16":         "reads float16, but its kernel takes only int8, uint8, int16",
		"CONCATENATION.11":       "has 11 inputs",
		"RESHAPE.contradicted":   "makes 128 elements, but the interpreter uses the stored shape [1,8]",
		"uncalled_flaw":          "operator 0 of subgraph 1, has no kernel",
		"outside":                `reads "0:1", whose data lies outside the flatbuffer`,
	} {
		got := compileFor(t, files[name], "reference", "64").Rejected
		if !strings.Contains(got, want) || !strings.Contains(got, "--target litert") {
			t.Errorf("%s is rejected with %q, want %q", name, got, want)
		}
	}
}

// A converter stores 1 for a free dimension, even where SPACE_TO_BATCH_ND makes 4 of it.
func TestStoredShapesHoldWhereDimensionsAreFree(t *testing.T) {
	free := func(shape ...int32) tt.Tensor {
		return tt.Tensor{Shape: shape, Signature: append([]int32{-1}, shape[1:]...)}
	}
	tensors := []tt.Tensor{
		free(1, 8, 8, 4), tt.Ints(2, 2), shaped(tt.Ints(0, 0, 0, 0), 2, 2),
		free(1, 4, 4, 4), free(1, 4, 4, 4), free(1, 8, 8, 4),
	}
	file := tt.File(tt.Graph(tensors, tt.Op(tflite.SpaceToBatchND.Code(), 0, 1, 2, 3),
		tt.Op(tt.Relu, 3, 4), tt.Op(tflite.BatchToSpaceND.Code(), 4, 1, 2, 5)))
	p := compileFor(t, file, "reference", "64")
	if fault := disagreement(p, "1536 784", 0); fault != "" {
		t.Error(fault)
	}
	if notes := strings.Join(p.Notes, " "); !strings.Contains(notes, "wrong results") {
		t.Errorf("the notes do not say that three batches are lost: %s", notes)
	}
}

// FuzzKernels gives damaged operators to the checks and the size functions of every library.
func FuzzKernels(f *testing.F) {
	for name, file := range samples() {
		if strings.HasSuffix(name, ".i8") {
			f.Add(file)
		}
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		m, err := tflite.Read(file)
		if err != nil {
			return
		}
		for _, l := range libraries {
			options := target.Options{Runtime: Runtime, Debug: &debugcaps.Config{}}
			options.Given = map[string]string{kernelsSetting: l.name, pointerSetting: "32"}
			program, err := target.Compile(t.Context(), m, options)
			if err != nil {
				return
			}
			if tail := program.Env.Binding().Range(program.Lowered.(*interpreter).tail); tail.Lo <= 0 {
				t.Errorf("with %s the tail is %v", l.name, tail)
			}
		}
	})
}
